"""WinoGrande."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from nock import download
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, json_lines, texts


class Winogrande(Recorded):
    VERSION = "1.2.0"
    DESCRIPTION = (
        "Sentences with a blank and two ways to fill it, with training sets of five sizes. The test split has no "
        "labels."
    )
    CITATION = (
        "Sakaguchi, Le Bras, Bhagavatula and Choi. WinoGrande: An Adversarial Winograd Schema Challenge at Scale. "
        "AAAI, 2020."
    )

    def _features(self) -> dict[str, Any]:
        return {**texts("sentence option1 option2"), "label": self._classes()}

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        root = self._unpacked(dl_manager) / "winogrande_1.1"
        return {
            split: self._generate_examples(root / f"{split.replace('validation', 'dev')}.jsonl")
            for split in self.info.splits
        }

    def _generate_examples(self, path: Path) -> Examples:
        for _, row in json_lines(path):
            yield (
                row["qID"],
                {name: row[name] for name in ("sentence", "option1", "option2")} | {"label": row.get("answer") or -1},
            )
