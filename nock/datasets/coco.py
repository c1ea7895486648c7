"""Common Objects in Context."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from nock import download, features
from nock.core import BuilderConfig
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, picture


def _object(given: dict[str, Any], image: dict[str, Any], names: dict[int, str]) -> dict[str, Any]:
    left, top, width, height = given["bbox"]
    box = np.divide([top, left, top + height, left + width], [image["height"], image["width"]] * 2).clip(0, 1)
    return {
        "id": given["id"],
        "area": int(given["area"]),
        "bbox": box,
        "label": names[given["category_id"]],
        "is_crowd": bool(given["iscrowd"]),
    }


class Coco(Recorded):
    VERSION = "1.1.0"
    BUILDER_CONFIGS = [BuilderConfig(name) for name in ["2014", "2017", "2017_panoptic"]]
    DESCRIPTION = (
        "Everyday scenes, with a box around each object of 80 kinds or, in 2017_panoptic, a segment for every "
        "pixel. The test splits have no objects."
    )
    CITATION = "Lin et al. Microsoft COCO: Common Objects in Context. ECCV, 2014."
    LICENSE = "CC BY 4.0 for the annotations. The pictures are under their Flickr terms."

    def _features(self) -> dict[str, Any]:
        is_panoptic = self.builder_config.name.endswith("panoptic")
        label = features.ClassLabel(num_classes=133 if is_panoptic else 80)
        objects = features.Sequence(
            {"id": np.int64, "area": np.int64, "bbox": features.BBoxFeature(), "label": label, "is_crowd": bool}
        )
        common = {"image": picture(), "image/filename": features.Text(), "image/id": np.int64}
        segments = {
            "panoptic_image": picture(),
            "panoptic_image/filename": features.Text(),
            "panoptic_objects": objects,
        }
        return common | (segments if is_panoptic else {"objects": objects})

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        year, _, kind = self.builder_config.name.partition("_")
        folders = {"train": f"train{year}", "validation": f"val{year}", "test": f"test{year}", "test2015": "test2015"}
        made = {}
        for split in self.info.splits:
            folder, is_test = folders[split], split.startswith("test")
            archive = f"image_info_{folder}.zip" if is_test else f"{kind}_annotations_trainval{year}.zip".lstrip("_")
            notes = self._unpacked(dl_manager, archive) / "annotations"
            segments = dl_manager.extract(notes / f"panoptic_{folder}.zip") / f"panoptic_{folder}" if kind else None
            listing = notes / f"{'image_info' if is_test else kind or 'instances'}_{folder}.json"
            if split == "validation":
                names = [each["name"] for each in json.loads(listing.read_bytes())["categories"]]
                self.info.features["panoptic_objects" if kind else "objects"]["label"].names = names
            made[split] = self._generate_examples(
                self._unpacked(dl_manager, f"{folder}.zip") / folder, listing, segments
            )
        return made

    def _generate_examples(self, images: Path, listing: Path, segments: Path | None) -> Examples:
        document = json.loads(listing.read_bytes())
        names, notes = {each["id"]: each["name"] for each in document["categories"]}, dict[int, list[Any]]()
        for each in document.get("annotations", ()):
            notes.setdefault(each["image_id"], []).append(each)
        for image in document["images"]:
            own, name = notes.get(image["id"], []), image["file_name"]
            objects = [_object(each, image, names) for each in (own[0]["segments_info"] if segments else own)]
            row = {"image": images / name, "image/filename": name, "image/id": image["id"]}
            if segments:
                row |= {
                    "panoptic_image": segments / own[0]["file_name"],
                    "panoptic_image/filename": own[0]["file_name"],
                }
            yield name, row | {"panoptic_objects" if segments else "objects": objects}
