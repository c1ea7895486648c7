"""Labeled Faces in the Wild."""

from __future__ import annotations

import re
from typing import Any

from nock import features
from nock.datasets.recorded import Pictures, picture


class Lfw(Pictures):
    VERSION = "0.1.1"
    DESCRIPTION = "Faces from news photographs, each with the person's name."
    CITATION = (
        "Huang, Ramesh, Berg and Learned-Miller. Labeled Faces in the Wild. University of Massachusetts, Amherst, 2007."
    )
    SUPERVISED = ("label", "image")
    MEMBER = r"lfw/([^/]+)/[^/]+\.jpg"

    def _features(self) -> dict[str, Any]:
        return {"label": features.Text(), "image": picture(250, 250)}

    def _example(self, match: re.Match[str], data: bytes) -> dict[str, Any] | None:
        return {"label": match[1], "image": data}
