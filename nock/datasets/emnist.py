"""EMNIST."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

from nock import download, features
from nock.core import BuilderConfig, Columns, DatasetInfo, GeneratorBasedBuilder
from nock.datasets import idx, parsing
from nock.datasets.parsing import Examples

ARCHIVE = download.Resource(
    "https://biometrics.nist.gov/cs_links/EMNIST/gzip.zip",
    sha256="fb9bb67e33772a9cc0b895e4ecf36d2cf35be8b709693c3564cea2a019fcda8e",
    size=561_753_746,
)
# Classes, and examples in train and test. `letters` has the publisher's sizes, and uses labels 1 to 26 of TFDS's 37.
SIZES = {
    "byclass": (62, 697932, 116323),
    "bymerge": (47, 697932, 116323),
    "balanced": (47, 112800, 18800),
    "letters": (37, 124800, 20800),
    "digits": (10, 240000, 40000),
    "mnist": (10, 60000, 10000),
}


class EMNIST(GeneratorBasedBuilder):
    VERSION = "3.1.0"
    BUILDER_CONFIGS = [BuilderConfig(name) for name in SIZES]

    def _info(self) -> DatasetInfo:
        classes, train, test = SIZES[self.builder_config.name]
        return DatasetInfo(
            builder=self,
            description=(
                "Handwritten letters and digits from NIST, as 28x28 greyscale images. They are transposed, as "
                "published."
            ),
            homepage="https://www.nist.gov/itl/products-and-services/emnist-dataset",
            citation=(
                "Cohen, Afshar, Tapson and van Schaik. EMNIST: an extension of MNIST to handwritten letters. "
                "arXiv:1702.05373, 2017."
            ),
            license="Not stated",
            features={"image": features.Image(shape=(28, 28, 1)), "label": features.ClassLabel(num_classes=classes)},
            supervised_keys=("image", "label"),
            disable_shuffling=True,
            splits={"train": train, "test": test},
            sources=[ARCHIVE],
        )

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        path = dl_manager.download(ARCHIVE)
        return {
            split: self._generate_examples(path, f"emnist-{self.builder_config.name}-{split}")
            for split in self.info.splits
        }

    def _generate_examples(self, path: Path, stem: str) -> Examples:
        images, labels = parsing.members(path, f"{stem}-images-idx3-ubyte.gz", f"{stem}-labels-idx1-ubyte.gz")
        yield Columns(
            {"image": idx.read(io.BytesIO(images), stem, 3)[..., None], "label": idx.read(io.BytesIO(labels), stem, 1)}
        )
