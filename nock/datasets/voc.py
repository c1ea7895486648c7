"""PASCAL Visual Object Classes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from nock import download, features
from nock.core import BuilderConfig
from nock.datasets import parsing
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, picture


class Voc(Recorded):
    VERSION = "5.0.0"
    BUILDER_CONFIGS = [BuilderConfig(name) for name in ["2007", "2012"]]
    DESCRIPTION = "Photographs with a box around each object of 20 kinds. The test split of 2012 has no objects."
    CITATION = (
        "Everingham, Van Gool, Williams, Winn and Zisserman. The PASCAL Visual Object Classes (VOC) Challenge. "
        "IJCV, 2010."
    )

    def _features(self) -> dict[str, Any]:
        objects = {
            "label": self._classes(),
            "bbox": features.BBoxFeature(),
            "pose": self._classes("objects/pose"),
            "is_truncated": bool,
            "is_difficult": bool,
        }
        return {
            "image": picture(),
            "image/filename": features.Text(),
            "objects": features.Sequence(objects),
            "labels": features.Sequence(self._classes()),
            "labels_no_difficult": features.Sequence(self._classes()),
        }

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        test, rest = (
            each / f"VOCdevkit/VOC{self.builder_config.name}"
            for each in dl_manager.download_and_extract(self.info.sources)
        )
        parts = {"train": (rest, "train"), "validation": (rest, "val"), "test": (test, "test")}
        return {split: self._generate_examples(*each) for split, each in parts.items()}

    def _generate_examples(self, root: Path, part: str) -> Examples:
        has_objects = (self.builder_config.name, part) != ("2012", "test")
        for key in (root / f"ImageSets/Main/{part}.txt").read_text("utf-8").split():
            found = parsing.voc_objects(root / f"Annotations/{key}.xml") if has_objects else ()
            objects = [
                {
                    "label": each.findtext("name").lower(),
                    "bbox": box,
                    "pose": each.findtext("pose").lower(),
                    "is_truncated": each.findtext("truncated") == "1",
                    "is_difficult": each.findtext("difficult") == "1",
                }
                for each, box in found
            ]
            labels = {
                "labels": sorted({each["label"] for each in objects}),
                "labels_no_difficult": sorted({each["label"] for each in objects if not each["is_difficult"]}),
            }
            yield (
                key,
                {"image": root / f"JPEGImages/{key}.jpg", "image/filename": f"{key}.jpg", "objects": objects, **labels},
            )
