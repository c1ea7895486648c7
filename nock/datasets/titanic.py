"""The passengers of the Titanic."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from nock import download
from nock.datasets import parsing
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, texts

INPUTS = "age boat body cabin embarked fare home.dest name parch pclass sex sibsp ticket"


class Titanic(Recorded):
    VERSION = "4.0.0"
    DESCRIPTION = "Who was aboard, and who survived. A number that is not known is -1, and a text is `Unknown`."
    CITATION = "Harrell and Cason. Titanic dataset. OpenML 40945, 2017."
    SUPERVISED = ({name: name for name in INPUTS.split()}, "survived")

    def _features(self) -> dict[str, Any]:
        classes = {name: self._classes(name) for name in ("pclass", "sex", "embarked")} | {"survived": self._classes()}
        numbers = {"age": np.float32, "fare": np.float32, "sibsp": np.int32, "parch": np.int32, "body": np.int32}
        return {**classes, **numbers, **texts("name ticket cabin boat home.dest")}

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        return {"train": self._generate_examples(dl_manager.download(self.info.sources[0]))}

    def _generate_examples(self, path: Path) -> Examples:
        unknown = {name: "Unknown" if each.dtype is str else -1 for name, each in self.info.features.items()}
        for key, row in enumerate(parsing.records(path)):
            ids = {
                "pclass": int(row["pclass"]) - 1,
                "survived": int(row["survived"]),
                "embarked": "CQS?".index(row["embarked"]),
            }
            yield key, {name: unknown[name] if cell == "?" else cell for name, cell in row.items()} | ids
