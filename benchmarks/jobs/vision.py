"""ImageNet's crop, MP3 to 16 kHz, and clips of video."""

import concurrent.futures
import io
import itertools
import random
import shutil

import numpy as np

from benchmarks import data
from benchmarks.harness import Job
from benchmarks.jobs.photos import with_spdl

REPEATS, BATCH = 5, 40


def loader(rows, batch_size, **options):
    from torch.utils.data import DataLoader

    batches = DataLoader(rows, batch_size, True, num_workers=data.CORES, persistent_workers=True, **options)
    return lambda: (batch for batch in batches)


class Each:
    """What a function gives for each item."""

    def __init__(self, function, items):
        self.function, self.items = function, items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, row):
        return self.function(self.items[row])


def shapes(batches):
    """Crops are random, so only their number and size can agree. `check_pixels` compares nock's with Pillow's."""
    found = [np.asarray(batch).shape for batch in batches]
    return [sum(shape[0] for shape in found), *sorted(found[0][1:])]


def check_pixels(files):
    from PIL import Image

    import nock

    for seed, file in enumerate(files[:50]):
        whole = Image.open(io.BytesIO(file)).convert("RGB")
        ours = nock.transforms.random_resized_crop(file, 224, np.random.default_rng(seed))
        # A box inside every crop shows where the crop lies, for the same draws.
        inner = np.float32([[0.49, 0.49, 0.51, 0.51]])
        moved = nock.transforms.random_resized_crop(np.asarray(whole), 224, np.random.default_rng(seed), boxes=inner)
        if len(moved.boxes) and moved.boxes.min() > 0 and moved.boxes.max() < 1:
            extent = 0.02 / (moved.boxes[0, 2:] - moved.boxes[0, :2])
            corner = 0.49 - moved.boxes[0, :2] * extent
            top, left, bottom, right = np.round(np.concatenate([corner, corner + extent]) * (whole.size[::-1] * 2))
            theirs = whole.crop((left, top, right, bottom)).resize((224, 224), Image.BILINEAR)
            assert np.abs(ours - np.asarray(theirs, float)).mean() < 4, seed


def stored(side):
    import nock

    data.photos()
    features = {"image": nock.features.Image(max_side=side)} if side else None
    decoders = {"image": nock.decode.SkipDecoding()}
    return nock.load(data.WORK / "photos", "train", features=features, decoders=decoders).select("image")


def files(side=None):
    return [bytes(row["image"]) for row in stored(side)]


def with_nock(side=None):
    from nock.transforms import random_resized_crop

    check_pixels(files(side))
    rows = stored(side).shuffle(seed=0).repeat(REPEATS)
    crops = rows.random_map(
        lambda row, rng: random_resized_crop(row["image"], 224, rng, flip=True), num_workers=data.CORES
    )
    return crops.batch(BATCH).__iter__


def with_torchvision(side=None):
    import torch
    from torchvision.io import ImageReadMode, decode_jpeg
    from torchvision.transforms import v2

    augment = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()])
    tensors = [torch.frombuffer(bytearray(file), dtype=torch.uint8) for file in files(side)]
    return loader(Each(lambda file: augment(decode_jpeg(file, ImageReadMode.RGB)), tensors * REPEATS), BATCH)


TORCH, SMALL, DECODING = "torchvision DataLoader", "nock, `max_side=256`", "Decoding alone"
SAME = "torchvision DataLoader, those small files"
crop = Job(
    "crop",
    "Random resized crop and flip, from JPEG",
    shapes,
    [("nock", DECODING, 0.75), ("nock", TORCH, 1.3), (SMALL, TORCH, 3), (SMALL, SAME, 1)],
    200 * REPEATS,
    "images/s",
)
crop.add("nock", "nock")(with_nock)
crop.add(SMALL, "other")(lambda: with_nock(256))
crop.add(TORCH, venv="trainers")(with_torchvision)
crop.add(SAME, "other", venv="trainers")(lambda: with_torchvision(256))


