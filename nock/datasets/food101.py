"""Food-101."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from nock import download
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, picture


class Food101(Recorded):
    VERSION = "2.0.0"
    DESCRIPTION = (
        "Photographs of 101 dishes. The training pictures were not cleaned, so some of their labels are wrong."
    )
    CITATION = (
        "Bossard, Guillaumin and Van Gool. Food-101: Mining Discriminative Components with Random Forests. ECCV, 2014."
    )
    SUPERVISED = ("image", "label")

    def _features(self) -> dict[str, Any]:
        return {"image": picture(), "label": self._classes()}

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        root = self._unpacked(dl_manager) / "food-101"
        return {"train": self._generate_examples(root, "train"), "validation": self._generate_examples(root, "test")}

    def _generate_examples(self, root: Path, part: str) -> Examples:
        for dish, names in json.loads((root / f"meta/{part}.json").read_bytes()).items():
            yield from ((name, {"image": root / f"images/{name}.jpg", "label": dish}) for name in names)
