"""YOLO's text files, one for each picture, with a line for each object."""

from __future__ import annotations

import functools
import os
import posixpath
import re
from typing import Any

import numpy as np

from nock import features
from nock.errors import InvalidValueError, brief, located
from nock.importing import splitting
from nock.importing.arrangements import Arranged, Context, masks
from nock.importing.entries import Entry, Item
from nock.importing.formats.images import header_of
from nock.system.messages import counted

_SLACK = 0.01  # Tools round, so a box may reach this far past an edge.


def arrange(context: Context) -> Arranged | None:
    entries, is_asked = context.entries, context.options.format == "yolo"
    settings = {each: own for each in entries if each.name.endswith((".yaml", ".yml")) and (own := _settings(each))}
    if context.options.format and not is_asked:
        return None
    if len(settings) > 1:
        raise InvalidValueError(f"{' and '.join(each.name for each in settings)} both name classes. Load one of them.")
    paper, given = next(iter(settings.items()), (None, {}))
    if paper and len(entries) == 1:
        entries = context.list_folder(_root(paper, given))
    texts = {posixpath.splitext(each.path)[0]: each for each in entries if each.name.lower().endswith(".txt")}
    found = {each: _labels_of(each, texts) for each in entries if each.format == "image" and (texts or is_asked)}
    labels = list(filter(None, found.values()))
    samples = [each for each in labels if each.size][:3]
    if not (is_asked or (labels and paper) or (samples and all(map(_holds_objects, samples)))):
        return None
    if not labels:
        raise InvalidValueError(
            "There are no YOLO labels here: images/…/1.jpg goes with labels/…/1.txt or with 1.txt beside it."
        )
    return _arranged(context, entries, found, paper, given)


def _holds_objects(entry: Entry) -> bool:
    """Whether each line is a class and four or more fractions. A keypoint's visibility goes up to 2."""
    try:
        lines = _lines(entry)
    except InvalidValueError:
        return False
    return bool(lines) and all(
        len(line) > 4 and line[0].is_integer() and all(-_SLACK <= each <= 2 for each in line[1:]) for line in lines
    )


