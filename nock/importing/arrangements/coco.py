"""COCO's JSON files beside their pictures."""

from __future__ import annotations

import functools
import json
import posixpath
import re
from collections import Counter
from typing import Any

import numpy as np

from nock import features
from nock.errors import InvalidValueError, NockError
from nock.importing import splitting
from nock.importing.arrangements import Arranged, Context, masks
from nock.importing.entries import Entry, Item
from nock.importing.formats.images import header_of
from nock.importing.joining import composed
from nock.importing.report import Report
from nock.system.messages import counted
from nock.transforms import pictures

_MOST_TRIED = 20
_SIGN = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')


def arrange(context: Context) -> Arranged | None:
    entries, is_asked = context.entries, context.options.format == "coco"
    papers = [entry for entry in entries if entry.format == "json"]
    found = [entry for entry in entries if entry.format == "image"]
    if not is_asked and (context.options.format or not found or not 0 < len(papers) <= _MOST_TRIED):
        return None
    documents = {entry: each for entry in papers if (each := _document(entry, is_asked and len(papers) == 1))}
    if not documents:
        if is_asked:
            raise InvalidValueError(
                "None of these files is COCO's JSON, which has the lists 'images' and 'annotations'."
            )
        return None
    if not found:
        folder = posixpath.dirname(next(iter(documents)).path)
        folder = posixpath.dirname(folder) if posixpath.basename(folder).lower().startswith("annot") else folder
        found = [entry for entry in context.list_folder(folder) if entry.format == "image"]
    return _Coco(context, _without_overlap(documents, context.report), found).arranged()


def _document(entry: Entry, must_be: bool) -> dict[str, Any] | None:
    try:
        data = entry.read()
        found = json.loads(data) if len(set(_SIGN.findall(data))) > 1 else None
    except (ValueError, RecursionError) as error:
        if must_be or isinstance(error, NockError) or _SIGN.search(data[:100_000]):
            raise InvalidValueError(f"{entry} is not JSON: {error}.") from None
        return None
    images = found.get("images") if isinstance(found, dict) else None
    return (
        found
        if isinstance(images, list) and all(isinstance(each, dict) and "file_name" in each for each in images)
        else None
    )


def _named_split(paper: Entry) -> str | None:
    return paper.split or next(filter(None, map(splitting.split_in, reversed(paper.name.split("/")))), None)


def _split_of(paper: Entry) -> str:
    return _named_split(paper) or "train"


def _without_overlap(documents: dict[Entry, dict[str, Any]], report: Report) -> dict[Entry, dict[str, Any]]:
    """A file that names no split may be the whole that the others were cut from, and train must not get their rows."""
    # Folders of their own may hold other pictures of the same names.
    folders = {posixpath.dirname(paper.path) for paper in documents if _named_split(paper)}
    unnamed = [paper for paper in documents if not _named_split(paper) and posixpath.dirname(paper.path) in folders]
    if not unnamed:
        return documents
    held = [each for paper, each in documents.items() if _split_of(paper) != "train"]
    held_out = {_plain(str(image["file_name"])) for each in held for image in each["images"]}
    made = dict(documents)
    for paper in unnamed:
        document = documents[paper]
        if gone := [image for image in document["images"] if _plain(str(image["file_name"])) in held_out]:
            ids = {str(image.get("id")) for image in gone}
            made[paper] = document | {
                "images": [image for image in document["images"] if str(image.get("id")) not in ids],
                "annotations": [each for each in document.get("annotations") or () if str(each["image_id"]) not in ids],
            }
            report.notes[f"overlap {paper}"] = (
                f"Left out {counted(len(gone), 'picture')} of {paper.name} that another split has."
            )
    return made


