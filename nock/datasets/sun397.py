"""Scene Understanding."""

from __future__ import annotations

import io
from typing import Any

from nock import download, features
from nock.core import BuilderConfig
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded

DAMAGED = ("/c/church/outdoor/sun_bhenjvsvrtumjuri.jpg", "/t/track/outdoor/sun_aophkoiosslinihb.jpg")


class Sun397(Recorded):
    VERSION = "4.0.0"
    BUILDER_CONFIGS = [BuilderConfig("tfds")]
    DESCRIPTION = (
        "Photographs of 397 kinds of scene, in the splits that TFDS drew. They are shrunk to at most 400 pixels a side."
    )
    CITATION = (
        "Xiao, Hays, Ehinger, Oliva and Torralba. SUN Database: Large-scale Scene Recognition from Abbey to Zoo. "
        "CVPR, 2010."
    )

    def _features(self) -> dict[str, Any]:
        return {"file_name": features.Text(), "image": features.Image(max_side=400), "label": self._classes()}

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        archive, *lists = dl_manager.download(self.info.sources)
        splits = {
            name: split
            for split, path in zip(self.info.splits, lists, strict=True)
            for name in path.read_text("utf-8").split()
        }
        return {tuple(self.info.splits): self._generate_examples(dl_manager.iter_archive(archive), splits)}

    def _generate_examples(self, archive: Any, splits: dict[str, str]) -> Examples:
        from PIL import Image

        for member, file in archive:
            if (name := member.removeprefix("SUN397")) in splits and name not in DAMAGED:
                data = file.read()
                # Some files that are called .jpg are of other formats, and a few of those are animated.
                image = data if data.startswith(b"\xff\xd8") else Image.open(io.BytesIO(data)).convert("RGB")
                yield splits[name], name, {"file_name": name, "image": image, "label": name.rpartition("/")[0]}
