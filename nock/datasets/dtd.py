"""Describable Textures."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from nock import download, features
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, picture


class Dtd(Recorded):
    VERSION = "3.0.1"
    DESCRIPTION = "Textures, each with one of 47 adjectives. These are the first of the publisher's ten partitions."
    CITATION = "Cimpoi, Maji, Kokkinos, Mohamed and Vedaldi. Describing Textures in the Wild. CVPR, 2014."

    def _features(self) -> dict[str, Any]:
        return {"file_name": features.Text(), "image": picture(), "label": self._classes()}

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        root = self._unpacked(dl_manager) / "dtd"
        return {split: self._generate_examples(root, split.replace("validation", "val")) for split in self.info.splits}

    def _generate_examples(self, root: Path, part: str) -> Examples:
        for name in (root / f"labels/{part}1.txt").read_text("utf-8").split():
            yield name, {"file_name": name, "image": root / "images" / name, "label": name.partition("/")[0]}
