"""OpenBookQA."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from nock import download
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, json_lines, texts


class Openbookqa(Recorded):
    VERSION = "0.1.0"
    DESCRIPTION = "Multiple-choice science questions, each with the fact that it rests on."
    CITATION = (
        "Mihaylov, Clark, Khot and Sabharwal. Can a Suit of Armor Conduct Electricity? A New Dataset for Open Book "
        "Question Answering. EMNLP, 2018."
    )
    SUPERVISED = ("question", "answerKey")

    def _features(self) -> dict[str, Any]:
        return {
            "question": texts("stem choice_A choice_B choice_C choice_D"),
            **texts("fact1 turkIdAnonymized"),
            "humanScore": np.float32,
            "clarity": np.float32,
            "answerKey": self._classes(),
        }

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        root = self._unpacked(dl_manager) / "OpenBookQA-V1-Sep2018/Data/Additional"
        return {
            split: self._generate_examples(root / f"{split.replace('validation', 'dev')}_complete.jsonl")
            for split in self.info.splits
        }

    def _generate_examples(self, path: Path) -> Examples:
        for _, row in json_lines(path):
            choices = {
                f"choice_{letter}": each["text"]
                for letter, each in zip("ABCD", row["question"]["choices"], strict=True)
            }
            yield (
                row["id"],
                {name: row[name] for name in self.info.features}
                | {"question": {"stem": row["question"]["stem"], **choices}},
            )
