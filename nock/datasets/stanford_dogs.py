"""Stanford Dogs."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from nock import download, features
from nock.datasets import parsing
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, picture


class StanfordDogs(Recorded):
    VERSION = "0.2.0"
    DESCRIPTION = "ImageNet photographs of 120 breeds, with a box around each dog. Preparing it needs SciPy."
    CITATION = (
        "Khosla, Jayadevaprakash, Yao and Fei-Fei. Novel Dataset for Fine-Grained Image Categorization. CVPR "
        "Workshop, 2011."
    )
    SUPERVISED = ("image", "label")

    def _features(self) -> dict[str, Any]:
        return {
            "image": picture(),
            "image/filename": features.Text(),
            "label": features.ClassLabel(num_classes=120),
            "objects": features.Sequence({"bbox": features.BBoxFeature()}),
        }

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        images, lists, notes = dl_manager.download_and_extract(self.info.sources)
        cells = {
            split: parsing.matlab(lists / f"{split}_list.mat")["file_list"].reshape(-1) for split in self.info.splits
        }
        names = {split: [str(cell[0]) for cell in own] for split, own in cells.items()}
        self.info.features["label"].names = sorted({name.partition("/")[0].lower() for name in names["train"]})
        return {split: self._generate_examples(images, notes, own) for split, own in names.items()}

    def _generate_examples(self, images: Path, notes: Path, names: list[str]) -> Examples:
        for name in names:
            boxes = [{"bbox": box} for _, box in parsing.voc_objects(notes / "Annotation" / name.removesuffix(".jpg"))]
            yield (
                name,
                {
                    "image": images / "Images" / name,
                    "image/filename": f"Images/{name}",
                    "label": name.partition("/")[0].lower(),
                    "objects": boxes,
                },
            )
