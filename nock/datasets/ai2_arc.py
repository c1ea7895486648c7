"""The AI2 Reasoning Challenge."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from nock import download, features
from nock.core import BuilderConfig
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, json_lines, texts

LETTERS = str.maketrans("12345", "ABCDE")


class Ai2Arc(Recorded):
    VERSION = "1.0.0"
    BUILDER_CONFIGS = [BuilderConfig(name) for name in ["ARC-Challenge", "ARC-Easy"]]
    DESCRIPTION = "Multiple-choice science questions from school exams. Choices that were numbered are lettered."
    CITATION = "Clark et al. Think You Have Solved Question Answering? Try ARC, the AI2 Reasoning Challenge. 2018."

    def _features(self) -> dict[str, Any]:
        return {
            **texts("id question"),
            "choices": features.Sequence({"text": features.Text(), "label": self._classes()}),
            "answerKey": self._classes(),
        }

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        config = self.builder_config.name
        root = self._unpacked(dl_manager) / "ARC-V1-Feb2018-2" / config
        return {
            split: self._generate_examples(root / f"{config}-{part}.jsonl")
            for split, part in zip(self.info.splits, ("Train", "Dev", "Test"), strict=True)
        }

    def _generate_examples(self, path: Path) -> Examples:
        for _, row in json_lines(path):
            choices = [
                {"text": each["text"], "label": each["label"].translate(LETTERS)} for each in row["question"]["choices"]
            ]
            yield (
                row["id"],
                {
                    "id": row["id"],
                    "question": row["question"]["stem"],
                    "choices": choices,
                    "answerKey": row["answerKey"].translate(LETTERS),
                },
            )
