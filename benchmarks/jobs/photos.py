"""200 ImageNet photographs, five times over, to batches of 224 x 224 x 3."""

import random
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.harness import Job

REPEATS, BATCH = 5, 40
TORCH, ALIASED = "torch DataLoader, 2 workers", "tf.data without antialiasing"


def digest(batches):
    """The spread of the images' mean colours, which does not depend on their order."""
    means = [np.asarray(batch).reshape(-1, 224 * 224, 3).mean(1) for batch in batches]
    return np.sort(np.concatenate(means), axis=0)


job = Job(
    "photos",
    "JPEG to 224 × 224, antialiased",
    digest,
    amount=200 * REPEATS,
    unit="images/s",
    tolerance=2,
    goals=[("nock", "peers", 1.5), ("nock", TORCH, 1.5), ("nock", ALIASED, 1)],
)


def with_nock():
    import nock

    data.photos()
    dataset = nock.load(data.WORK / "photos", "train", decoders={"image": nock.decode.Resize(224)})
    batches = dataset.shuffle(seed=0).repeat(REPEATS).batch(BATCH)
    return lambda: (batch["image"] for batch in batches)


job.add("nock", "nock")(with_nock)


def with_pillow(path):
    from PIL import Image

    with Image.open(path) as image:
        image.draft("RGB", (224, 224))  # The decoder's own downscaling, which nock uses too.
        return np.array(image.convert("RGB").resize((224, 224), Image.BILINEAR))


class Files:
    def __init__(self):
        self.paths = data.photos() * REPEATS

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, row):
        return with_pillow(self.paths[row])


def with_spdl(items, frames_of):
    """Each thread decodes a whole batch, which spares its event loop a turn for each picture."""
    import spdl.io
    from spdl.pipeline import PipelineBuilder

    def batch_of(chosen):
        return spdl.io.to_numpy(spdl.io.convert_frames([frames_of(spdl.io.demux_image(each)) for each in chosen]))

    def run():
        order = random.sample(items, len(items))
        source = PipelineBuilder().add_source(order[start : start + BATCH] for start in range(0, len(order), BATCH))
        pipeline = source.pipe(batch_of, concurrency=data.CORES).add_sink(4).build(num_threads=data.CORES)
        with pipeline.auto_stop():
            yield from pipeline

    return run


@job.add("SPDL")
def _():
    import spdl.io

    steps = "scale=224:224:flags=bilinear,format=rgb24"
    files = [Path(path).read_bytes() for path in data.photos()]
    return with_spdl(files * REPEATS, lambda packets: spdl.io.decode_packets(packets, filter_desc=steps))


@job.add(TORCH)
def _():
    from torch.utils.data import DataLoader

    loader = DataLoader(Files(), BATCH, shuffle=True, num_workers=2, persistent_workers=True)
    return lambda: (batch for batch in loader)


@job.add("Grain")
def _():
    import grain

    return (
        grain.MapDataset.source(Files())
        .shuffle(0)
        .batch(BATCH)
        .to_iter_dataset(grain.ReadOptions(data.CORES, 4))
        .__iter__
    )


@job.add("Hugging Face, 2 workers")
def _():
    import io

    import datasets
    from torch.utils.data import DataLoader

    files = datasets.Dataset.from_dict({"file": [open(path, "rb").read() for path in data.photos()] * REPEATS})  # noqa: SIM115
    images = files.with_transform(lambda rows: {"image": [with_pillow(io.BytesIO(file)) for file in rows["file"]]})
    loader = DataLoader(images, BATCH, shuffle=True, num_workers=2, persistent_workers=True)
    return lambda: (batch["image"] for batch in loader)


@job.add("mlx-data")
def _():
    import mlx.data as dx

    buffer = dx.buffer_from_vector([{"image": path.encode()} for path in data.photos() * REPEATS])

    def run():
        images = buffer.shuffle().to_stream().load_image("image").image_resize("image", 224, 224)
        return (batch["image"] for batch in images.batch(BATCH).prefetch(4, data.CORES))

    return run


def with_tf(antialias):
    import tensorflow as tf

    def resized(path):
        return tf.saturate_cast(
            tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), 3), (224, 224), antialias=antialias) + 0.5,
            tf.uint8,
        )

    paths = tf.data.Dataset.from_tensor_slices(data.photos() * REPEATS).shuffle(1000)
    return paths.map(resized, -1).batch(BATCH).prefetch(-1).as_numpy_iterator


job.add("tf.data")(lambda: with_tf(True))
job.add(ALIASED, "other")(lambda: with_tf(False))
