"""The UCI optical digits, which come with scikit-learn."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from nock import download, features
from nock.core import Columns, DatasetInfo, GeneratorBasedBuilder
from nock.datasets.parsing import Examples
from nock.download.resource import MaybeInstalled

SOURCE = download.Resource(
    "https://raw.githubusercontent.com/scikit-learn/scikit-learn/1.9.1/sklearn/datasets/data/digits.csv.gz",
    sha256="09f66e6debdee2cd2b5ae59e0d6abbb73fc2b0e0185d2e1957e9ebb51e23aa22",
    size=57_523,
)


class Digits(GeneratorBasedBuilder):
    VERSION = "1.0.0"

    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description="Handwritten digits, as 8x8 images with values from 0 to 16.",
            homepage="https://archive.ics.uci.edu/dataset/80/optical+recognition+of+handwritten+digits",
            citation=(
                "Alpaydin and Kaynak. Optical Recognition of Handwritten Digits. UCI Machine Learning Repository, 1998."
            ),
            license="CC BY 4.0",
            features={"image": features.Image(shape=(8, 8, 1)), "label": features.ClassLabel(num_classes=10)},
            supervised_keys=("image", "label"),
            splits={"train": 1797},
            sources=[SOURCE],
        )

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        import importlib.util

        package = importlib.util.find_spec("sklearn")
        source = MaybeInstalled(SOURCE.url, sha256=SOURCE.sha256, size=SOURCE.size)
        if package and package.origin:
            source.copies = [Path(package.origin).parent / "datasets" / "data" / SOURCE.file]
        return {"train": self._generate_examples(dl_manager.download(source))}

    def _generate_examples(self, path: Path) -> Examples:
        rows = np.loadtxt(path, delimiter=",", ndmin=2)
        yield Columns({"image": rows[:, :64].reshape(-1, 8, 8, 1), "label": rows[:, 64]})