def _settings(entry: Entry) -> dict[str, Any] | None:
    import yaml

    try:
        found = yaml.load(entry.read().decode("utf-8-sig", "replace"), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        return None
    return found if isinstance(found, dict) and found.keys() & {"names", "nc"} else None


def _root(paper: Entry, given: dict[str, Any]) -> str:
    """`path` is often that of another machine, and the file then lies with its data."""
    here = posixpath.dirname(paper.path)
    root = os.path.normpath(os.path.join(here, given.get("path") or "")) if paper.is_local else here
    root = root if os.path.isdir(root) else here
    first = next(iter(_listed(given.get("train"))), "")
    above = os.path.normpath(os.path.join(root, first))
    return os.path.commonpath([root, above]) if paper.is_local and os.path.exists(above) else root


def _listed(value: Any) -> list[str]:
    return [str(each) for each in (value if isinstance(value, list) else [value]) if each]


def _labels_of(image: Entry, texts: dict[str, Entry]) -> Entry | None:
    stem = posixpath.splitext(image.path)[0]
    before, has_folder, after = stem.rpartition("/images/")
    return (texts.get(f"{before}/labels/{after}") if has_folder else None) or texts.get(stem)


def _with_splits(context: Context, entries: list[Entry], images: list[Entry], given: dict[str, Any]) -> list[Entry]:
    """The YAML file gives each split folders, or files that list its pictures."""
    made: list[Entry] = []
    for split in ("train", "val", "test"):
        own: list[Entry] = []
        for path in (paths := _listed(given.get(split) or (split == "val" and given.get("valid")))):
            lists = [each for each in entries if path.endswith(".txt") and each.path.endswith(f"/{_inner(path)}")]
            named = {
                _inner(line) for each in lists for line in each.read().decode("utf-8-sig").splitlines() if line.strip()
            }
            if lists:
                endings = {ending for line in named for ending in _ends(line)}
                own += [each for each in images if _ends(each.path) & named or each.name in endings]
            else:
                own += _under(_inner(path), images)
        if paths and not own:
            context.report.notes[f"no {split}"] = (
                f"There are no pictures in {', '.join(paths)}, which the YAML file gives for {split}."
            )
        made += [each._replace(split=split) for each in dict.fromkeys(own)]
    return made or splitting.with_splits(images, "image", context.report)


def _under(folder: str, images: list[Entry]) -> list[Entry]:
    """The path may be another machine's, so failing the whole, the longest ending of it counts."""
    found = [each for each in images if f"/{folder}/" in f"/{each.name}" or each.path.startswith(f"/{folder}/")]
    endings = (ending for ending in sorted(_ends(folder), key=len, reverse=True) if ending != "images")
    shorter = ([each for each in images if each.name.startswith(f"{ending}/")] for ending in endings)
    return found or next(filter(None, shorter), [])


def _inner(path: str) -> str:
    return re.sub(r"^(\.*/)+", "", path.strip().replace("\\", "/")).rstrip("/")


def _ends(path: str) -> set[str]:
    parts = path.split("/")
    return {"/".join(parts[start:]) for start in range(len(parts))}


def _arranged(
    context: Context, entries: list[Entry], found: dict[Entry, Entry | None], paper: Entry | None, given: dict[str, Any]
) -> Arranged:
    report, rows = context.report, {label: _lines(label) for label in found.values() if label}
    names = given.get("names")
    pattern = re.escape(_inner(names)) if names and isinstance(names, str) else r"classes\.txt|.*\.names"
    listing = next((each for each in entries if re.search(f"(^|/)({pattern})$", each.name)), None)
    names = (not isinstance(names, str) and names) or (
        listing and list(filter(None, map(str.strip, listing.read().decode("utf-8-sig").splitlines())))
    )
    if isinstance(names, dict):
        names = [names.get(str(number), str(number)) for number in range(max(map(int, names)) + 1)]
    count = (
        len(names or ())
        or int(given.get("nc") or 0)
        or 1 + max((int(line[0]) for each in rows.values() for line in each), default=0)
    )
    has_keypoints = "kpt_shape" in given
    has_masks = not has_keypoints and any(len(line) > 6 for each in rows.values() for line in each)
    try:
        classes = features.ClassLabel(names=names or None, num_classes=count)
    except InvalidValueError as error:
        raise located(error, str(paper or listing)) from None
    objects = {
        "bbox": features.BBoxFeature(),
        "label": classes,
        **({"mask": features.LabeledImage()} if has_masks else {}),
    }
    labels = {image.path: label for image, label in found.items()}
    items: list[Item] = []
    for image in _with_splits(context, entries, list(found), given):
        lines = [line[:5] if has_keypoints else line for line in rows[label]] if (label := labels[image.path]) else []
        others = {
            "image/filename": image.source_path,
            "objects": functools.partial(_objects, lines, image, label, count, has_masks),
        }
        items.append((image.name, image._replace(folder=""), others))
    report.set_classes(classes.names)
    report.ignored += sorted({each.name for each in found} - {name for name, _, _ in items})
    if bare := sum(label is None for label in found.values()):
        report.notes["bare"] = f"There is no label file for {counted(bare, 'picture')}, so they have no objects."
    if has_keypoints:
        report.notes["keypoints"] = "Keypoints are left out."
    columns = {"image/filename": features.Text(), "objects": features.Sequence(objects)}
    return Arranged("image", items, columns, [*rows, *filter(None, [paper, listing])])


def _lines(entry: Entry) -> list[list[float]]:
    found = []
    for number, line in enumerate(entry.read().decode("utf-8-sig", "replace").splitlines(), 1):
        try:
            found += [[float(each) for each in line.replace(",", " ").split()]] if line.strip() else []
        except ValueError:
            raise InvalidValueError(
                f"{entry}, line {number}: expected a class and its numbers, not {brief(line)}."
            ) from None
    return found


def _objects(
    lines: list[list[float]], image: Entry, label: Entry | None, count: int, has_masks: bool
) -> list[dict[str, Any]]:
    """YOLO's tools draw on the upright picture. A line is a centre and a size, or a polygon."""
    made, size = [], getattr(header_of(image), "size", (1, 1)) if has_masks else (1, 1)
    for line in lines:
        is_box = len(line) == 5
        if (
            not (is_box or (len(line) > 6 and len(line) % 2))
            or line[0] not in range(count)
            or not all(-_SLACK <= each <= 1 + _SLACK for each in line[1:])
        ):
            raise InvalidValueError(
                f"{label}: a line is one of {count} classes, then a box or a polygon in fractions from 0 to 1, "
                f"not {brief(line)}."
            )
        points = np.reshape(line[1:], (-1, 2))
        if is_box:
            points = points[0] + points[1] / 2 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
        made.append({"bbox": np.clip([*points.min(0)[::-1], *points.max(0)[::-1]], 0, 1), "label": int(line[0])})
        if has_masks:
            made[-1]["mask"] = masks.as_file(masks.from_segmentation([(points * size[::-1]).reshape(-1)], *size))
    return made
