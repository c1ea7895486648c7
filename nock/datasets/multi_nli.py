"""Multi-Genre Natural Language Inference."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from nock import download
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, texts


class MultiNli(Recorded):
    VERSION = "1.1.0"
    DESCRIPTION = (
        "Pairs of sentences from ten genres, labelled for entailment. Pairs on which the raters did not agree are "
        "left out."
    )
    CITATION = (
        "Williams, Nangia and Bowman. A Broad-Coverage Challenge Corpus for Sentence Understanding through "
        "Inference. NAACL, 2018."
    )

    def _features(self) -> dict[str, Any]:
        return {**texts("premise hypothesis"), "label": self._classes()}

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        root = self._unpacked(dl_manager) / "multinli_1.0"
        return {
            split: self._generate_examples(root / f"multinli_1.0_{split.replace('validation', 'dev')}.txt")
            for split in self.info.splits
        }

    def _generate_examples(self, path: Path) -> Examples:
        with open(path, encoding="utf-8", newline="\n") as lines:
            for key, cells in enumerate(line.strip().split("\t") for line in lines):
                if key and cells[0] != "-":
                    yield key, {"premise": cells[5], "hypothesis": cells[6], "label": cells[0]}