@crop.add("SPDL")
def _():
    import spdl.io

    def frames_of(packets):
        height, width = packets.height, packets.width
        for _ in range(10):
            area, ratio = height * width * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
            own = round((area * ratio) ** 0.5), round((area / ratio) ** 0.5)
            if own[0] <= width and own[1] <= height:
                break
        else:
            own = width, height
        left, top = random.randint(0, width - own[0]), random.randint(0, height - own[1])
        steps = f"crop={own[0]}:{own[1]}:{left}:{top},scale=224:224:flags=bilinear"
        return spdl.io.decode_packets(packets, filter_desc=f"{steps}{random.choice(['', ',hflip'])},format=rgb24")

    return with_spdl(files() * REPEATS, frames_of)


@crop.add(DECODING, "floor", checked=False)
def _():
    import simplejpeg

    every, pool = files() * REPEATS, concurrent.futures.ThreadPoolExecutor(data.CORES)
    return lambda: pool.map(lambda file: simplejpeg.decode_jpeg(file, strict=False).shape, every)


def recordings():
    """400 MP3 files of 2 to 8 seconds at 48 kHz, as in Common Voice. Each is a tone in noise."""

    def make(folder):
        import soundfile

        folder.mkdir()
        rng = np.random.default_rng(0)
        for n in range(400):
            times = np.arange(int(rng.uniform(2, 8) * 48_000)) / 48_000
            sound = 0.3 * np.sin(times * 2 * np.pi * (200 + n)) + rng.normal(0, 0.01, len(times))
            soundfile.write(folder / f"{n}.mp3", sound, 48_000)

    return data.once("recordings", make)


def loudness(batches):
    return np.sort(np.concatenate([np.sqrt(np.square(np.asarray(batch)).sum(1)) for batch in batches]))


speech = Job("mp3", "MP3 to padded 16 kHz batches", loudness, [("nock", "peers", 1.5)], 400, "files/s", 0.5)


@speech.add("nock", "nock")
def _():
    import nock

    rows = nock.load(recordings(), "train", decoders={"audio": nock.decode.Resample(16_000)})
    batches = rows.select("audio").shuffle(seed=0).padded_batch(16)
    return lambda: (batch["audio"] for batch in batches)


@speech.add("Hugging Face, 2 workers", venv="trainers")
def _():
    import datasets
    from torch.nn.utils.rnn import pad_sequence

    def padded(rows):
        return pad_sequence([row["audio"].get_all_samples().data[0] for row in rows], batch_first=True)

    rows = datasets.Dataset.from_dict({"audio": [path.read_bytes() for path in recordings().iterdir()]})
    return loader(rows.cast_column("audio", datasets.Audio(16_000)), 16, collate_fn=padded)


def videos():
    """40 copies of 10 seconds of H.264 at 340 x 256, as in Kinetics, that pan over a photograph."""

    def make(folder):
        import av
        from PIL import Image

        folder.mkdir()
        scene = np.asarray(Image.open(data.photos()[0]).convert("RGB").resize((640, 256)))
        with av.open(folder / "0.mp4", "w") as file:
            stream = file.add_stream("libx264", 30, {"g": "60"}, width=340, height=256)
            for n in range(300):
                file.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(scene[:, n : n + 340]))))
            file.mux(stream.encode())
        for n in range(1, 40):
            shutil.copy(folder / "0.mp4", folder / f"{n}.mp4")

    return data.once("videos", make)


clips = Job("clips", "Random clips of 8 frames, 4 apart", shapes, [("nock", "peers", 1)], 40 * REPEATS, "clips/s")


@clips.add("nock", "nock")
def _():
    import nock

    rows = nock.load(videos(), "train", decoders={"video": nock.decode.Clip(8, 4, random=True)})
    batches = rows.select("video").shuffle(seed=0).repeat(REPEATS).batch(8)
    return lambda: (batch["video"] for batch in batches)


@clips.add("DataLoader that seeks with PyAV")
def _():
    import av

    def clip(path):
        with av.open(path) as file:
            stream = file.streams.video[0]
            start = int(random.randrange(stream.frames - 28) / stream.average_rate / stream.time_base)
            file.seek(start, stream=stream)
            frames = (frame for frame in file.decode(stream) if frame.pts >= start)
            return np.stack([frame.to_ndarray(format="rgb24") for frame in itertools.islice(frames, 0, 29, 4)])

    return loader(Each(clip, sorted(videos().iterdir()) * REPEATS), 8)
