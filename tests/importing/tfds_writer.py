"""Has the real TFDS prepare a folder, and pickles the rows that it reads back. Usage: FOLDER [ROWS]."""

import io
import pickle
import sys
import wave

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image

tfds.core.utils.gcs_utils._is_gcs_disabled = True
F = tfds.features


def sound(n):
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.arange(n + 1, dtype=np.int16).tobytes())
    buffer.seek(0)
    return buffer


def photograph(pixels):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", exif=exif)
    return buffer.getvalue()


def row(n):
    rng = np.random.default_rng(n)

    def pixels(*shape, dtype=np.uint8):
        return rng.integers(0, np.iinfo(dtype).max, shape, dtype)

    return {
        "id": n - 5,
        "big": np.uint64(2**64 - 1 - n),
        "text": f"é{n}",
        "raw": b"\xff" * (n % 3),
        "label": n % 2,
        "image": pixels(4, 4, 1),
        "photo": photograph(pixels(16, 24 + n % 2, 3)),
        "deep": pixels(3, 3, 1, dtype=np.uint16),
        "depth": rng.random((3, 2, 1), np.float32),
        "mask": pixels(3, 2 + n % 2, 1) % 2,
        "half": np.float16(n / 3),
        "double": rng.random(2),
        "flags": [True, n % 2 == 0],
        "points": rng.random((n % 3, 2), np.float32),
        "packed": rng.integers(0, 9, (1 + n % 2, 1 + n % 3), np.int16),
        "exact": rng.random(3),
        "words": ["a"] * (n % 3),
        "audio": np.arange(n + 1),
        "lazy": sound(n),
        "pair": {"de": "ja", "en": str(n)},
        "many": {"de": ["b", "a"], "en": "c"},
        "objects": [{"box/es": F.BBox(0.0, 0.0, 0.5, 1.0), "label": 1}] * (n % 3),
        "nested": [[[k] * k for k in range(j)] for j in range(n % 4)],
        "steps": [
            {
                "observation": {"image": pixels(5, 4, 3), "state": rng.random(2, np.float32)},
                "tags": ["x"] * k,
                "is_last": k == 2,
            }
            for k in range(n % 4)
        ],
    }


class Everything(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.2.0")

    def _info(self):
        observation = {"image": F.Image(shape=(5, 4, 3)), "state": F.Tensor(shape=(2,), dtype=np.float32)}
        features = {
            "id": np.int32,
            "big": np.uint64,
            "text": F.Text(),
            "raw": np.str_,
            "label": F.ClassLabel(names=["b", "a"]),
            "image": F.Image(shape=(4, 4, 1)),
            "photo": F.Image(),
            "deep": F.Image(shape=(3, 3, 1), dtype=np.uint16),
            "depth": F.Image(shape=(3, 2, 1), dtype=np.float32),
            "mask": F.LabeledImage(labels=["sky", "sea"]),
            "half": F.Scalar(np.float16),
            "double": F.Tensor(shape=(2,), dtype=np.float64),
            "flags": F.Tensor(shape=(2,), dtype=np.bool_),
            "points": F.Tensor(shape=(None, 2), dtype=np.float32),
            "packed": F.Tensor(shape=(None, None), dtype=np.int16, encoding="zlib"),
            "exact": F.Tensor(shape=(3,), dtype=np.float64, encoding="bytes"),
            "words": F.Sequence(F.Text()),
            "audio": F.Audio(sample_rate=8000),
            "lazy": F.Audio(file_format="wav", sample_rate=8000, dtype=np.int16),
            "pair": F.Translation(["de", "en"]),
            "many": F.TranslationVariableLanguages(["de", "en"]),
            "objects": F.Sequence({"box/es": F.BBoxFeature(), "label": F.ClassLabel(names=["x", "y"])}),
            "nested": F.Sequence(F.Sequence(F.Sequence(np.int64))),
            "steps": F.Dataset({"observation": observation, "tags": F.Sequence(F.Text()), "is_last": np.bool_}),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            features=F.FeaturesDict(features),
            supervised_keys=({"x": "image"}, "label"),
            description="Of all kinds.",
        )

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples(int(sys.argv[2])), "test": self._generate_examples(3)}

    def _generate_examples(self, count):
        return ((n, row(n)) for n in range(count))


def plain(value):
    if isinstance(value, dict):
        return {name: plain(child) for name, child in value.items()}
    if hasattr(value, "element_spec"):
        return [plain(step) for step in value]
    return (
        value.to_list()
        if hasattr(value, "to_list")
        else np.asarray(value.numpy(), object if value.dtype.name == "string" else None).tolist()
    )


if __name__ == "__main__":
    builder = Everything(data_dir=sys.argv[1])
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False, num_shards=3))
    in_order = tfds.ReadConfig(interleave_cycle_length=1)
    rows = {
        split: list(map(plain, builder.as_dataset(split, read_config=in_order)))
        for split in ("train", "test", "train[:10%]", "train[30%:75%]")
    }
    with open(f"{sys.argv[1]}/rows.pickle", "wb") as file:
        pickle.dump(rows, file)
