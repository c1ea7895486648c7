"""Sentiment140."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from nock import download
from nock.datasets import parsing
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, texts


class Sentiment140(Recorded):
    VERSION = "1.0.0"
    DESCRIPTION = (
        "Tweets whose polarity is 0 for negative, 2 for neutral or 4 for positive. In `train` it was taken from "
        "their emoticons."
    )
    CITATION = "Go, Bhayani and Huang. Twitter Sentiment Classification using Distant Supervision. Stanford, 2009."
    SUPERVISED = ("text", "polarity")

    def _features(self) -> dict[str, Any]:
        return {"polarity": np.int32, **texts("date query user text")}

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        root = self._unpacked(dl_manager)
        files = {"train": "training.1600000.processed.noemoticon.csv", "test": "testdata.manual.2009.06.14.csv"}
        return {split: self._generate_examples(root / name) for split, name in files.items()}

    def _generate_examples(self, path: Path) -> Examples:
        for key, (polarity, _, *others) in enumerate(parsing.rows(path, "latin-1")):
            yield key, dict(zip(self.info.features, [int(polarity), *others], strict=True))
