"""Physical Interaction QA."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from nock import download, features
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, json_lines, texts


class Piqa(Recorded):
    VERSION = "1.0.0"
    DESCRIPTION = "Everyday goals, each with a way to reach it that works and one that does not."
    CITATION = (
        "Bisk, Zellers, Le Bras, Gao and Choi. PIQA: Reasoning about Physical Commonsense in Natural Language. "
        "AAAI, 2020."
    )

    def _features(self) -> dict[str, Any]:
        return {**texts("id goal sol1 sol2"), "label": features.ClassLabel(num_classes=2)}

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        root = self._unpacked(dl_manager) / "physicaliqa-train-dev"
        return {"train": self._generate_examples(root, "train"), "validation": self._generate_examples(root, "dev")}

    def _generate_examples(self, root: Path, part: str) -> Examples:
        for (key, row), (_, label) in zip(
            json_lines(root / f"{part}.jsonl"), json_lines(root / f"{part}-labels.lst"), strict=True
        ):
            yield key, row | {"label": label}
