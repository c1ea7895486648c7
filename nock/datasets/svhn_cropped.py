"""Street View House Numbers."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from nock import download, features
from nock.core import Columns
from nock.datasets import parsing
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, picture


class SvhnCropped(Recorded):
    VERSION = "3.1.0"
    DESCRIPTION = "Digits cut from photographs of house numbers. Preparing it needs SciPy."
    CITATION = "Netzer et al. Reading Digits in Natural Images with Unsupervised Feature Learning. NIPS Workshop, 2011."
    SUPERVISED = ("image", "label")

    def _features(self) -> dict[str, Any]:
        return {"image": picture(32, 32), "label": features.ClassLabel(num_classes=10), "id": features.Text()}

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        return {
            split: self._generate_examples(dl_manager.download(self._source(f"{split}_32x32.mat")), split)
            for split in self.info.splits
        }

    def _generate_examples(self, path: Path, split: str) -> Examples:
        arrays = parsing.matlab(path)
        images, labels = np.moveaxis(arrays["X"], 3, 0), arrays["y"].reshape(-1).astype(np.int64) % 10  # A zero is 10.
        for start in range(0, len(labels), 4096):
            rows = range(start, min(start + 4096, len(labels)))
            yield Columns(
                {"image": images[rows], "label": labels[rows], "id": [f"{split}_{n:06}" for n in rows]}, keys=rows
            )
