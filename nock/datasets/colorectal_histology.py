"""Colorectal histology."""

from __future__ import annotations

import re
from typing import Any

from nock import features
from nock.datasets.recorded import Pictures, picture


class ColorectalHistology(Pictures):
    VERSION = "2.0.0"
    DESCRIPTION = "Tiles of stained colorectal cancer tissue, of eight kinds."
    CITATION = "Kather et al. Multi-class Texture Analysis in Colorectal Cancer Histology. Scientific Reports, 2016."
    MEMBER = r"[^/]+/\d\d_([A-Z]+)/([^/]+\.tif)"

    def _features(self) -> dict[str, Any]:
        return {"image": picture(150, 150), "label": self._classes(), "filename": features.Text()}

    def _example(self, match: re.Match[str], data: bytes) -> dict[str, Any] | None:
        return {"image": data, "label": match[1].lower(), "filename": match[2]}
