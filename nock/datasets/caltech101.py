"""Caltech-101."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

from nock import download, features
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, picture


class Caltech101(Recorded):
    VERSION = "3.0.2"
    DESCRIPTION = (
        "Pictures of 101 kinds of object, and of backgrounds. The publisher gives no splits, so 30 of each class "
        "are for training, chosen by a hash of their names."
    )
    CITATION = (
        "Fei-Fei, Fergus and Perona. Learning Generative Visual Models from Few Training Examples. CVPR Workshop, 2004."
    )
    SUPERVISED = ("image", "label")

    def _features(self) -> dict[str, Any]:
        return {"image": picture(), "label": self._classes(), "image/file_name": features.Text()}

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        root = dl_manager.extract(self._unpacked(dl_manager) / "caltech-101/101_ObjectCategories.tar.gz")
        return {("train", "test"): self._generate_examples(root / "101_ObjectCategories")}

    def _generate_examples(self, root: Path) -> Examples:
        for folder in sorted(filter(Path.is_dir, root.iterdir())):
            keys = {f"{folder.name}/{path.name}": path for path in folder.glob("[!.]*.jpg")}
            for place, key in enumerate(sorted(keys, key=lambda key: hashlib.sha256(key.encode()).digest())):
                example = {"image": keys[key], "label": folder.name.lower(), "image/file_name": keys[key].name}
                yield "train" if place < 30 else "test", key, example
