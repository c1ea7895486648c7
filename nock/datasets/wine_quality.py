"""Wine quality."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from nock import download
from nock.core import BuilderConfig, DatasetInfo, GeneratorBasedBuilder
from nock.datasets import parsing
from nock.datasets.parsing import Examples

SOURCES = {
    "white": download.Resource(
        "https://archive.ics.uci.edu/ml/machine-learning-databases/wine-quality/winequality-white.csv",
        sha256="76c3f809815c17c07212622f776311faeb31e87610d52c26d87d6e361b169836",
        size=264_426,
    ),
    "red": download.Resource(
        "https://archive.ics.uci.edu/ml/machine-learning-databases/wine-quality/winequality-red.csv",
        sha256="4a402cf041b025d4566d954c3b9ba8635a3a8a01e039005d97d6a710278cf05e",
        size=84_199,
    ),
}
SIZES = {"white": 4898, "red": 1599}
MEASURES = [
    "fixed acidity",
    "volatile acidity",
    "citric acid",
    "residual sugar",
    "chlorides",
    "free sulfur dioxide",
    "total sulfur dioxide",
    "density",
    "pH",
    "sulphates",
    "alcohol",
]


class WineQuality(GeneratorBasedBuilder):
    VERSION = "1.0.0"
    BUILDER_CONFIGS = [BuilderConfig(name) for name in SOURCES]

    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description="Laboratory measurements of Portuguese vinho verde, with tasters' scores from 0 to 10.",
            homepage="https://archive.ics.uci.edu/ml/datasets/wine+quality",
            citation=(
                "Cortez, Cerdeira, Almeida, Matos and Reis. Modeling wine preferences by data mining from "
                "physicochemical properties. Decision Support Systems, 2009."
            ),
            license="CC BY 4.0",
            features={"features": dict.fromkeys(MEASURES, np.float32), "quality": np.int32},
            supervised_keys=("features", "quality"),
            splits={"train": SIZES[self.builder_config.name]},
            sources=[SOURCES[self.builder_config.name]],
        )

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        return {"train": self._generate_examples(dl_manager.download(self.info.sources[0]))}

    def _generate_examples(self, path: Path) -> Examples:
        for key, row in enumerate(parsing.records(path, delimiter=";")):
            yield key, {"quality": row.pop("quality"), "features": row}
