"""EuroSAT."""

from __future__ import annotations

import io
import re
from typing import Any

import numpy as np

from nock import features
from nock.core import BuilderConfig
from nock.datasets.recorded import Pictures, picture
from nock.errors import require


class Eurosat(Pictures):
    VERSION = "2.0.0"
    BUILDER_CONFIGS = [BuilderConfig(name) for name in ["rgb", "all"]]
    DESCRIPTION = (
        "Sentinel-2 patches of ten kinds of land. `rgb` has the visible colours, and `all` the 13 bands, which "
        "needs tifffile to prepare."
    )
    CITATION = (
        "Helber, Bischke, Dengel and Borth. EuroSAT: A Novel Dataset and Deep Learning Benchmark for Land Use and "
        "Land Cover Classification. 2019."
    )
    MEMBER = r".*/((\w+)_\d+\.(?:jpg|tif))"

    @property
    def SUPERVISED(self) -> Any:
        return "image" if self.builder_config.name == "rgb" else "sentinel2", "label"

    def _features(self) -> dict[str, Any]:
        pixels = (
            picture(64, 64)
            if self.builder_config.name == "rgb"
            else features.Tensor(shape=(64, 64, 13), dtype=np.float32)
        )
        return {self.SUPERVISED[0]: pixels, "label": self._classes(), "filename": features.Text()}

    def _example(self, match: re.Match[str], data: bytes) -> dict[str, Any] | None:
        if self.builder_config.name == "rgb":
            return {"image": data, "label": match[2], "filename": match[1]}
        bands = require("tifffile", "eurosat/all").imread(io.BytesIO(data))
        return {"sentinel2": bands, "label": match[2], "filename": match[1]}
