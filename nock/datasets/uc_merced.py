"""UC Merced land use."""

from __future__ import annotations

import re
from typing import Any

from nock import features
from nock.datasets.recorded import Pictures, picture


class UcMerced(Pictures):
    VERSION = "2.0.0"
    DESCRIPTION = "Aerial photographs of 21 uses of land in the United States. Nearly all are 256 pixels square."
    CITATION = "Yang and Newsam. Bag-of-Visual-Words and Spatial Extensions for Land-Use Classification. ACM GIS, 2010."
    LICENSE = "Public domain imagery"
    MEMBER = r"UCMerced_LandUse/Images/(\w+)/([^/]+\.tif)"

    def _features(self) -> dict[str, Any]:
        return {"image": picture(), "label": self._classes(), "filename": features.Text()}

    def _example(self, match: re.Match[str], data: bytes) -> dict[str, Any] | None:
        return {"image": data, "label": match[1], "filename": match[2]}
