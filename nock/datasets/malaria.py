"""Malaria cells."""

from __future__ import annotations

import re
from typing import Any

from nock.datasets.recorded import Pictures, picture


class Malaria(Pictures):
    VERSION = "1.0.0"
    DESCRIPTION = "Red blood cells from thin smears, with and without the parasite."
    CITATION = (
        "Rajaraman et al. Pre-trained Convolutional Neural Networks as Feature Extractors toward Improved Malaria "
        "Parasite Detection in Thin Blood Smear Images. PeerJ, 2018."
    )
    MEMBER = r"cell_images/(Parasitized|Uninfected)/[^/]+\.png"

    def _features(self) -> dict[str, Any]:
        return {"image": picture(), "label": self._classes()}

    def _example(self, match: re.Match[str], data: bytes) -> dict[str, Any] | None:
        return {"image": data, "label": match[1].lower()}
