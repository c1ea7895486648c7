"""CIFAR-10 and CIFAR-100, from their binary archives, which need no unpickling."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nock import download, features
from nock.core import Columns, DatasetInfo, GeneratorBasedBuilder
from nock.datasets import parsing
from nock.datasets.parsing import Examples
from nock.errors import InvalidValueError

COARSE = (
    "aquatic_mammals fish flowers food_containers fruit_and_vegetables household_electrical_devices "
    "household_furniture insects large_carnivores large_man-made_outdoor_things large_natural_outdoor_scenes "
    "large_omnivores_and_herbivores medium_mammals non-insect_invertebrates people reptiles small_mammals trees "
    "vehicles_1 vehicles_2"
).split()


def _records(data: bytes, split: str, labels: Sequence[str]) -> Columns:
    """Each record is its labels, and then a red, a green and a blue plane."""
    if len(data) % (len(labels) + 3072):
        raise InvalidValueError(
            f"A file of the split {split!r} does not hold whole records of {len(labels) + 3072} bytes."
        )
    rows = np.frombuffer(data, np.uint8).reshape(-1, len(labels) + 3072)
    ids = [f"{split}_{row:05}" for row in range(len(rows))]
    images = rows[:, len(labels) :].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return Columns({"id": ids, "image": images, **dict(zip(labels, rows.T, strict=False))}, keys=ids, split=split)


class Cifar10(GeneratorBasedBuilder):
    VERSION = "3.0.2"

    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description="Ten kinds of animal and vehicle, as 32x32 colour images.",
            homepage="https://www.cs.toronto.edu/~kriz/cifar.html",
            citation="Krizhevsky. Learning Multiple Layers of Features from Tiny Images. University of Toronto, 2009.",
            license="Not stated",
            features={
                "id": features.Text(),
                "image": features.Image(shape=(32, 32, 3)),
                "label": features.ClassLabel(
                    names=["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
                ),
            },
            supervised_keys=("image", "label"),
            splits={"train": 50000, "test": 10000},
            sources=[
                download.Resource(
                    "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
                    sha256="c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
                    size=170_052_171,
                )
            ],
        )

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        return {("train", "test"): self._generate_examples(dl_manager.download(self.info.sources[0]))}

    def _generate_examples(self, path: Path) -> Examples:
        *train, test = parsing.members(path, *[f"data_batch_{number}.bin" for number in range(1, 6)], "test_batch.bin")
        yield _records(b"".join(train), "train", ["label"])
        yield _records(test, "test", ["label"])


class Cifar100(GeneratorBasedBuilder):
    VERSION = "3.0.2"

    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description="A hundred kinds of thing in twenty groups, as 32x32 colour images.",
            homepage="https://www.cs.toronto.edu/~kriz/cifar.html",
            citation="Krizhevsky. Learning Multiple Layers of Features from Tiny Images. University of Toronto, 2009.",
            license="Not stated",
            features={
                "id": features.Text(),
                "image": features.Image(shape=(32, 32, 3)),
                "label": features.ClassLabel(num_classes=100),
                "coarse_label": features.ClassLabel(names=COARSE),
            },
            supervised_keys=("image", "label"),
            splits={"train": 50000, "test": 10000},
            sources=[
                download.Resource(
                    "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
                    sha256="58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
                    size=168_513_733,
                )
            ],
        )

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        names, train, test = parsing.members(
            dl_manager.download(self.info.sources[0]), "fine_label_names.txt", "train.bin", "test.bin"
        )
        self.info.features["label"].names = names.decode().split()
        return {
            split: _records(data, split, ["coarse_label", "label"])
            for split, data in (("train", train), ("test", test))
        }