class _Coco:
    def __init__(self, context: Context, documents: dict[Entry, dict[str, Any]], found: list[Entry]) -> None:
        self.options, self.report, self.found = context.options, context.report, found
        # Keypoints repeat the boxes of people, so the instances come first.
        self.documents = dict(
            sorted(documents.items(), key=lambda item: ("instances" not in item[0].name, not _named_split(item[0])))
        )
        self.splits = set(map(_split_of, documents))
        self.by_name: dict[str, list[Entry]] = {}
        for entry in found:
            self.by_name.setdefault(composed(posixpath.basename(entry.name)).casefold(), []).append(entry)
        self.rows: dict[tuple[str, str], tuple[Entry, dict[str, Any]]] = {}
        self.classes: dict[str, int] = {}  # The id that each name has in the files.
        self.has: set[str] = set()

    def arranged(self) -> Arranged:
        absent = []
        for paper, document in self.documents.items():
            try:
                absent += self._read(paper, document)
            except (KeyError, TypeError, AttributeError) as error:
                raise InvalidValueError(
                    f"{paper} is not as COCO's files are: {type(error).__name__}: {error}."
                ) from None
        self.report.leave_out(absent, "These name no picture, or several", self.options.skip_unreadable)
        used = {entry.path for entry, _ in self.rows.values()}
        self.report.ignored += [entry.name for entry in self.found if entry.path not in used]
        names = sorted(self.classes, key=self.classes.__getitem__)
        self.report.set_classes(names)
        turns, columns = self._turns(), self._columns(names)
        items: list[Item] = []
        for (split, path), (entry, row) in self.rows.items():
            others: dict[str, Any] = {"image/filename": row["file_name"], "image/id": row["id"]}
            others["objects"] = functools.partial(
                _objects,
                row.get("objects", []),
                row["size"],
                turns.get(path, 1),
                self.has,
                f"{row['paper']}, {row['file_name']}",
            )
            others["captions"] = row.get("captions", [])
            items.append((entry.name, entry._replace(split=split, folder=""), {name: others[name] for name in columns}))
        items.sort(key=lambda item: splitting.order(str(item[1].split)))
        return Arranged("image", items, columns, list(self.documents))

    def _columns(self, names: list[str]) -> dict[str, Any]:
        objects = {
            "id": np.int64,
            "area": np.float64,
            "bbox": features.BBoxFeature(),
            "label": features.ClassLabel(names=names),
            "is_crowd": bool,
        }
        objects |= {"mask": features.LabeledImage()} if "mask" in self.has else {}
        are_numbers = all(type(row["id"]) is int for _, row in self.rows.values())
        columns: dict[str, Any] = {
            "image/filename": features.Text(),
            "image/id": features.Scalar(np.int64) if are_numbers else features.Json(),
        }
        columns |= {"objects": features.Sequence(objects)} if names or "captions" not in self.has else {}
        columns |= {"captions": features.Sequence(features.Text())} if "captions" in self.has else {}
        return columns

    def _read(self, paper: Entry, document: dict[str, Any]) -> list[str]:
        """Gives the pictures that are missing."""
        split, absent = _split_of(paper), []
        rows: dict[Any, Any] = {}
        found = {image["file_name"]: self._find(paper, split, image["file_name"]) for image in document["images"]}
        claims = Counter(entry.path for entry in found.values() if entry)
        for image in document["images"]:
            entry = found[image["file_name"]]
            # a/1.jpg may be found as b/1.jpg, unless the file lists that one too.
            if entry and claims[entry.path] > 1 and not _is_at(entry, image["file_name"]):
                entry = None
            if entry is None:
                absent.append(f"{paper.name}: {image['file_name']}")
            elif image["id"] in rows:
                raise InvalidValueError(f"{paper} gives two pictures the id {image['id']!r}.")
            rows[image["id"]] = (
                entry and self.rows.setdefault((split, entry.path), (entry, {**image, "paper": paper.name}))[1]
            )
        if absent and len(absent) == len(document["images"]) and len(self.documents) > 1:
            self.report.notes[f"absent {paper}"] = f"Left out {paper.name}, since none of its pictures is here."
            return []
        names = {each["id"]: str(each["name"]) for each in document.get("categories") or ()}
        numbers = {name: number for number, name in names.items()}
        for name, number in numbers.items():
            self.classes.setdefault(name, number)
        if len(numbers) < len(names):
            self.report.notes["namesakes"] = "Categories that share a name are one class."
        taken = {key for key, row in rows.items() if row and "objects" in row}
        for each in document.get("annotations") or ():
            if each["image_id"] not in rows or ("category_id" in each and each["category_id"] not in names):
                raise InvalidValueError(
                    f"In {paper}, the annotation {each.get('id')} has an image_id or a category_id that is not listed."
                )
            if (row := rows[each["image_id"]]) and "caption" in each:
                self.has.add("captions")
                row.setdefault("captions", []).append(each["caption"])
            elif row and "category_id" in each and each["image_id"] not in taken:
                self.has.update(["mask"] * bool(each.get("segmentation")))
                row.setdefault("objects", []).append({**each, "label": names[each["category_id"]]})
            elif row:
                self.report.notes[f"unused {paper}"] = (
                    f"Left out the annotations of {paper.name} that are neither captions nor the first objects of "
                    "a picture."
                )
            if "keypoints" in each:
                self.report.notes["keypoints"] = "Keypoints are left out."
        return absent

    def _find(self, paper: Entry, split: str, given: str) -> Entry | None:
        found = self.by_name.get(posixpath.basename(_plain(given)), [])
        for is_likely in (
            lambda entry: _is_at(entry, given),
            lambda entry: split in map(splitting.split_in, entry.name.split("/")[:-1]),
            lambda entry: entry.path.startswith(posixpath.dirname(paper.path) + "/"),
        ):
            found = list(filter(is_likely, found)) or found
        if len(found) != 1:
            return None
        # A picture of the same name in the folder of another file's split is another picture.
        others = self.splits - {split}
        return None if others.intersection(map(splitting.split_in, found[0].name.split("/")[:-1])) else found[0]

    def _turns(self) -> dict[str, int]:
        """The EXIF orientation of each picture whose boxes were drawn on its pixels as they are stored.

        A quarter turn shows in the size that the file gives. A half turn or a square does not, and follows the rest.
        """
        turns, unsure, were_upright = {}, {}, []
        for entry, row in self.rows.values():
            header = header_of(entry)
            row["size"] = size = (
                (int(row["height"]), int(row["width"])) if row.get("height") else header.size if header else (1, 1)
            )
            if not header or "objects" not in row:
                continue
            if size not in (header.size, header.stored_size):
                raise InvalidValueError(
                    f"{row['paper']} says that {entry.name} is {size[1]} x {size[0]}, and it is {header.size[1]} "
                    f"x {header.size[0]}."
                )
            if header.turn > 1 and header.size == header.stored_size:
                unsure[entry.path] = header.turn
            elif header.turn > 1:
                were_upright.append(size == header.size)
                turns[entry.path] = 1 if were_upright[-1] else header.turn
        are_upright = 2 * sum(were_upright) > len(were_upright)
        if unsure:
            self.report.notes["turned"] = (
                f"EXIF turns or mirrors {counted(len(unsure), 'picture')} without changing their size. Their "
                "boxes are taken to be "
                + (
                    "for the upright picture, as the others' are."
                    if are_upright
                    else "for the pixels as stored, as in COCO itself."
                )
            )
        return turns if are_upright else turns | unsure


