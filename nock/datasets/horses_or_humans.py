"""Horses or humans."""

from __future__ import annotations

import re
from typing import Any

from nock.datasets.recorded import Pictures, picture


class HorsesOrHumans(Pictures):
    VERSION = "3.0.0"
    DESCRIPTION = "Computer renderings of horses and of people."
    CITATION = "Moroney. Horses or Humans Dataset. 2019."
    MEMBER = r"(horses|humans)/[\w-]*\.png"

    def _features(self) -> dict[str, Any]:
        return {"image": picture(300, 300), "label": self._classes()}

    def _example(self, match: re.Match[str], data: bytes) -> dict[str, Any] | None:
        return {"image": data, "label": match[1]}
