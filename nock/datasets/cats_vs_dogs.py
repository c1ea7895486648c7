"""Cats and dogs."""

from __future__ import annotations

import re
from typing import Any

from nock import features
from nock.datasets.recorded import Pictures, picture


class CatsVsDogs(Pictures):
    VERSION = "4.0.1"
    DESCRIPTION = (
        "Photographs of cats and dogs from shelters. The files that do not start as JFIF, some of them damaged, are "
        "left out."
    )
    CITATION = (
        "Elson, Douceur, Howell and Saul. Asirra: A CAPTCHA that Exploits Interest-Aligned Manual Image "
        "Categorization. CCS, 2007."
    )
    MEMBER = r"PetImages/(Cat|Dog)/\d+\.jpg"

    def _features(self) -> dict[str, Any]:
        return {"image": picture(), "image/filename": features.Text(), "label": self._classes()}

    def _example(self, match: re.Match[str], data: bytes) -> dict[str, Any] | None:
        return {"image": data, "image/filename": match[0], "label": match[1].lower()} if b"JFIF" in data[:512] else None