def _plain(name: str) -> str:
    return composed(name).replace("\\", "/").removeprefix("./").casefold()


def _is_at(entry: Entry, given: str) -> bool:
    return f"/{_plain(entry.name)}".endswith(f"/{_plain(given)}")


def _objects(
    given: list[dict[str, Any]], size: tuple[int, int], turn: int, has: set[str], place: str
) -> list[dict[str, Any]]:
    """Boxes are cut to the picture, and they and the masks turn with it."""
    made = []
    for number, each in enumerate(given):
        try:
            mask = masks.from_segmentation(each.get("segmentation"), *size) if "mask" in has else None
            left, top, width, height = map(float, each.get("bbox") or _extent(mask))
            is_crowd = bool(int(each.get("iscrowd") or 0))
            if min(width, height) < 0 or not np.isfinite([left, top, width, height]).all():
                raise ValueError("its box has a negative size, or is not finite")
        except (ValueError, TypeError, KeyError) as error:
            raise InvalidValueError(f"{place}, annotation {each.get('id', number)}: {error}.") from None
        box = _turned_box(np.clip(np.array([[top, left], [top + height, left + width]]) / size, 0, 1), turn)
        made.append(
            {
                "id": each.get("id", number),
                "area": width * height if each.get("area") is None else each["area"],
                "bbox": box,
                "label": each["label"],
                "is_crowd": is_crowd,
            }
        )
        if mask is not None:
            made[-1]["mask"] = masks.as_file(pictures.upright(mask, turn))
    return made


def _extent(mask: np.ndarray | None) -> tuple[int, ...]:
    if mask is None or not mask.any():
        raise ValueError("it has neither a box nor a mask")
    (top, bottom), (left, right) = (np.flatnonzero(mask.any(axis))[[0, -1]].tolist() for axis in (1, 0))
    return left, top, right + 1 - left, bottom + 1 - top


def _turned_box(corners: np.ndarray, turn: int) -> np.ndarray:
    corners = corners[:, ::-1] if turn > 4 else corners
    is_reversed = np.array([turn in (3, 4, 7, 8), turn in (2, 3, 6, 7)])
    return np.where(is_reversed, 1 - corners[::-1], corners).reshape(4)
