"""Omniglot."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from nock import download, features
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, picture


class Omniglot(Recorded):
    VERSION = "3.0.0"
    DESCRIPTION = (
        "Handwritten characters of 50 alphabets, for learning from few examples. `small1` and `small2` are parts of "
        "`train`."
    )
    CITATION = (
        "Lake, Salakhutdinov and Tenenbaum. Human-level Concept Learning through Probabilistic Program Induction. "
        "Science, 2015."
    )
    SUPERVISED = ("image", "label")

    def _features(self) -> dict[str, Any]:
        return {
            "image": picture(105, 105),
            "alphabet": features.ClassLabel(num_classes=50),
            "alphabet_char_id": np.int64,
            "label": features.ClassLabel(num_classes=1623),
        }

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        stems = {
            "train": "background",
            "test": "evaluation",
            "small1": "background_small1",
            "small2": "background_small2",
        }
        splits = {
            split: list(self._generate_examples(self._unpacked(dl_manager, f"images_{stem}.zip")))
            for split, stem in stems.items()
        }
        rows = [row for own in splits.values() for _, row in own]
        names = {row["label"]: f"{row['alphabet']}_{row['alphabet_char_id']}" for row in rows}
        self.info.features["alphabet"].names = sorted({row["alphabet"] for row in rows})
        self.info.features["label"].names = [names[label] for label in sorted(names)]
        return splits

    def _generate_examples(self, root: Path) -> Examples:
        for path in sorted(root.glob("images_*/*/character*/[0-9]*.png")):
            character, label = int(path.parent.name.removeprefix("character")), int(path.name.partition("_")[0])
            yield (
                path.name,
                {"image": path, "alphabet": path.parts[-3], "alphabet_char_id": character - 1, "label": label - 1},
            )
