"""The One Billion Word benchmark."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from nock import download
from nock.core import Columns, Part
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, texts


def _sentences(path: Path) -> Examples:
    yield Columns({"text": [line.decode().strip() for line in path.read_bytes().splitlines()]})


class Lm1b(Recorded):
    VERSION = "1.1.0"
    DESCRIPTION = "Shuffled, tokenised sentences of English news."
    CITATION = "Chelba et al. One Billion Word Benchmark for Measuring Progress in Statistical Language Modeling. 2013."
    SUPERVISED = ("text", "text")

    def _features(self) -> dict[str, Any]:
        return texts("text")

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        root, names = (
            self._unpacked(dl_manager),
            {"train": "training-*/news.en-*", "test": "heldout-*/news.en.heldout-*"},
        )
        return {
            split: [Part(_sentences, path=path) for path in sorted(root.glob(f"*/{name}"))]
            for split, name in names.items()
        }
