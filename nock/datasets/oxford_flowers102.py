"""The Oxford flowers."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from nock import download, features
from nock.datasets import parsing
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, picture


class OxfordFlowers102(Recorded):
    VERSION = "2.1.1"
    DESCRIPTION = "Photographs of 102 flowers that are common in Britain. Preparing it needs SciPy."
    CITATION = "Nilsback and Zisserman. Automated Flower Classification over a Large Number of Classes. ICVGIP, 2008."
    SUPERVISED = ("image", "label")

    def _features(self) -> dict[str, Any]:
        return {"image": picture(), "label": self._classes(), "file_name": features.Text()}

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        images, labels, sets = dl_manager.download_and_extract(self.info.sources)
        labels, sets = parsing.matlab(labels)["labels"].reshape(-1).tolist(), parsing.matlab(sets)
        parts = {"train": "trnid", "validation": "valid", "test": "tstid"}
        return {
            split: self._generate_examples(images, labels, sets[part].reshape(-1).tolist())
            for split, part in parts.items()
        }

    def _generate_examples(self, images: Path, labels: list[int], numbers: list[int]) -> Examples:
        for number in numbers:
            name = f"image_{number:05}.jpg"
            yield name, {"image": images / "jpg" / name, "label": labels[number - 1] - 1, "file_name": name}
