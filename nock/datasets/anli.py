"""Adversarial NLI."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from nock import download
from nock.core import BuilderConfig
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, json_lines, texts


class Anli(Recorded):
    VERSION = "0.1.0"
    BUILDER_CONFIGS = [BuilderConfig(name) for name in ["r1", "r2", "r3"]]
    DESCRIPTION = (
        "Three rounds of hypotheses that people wrote to fool a model. Each is entailed, neutral or contradicted."
    )
    CITATION = "Nie et al. Adversarial NLI: A New Benchmark for Natural Language Understanding. ACL, 2020."

    def _features(self) -> dict[str, Any]:
        return {**texts("uid context hypothesis"), "label": self._classes()}

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        root = self._unpacked(dl_manager) / "anli_v0.1" / self.builder_config.name.upper()
        return {
            split: self._generate_examples(root / f"{split.replace('validation', 'dev')}.jsonl")
            for split in self.info.splits
        }

    def _generate_examples(self, path: Path) -> Examples:
        return ((row["uid"], {name: row[name] for name in self.info.features}) for _, row in json_lines(path))
