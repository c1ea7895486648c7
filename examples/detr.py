"""Feeds DETR's processor from a COCO folder, with boxes that follow a random flip.

Usage: python examples/detr.py FOLDER. It needs torch and transformers.
"""

import sys

import numpy as np
from transformers import AutoImageProcessor

import nock


def augment(row, rng):
    objects = row["objects"]
    image, _, boxes, kept = nock.transforms.random_flip(row["image"], rng, boxes=objects["bbox"])
    return {"image": image, "id": row["image/id"], "boxes": boxes, "labels": objects["label"][kept]}


def in_pixels(image, number, boxes, labels):
    """The processor takes COCO's left, top, width and height."""
    objects = [
        {"bbox": [left, top, right - left, bottom - top], "category_id": label, "area": (right - left) * (bottom - top)}
        for (top, left, bottom, right), label in zip((boxes * (image.shape[:2] * 2)).tolist(), labels, strict=True)
    ]
    return {"image_id": number, "annotations": objects}


def batches(folder):
    processor = AutoImageProcessor.from_pretrained("facebook/detr-resnet-50")
    rows = (
        nock.load(folder, "train", format="coco")
        .shuffle(seed=0)
        .random_map(augment, ragged=["image", "boxes", "labels"])
    )
    for batch in rows.batch(2):
        targets = list(map(in_pixels, batch["image"], batch["id"], batch["boxes"], batch["labels"]))
        yield processor(images=list(map(np.array, batch["image"])), annotations=targets, return_tensors="pt")


if __name__ == "__main__":
    for inputs in batches(sys.argv[1]):
        print(tuple(inputs["pixel_values"].shape), [len(each["boxes"]) for each in inputs["labels"]])
