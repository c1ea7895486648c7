"""The Palmer penguins."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from nock import download, features
from nock.core import BuilderConfig, DatasetInfo, GeneratorBasedBuilder
from nock.datasets import parsing
from nock.datasets.parsing import Examples

SOURCES = {
    "processed": download.Resource(
        "https://storage.googleapis.com/download.tensorflow.org/data/palmer_penguins/penguins_processed.csv",
        sha256="d9e034c8d8905e19b5528a9c195091ceba4b14df6c095c050d89c5f106dd50ba",
        size=25_648,
    ),
    "simple": download.Resource(
        "https://storage.googleapis.com/download.tensorflow.org/data/palmer_penguins/penguins_size.csv",
        sha256="aa728597b2228a2637e39c6f08e40a80971f4cdac7faf7bc21ff4481ee3e3ae9",
        size=13_519,
    ),
    "raw": download.Resource(
        "https://storage.googleapis.com/download.tensorflow.org/data/palmer_penguins/penguins_lter.csv",
        sha256="5e625602cdd94c54167b0684c864a11ff9d1f2fb344fb5d252d33dea701a535f",
        size=50_914,
    ),
}
MEASURES = ["culmen_length_mm", "culmen_depth_mm", "flipper_length_mm", "body_mass_g"]
RAW_MEASURES = [
    "Culmen Length (mm)",
    "Culmen Depth (mm)",
    "Flipper Length (mm)",
    "Body Mass (g)",
    "Delta 15 N (o/oo)",
    "Delta 13 C (o/oo)",
]
RAW_TEXTS = [
    "studyName",
    "Species",
    "Region",
    "Island",
    "Stage",
    "Individual ID",
    "Clutch Completion",
    "Date Egg",
    "Sex",
    "Comments",
]


class Penguins(GeneratorBasedBuilder):
    VERSION = "1.0.0"
    BUILDER_CONFIGS = [BuilderConfig(name) for name in SOURCES]

    def _info(self) -> DatasetInfo:
        config = self.builder_config.name
        columns: dict[str, Any]
        keys: Any = None
        if config == "processed":
            columns = {
                "features": features.Tensor(shape=(4,), dtype=np.float32),
                "species": features.ClassLabel(num_classes=3),
            }
            keys = "features", "species"
        elif config == "simple":
            columns = {
                "species": features.ClassLabel(names=["Adelie", "Chinstrap", "Gentoo"]),
                "island": features.ClassLabel(names=["Biscoe", "Dream", "Torgersen"]),
                "sex": features.ClassLabel(names=["FEMALE", "MALE", "NA"]),
                **dict.fromkeys(MEASURES, np.float32),
            }
            keys = {name: name for name in columns if name != "species"}, "species"
        else:
            columns = {
                "Sample Number": np.int32,
                **dict.fromkeys(RAW_MEASURES, np.float32),
                **dict.fromkeys(RAW_TEXTS, features.Text()),
            }
        return DatasetInfo(
            builder=self,
            description="Measurements of three species of penguin in Antarctica. One that was not taken is NaN.",
            homepage="https://allisonhorst.github.io/palmerpenguins/",
            citation="Horst, Hill and Gorman. palmerpenguins: Palmer Archipelago (Antarctica) penguin data. 2020.",
            license="CC0 1.0",
            features=columns,
            supervised_keys=keys,
            splits={"train": 334 if config == "processed" else 344},
            sources=[SOURCES[config]],
        )

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        return {"train": self._generate_examples(dl_manager.download(self.info.sources[0]))}

    def _generate_examples(self, path: Path) -> Examples:
        for key, row in enumerate(parsing.records(path)):
            row |= {name: "nan" for name in MEASURES + RAW_MEASURES if row.get(name) in ("", "NA")}
            if row.get("sex") not in (None, "FEMALE", "MALE"):
                row["sex"] = "NA"
            packed = self.builder_config.name == "processed"
            yield key, {"features": [row[name] for name in MEASURES], "species": row["species"]} if packed else row
