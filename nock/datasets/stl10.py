"""STL-10."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from nock import download, features
from nock.core import Columns
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, picture


class Stl10(Recorded):
    VERSION = "1.0.0"
    DESCRIPTION = "Small ImageNet photographs in ten classes, and many more with no label."
    CITATION = (
        "Coates, Lee and Ng. An Analysis of Single-Layer Networks in Unsupervised Feature Learning. AISTATS, 2011."
    )
    SUPERVISED = ("image", "label")

    def _features(self) -> dict[str, Any]:
        return {"image": picture(96, 96), "label": features.ClassLabel(num_classes=10)}

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        root = self._unpacked(dl_manager) / "stl10_binary"
        self.info.features["label"].names = (root / "class_names.txt").read_text("utf-8").split()
        return {split: self._generate_examples(root, split.replace("lled", "led")) for split in self.info.splits}

    def _generate_examples(self, root: Path, part: str) -> Examples:
        images = np.memmap(root / f"{part}_X.bin", np.uint8, "r").reshape(-1, 3, 96, 96).transpose(0, 3, 2, 1)
        ids = np.zeros(len(images)) if part == "unlabeled" else np.fromfile(root / f"{part}_y.bin", np.uint8)
        for start in range(0, len(images), 512):
            rows = range(start, min(start + 512, len(images)))
            yield Columns({"image": np.asarray(images[rows]), "label": ids[rows].astype(np.int64) - 1}, keys=rows)
