"""ImageNetV2."""

from __future__ import annotations

import re
from typing import Any

from nock import features
from nock.core import BuilderConfig
from nock.datasets.recorded import Pictures, picture


class ImagenetV2(Pictures):
    VERSION = "3.0.0"
    BUILDER_CONFIGS = [BuilderConfig(name) for name in ["matched-frequency", "threshold-0.7", "topimages"]]
    DESCRIPTION = "New test sets for ImageNet's 1,000 classes, sampled in three ways."
    CITATION = "Recht, Roelofs, Schmidt and Shankar. Do ImageNet Classifiers Generalize to ImageNet? ICML, 2019."
    MEMBER = r"imagenetv2-[^/]+/((\d+)/[^/]+)"

    def _features(self) -> dict[str, Any]:
        return {"image": picture(), "label": self._classes(), "file_name": features.Text()}

    def _example(self, match: re.Match[str], data: bytes) -> dict[str, Any] | None:
        return {"image": data, "label": int(match[2]), "file_name": match[1]}
