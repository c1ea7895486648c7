"""LJ Speech."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import Any

import numpy as np

from nock import download, features
from nock.datasets import parsing
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, texts


class Ljspeech(Recorded):
    VERSION = "1.1.1"
    DESCRIPTION = "One reader of passages from seven books, with the text as written and as spoken."
    CITATION = "Ito and Johnson. The LJ Speech Dataset. 2017."
    LICENSE = "Public domain"
    SUPERVISED = ("text_normalized", "speech")

    def _features(self) -> dict[str, Any]:
        return {
            "id": features.Text(),
            "speech": features.Audio(dtype=np.int16, sample_rate=22_050),
            **texts("text text_normalized"),
        }

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        return {"train": self._generate_examples(self._unpacked(dl_manager) / "LJSpeech-1.1")}

    def _generate_examples(self, root: Path) -> Examples:
        for key, written, spoken in parsing.rows(root / "metadata.csv", delimiter="|", quoting=csv.QUOTE_NONE):
            yield (
                key,
                {"id": key, "speech": root / f"wavs/{key}.wav", "text": written, "text_normalized": spoken.rstrip()},
            )
