"""Files that share a stem, side by side or in parallel folders, as the columns of one row.

Classes may hold files of the same names too, so a folder is a side of an example only if its name says so, if its
files are of another kind, or with `format="paired"`.
"""

from __future__ import annotations

import functools
import posixpath
import re
from collections import Counter
from typing import Any

import numpy as np

from nock import features
from nock.errors import InvalidValueError
from nock.features.feature import Feature
from nock.importing import formats, splitting
from nock.importing.entries import Entry
from nock.importing.formats.images import header_of, mask_on
from nock.importing.joining import composed
from nock.importing.options import ImportOptions
from nock.importing.report import Report
from nock.system.messages import counted, some
from nock.transforms import pictures

INPUTS = re.compile(
    r"(?i)(.*[-_ ]|jpeg|png|left)?(im(a?ge?)?s?(?:8bit)?|rgb|inputs?|frames?|originals?|volumes?"
    r"|audios?|wavs?|clips|videos?)([-_ ].*|tr|ts)?"
)
TARGETS = re.compile(
    r"(?i)(.*[-_ ]|ped)?(masks?|labels?|ann(otation)?s?|gt(fine)?|ground[-_ ]?truths?|targets?"
    r"|seg(mentation)?s?(class|object)?|depths?|trimaps?|mattes?)([-_ ].*|tr|ts)?"
)
# These may be classes, unless every stem agrees.
_PAIRS = re.compile(r"(?i)lr|hr|noisy|clean|blur(ry|red)?|sharp|sources?")
_SIDES = re.compile(
    rf"{_PAIRS.pattern}|left|right|(in|out)puts?|original|raw|before|after|low|high|hazy|gr[ae]y(scale)?|degraded"
)
_ENDING = re.compile(r"(?i)(.+?)[-_.](mask|seg|segmentation|label|gt|depth|trimap)")
_NOT_IDS = re.compile("(?i)depth|matte|target")
_KINDS = ("image", "audio", "video", "npy", "text", "json")  # The earliest that is there makes the rows.


def _place(entry: Entry, sides: set[str]) -> tuple[str, str]:
    """The row that a file belongs to, and which side of it the file is."""
    *folders, name = composed(entry.name).split("/")
    stem, side = posixpath.splitext(name)[0], next((each for each in folders if each in sides), "")
    if ending := _ENDING.fullmatch(stem):
        stem = ending[1]
    row = "/".join([splitting.split_in(each) or "" if each == side else each for each in folders])
    return f"{entry.split}/{row.strip('/').replace('//', '/')}/{stem}", side or (ending[2] if ending else "")


def paired(entries: list[Entry], options: ImportOptions, report: Report) -> list[Entry]:
    """The same files, but with the other sides of each example as the `partners` of its first."""
    usable = [each for each in entries if each.format in _KINDS]
    kinds: dict[str, set[Any]] = {}
    for entry in usable:
        for folder in entry.name.split("/")[:-1]:
            kinds.setdefault(folder, set()).add(entry.format)
    is_mixed = len({frozenset(each) for each in kinds.values() if len(each) == 1}) > 1
    sides = {name for name in kinds if INPUTS.fullmatch(name) or TARGETS.fullmatch(name) or _PAIRS.fullmatch(name)}
    if options.format == "paired" or is_mixed:
        sides |= {
            name
            for name, own in kinds.items()
            if not re.fullmatch(splitting.SPLIT, name.lower()) and (len(own) == 1 or not is_mixed)
        }
    elif (
        len(sides) < 2
        and len({each.name.rpartition(".")[2].lower() for each in usable}) < 2
        and not any(_ENDING.fullmatch(each.name.rpartition(".")[0]) for each in usable)
    ):
        return entries
    columns: dict[tuple[str, ...], dict[str, Entry]] = {}
    for entry in usable:
        row, side = _place(entry, sides)
        side = re.sub(splitting.SPLIT, "", side.lower()).strip("-_ ")
        suffix = entry.name.rpartition(".")[2].lower()
        columns.setdefault((side, str(entry.format), suffix if entry.format == "image" else ""), {}).setdefault(
            row, entry
        )
    columns = _merged(columns)
    first = min(
        columns,
        key=lambda key: (
            _KINDS.index(key[1]),
            bool(TARGETS.fullmatch(key[0])),
            not INPUTS.fullmatch(key[0]),
            key[2] not in ("jpg", "jpeg"),
            key,
        ),
        default=None,
    )
    rows = columns.pop(first) if first else {}
    needed = 1 if first and _PAIRS.fullmatch(first[0]) and options.format != "paired" else 0.5
    # Some splits, or some rows, may have no target.
    others = {
        key: own
        for key, own in columns.items()
        if (shared := len(own.keys() & rows.keys())) >= needed * len(own)
        and shared >= (0.1 if needed < 1 else 1) * len(rows)
    }
    if not first or first[1] in ("text", "json") or not others or (first[1] == "npy" and not first[0]):
        if options.format == "paired":
            raise InvalidValueError("No two of these files share a stem, as images/1.jpg and masks/1.png do.")
        return entries
    if (
        any(key[1] == first[1] and key[0] and not (TARGETS.fullmatch(key[0]) or key in others) for key in columns)
        and options.format != "paired"
    ):
        return entries
    if options.format != "paired" and all(key[1] == first[1] and _are_classes(first[0], key[0]) for key in others):
        report.notes["unpaired"] = (
            f"{some(sorted(key[0] for key in (first, *others)))} are taken for classes, though their files share "
            "stems. If they are the sides of one example, pass format='paired'."
        )
        return entries
    names = _names(first, others)
    strays = [
        each.name for own in columns.values() for row, each in own.items() if row not in rows and each.format != "json"
    ]
    report.ignored += strays
    if strays:
        report.notes["strays"] = (
            f"Left out {counted(len(strays), 'file')} whose stem no {first[1]} has: {some(strays)}."
        )
    made = [each for each in entries if each.format not in _KINDS]
    for row, entry in rows.items():
        name = "/".join(part for part in entry.name.split("/") if part not in sides or splitting.split_in(part))
        partners = tuple((names[key], own.get(row)) for key, own in others.items() if key[1] != "json")
        made.append(entry._replace(partners=partners, folder=name.rpartition("/")[0].partition("/")[0]))
        # The fields of a JSON file are columns of their own, as they are where it lies beside its picture.
        records = (own[row] for key, own in others.items() if key[1] == "json" and row in own)
        made += [each._replace(name=f"{posixpath.splitext(entry.name)[0]}.json") for each in records]
    return made + [
        each for key, own in columns.items() if key[1] == "json" and key not in others for each in own.values()
    ]


def _are_classes(a: str, b: str) -> bool:
    """Such as `with_mask` and `without_mask`, or `cat_images` and `dog_images`: the word for a side is in both."""
    ours, theirs = (TARGETS.fullmatch(side) or INPUTS.fullmatch(side) for side in (a, b))
    if not (ours and theirs) or ours[2].rstrip("s") != theirs[2].rstrip("s") or a == b:
        return False
    is_bare = not TARGETS.fullmatch(a) and ours[2] in (a, b)  # `images` beside `conditioning_images`.
    return not is_bare and not any(map(_SIDES.fullmatch, re.split("[-_ ]", f"{a} {b}")))


def _merged(columns: dict[tuple[str, ...], dict[str, Entry]]) -> dict[tuple[str, ...], dict[str, Entry]]:
    """Pictures of several suffixes are one column, unless many share their stems."""
    merged: dict[tuple[str, ...], dict[str, Entry]] = {}
    for key, own in sorted(columns.items(), key=lambda item: -len(item[1])):
        alike = next(
            (
                each
                for other, each in merged.items()
                if other[:2] == key[:2] and 2 * len(own.keys() & each.keys()) < len(each)
            ),
            None,
        )
        if alike is None:
            merged[key] = dict(own)
        else:
            alike |= {row if row not in alike else f"{row}.{key[2]}": entry for row, entry in own.items()}
    return merged


def _names(first: tuple[str, ...], others: dict[tuple[str, ...], dict[str, Entry]]) -> dict[tuple[str, ...], str]:
    names: dict[tuple[str, ...], str] = {}
    for key, own in others.items():
        side, kind, suffix = key
        is_mask = (
            kind == "image"
            and (TARGETS.fullmatch(side) or side == first[0])
            and not _NOT_IDS.search(side)
            and _holds_ids(list(own.values()))
        )
        plain = (
            "mask"
            if is_mask
            else "text"
            if kind == "text"
            else re.sub(r"\W+", "_", side.removesuffix("s") if side != first[0] else suffix or kind)
        )
        taken = {*names.values(), "label", formats.known()[first[1]].column}
        names[key] = next(
            name for name in (plain, f"{plain}_{side or suffix or kind}", f"{plain}_{len(names)}") if name not in taken
        )
    return names


def _holds_ids(entries: list[Entry]) -> bool:
    """Grey or with a palette, and stored without loss."""
    for entry in entries[:: 1 + len(entries) // 8]:
        header = header_of(entry)
        if entry.name.lower().endswith((".jpg", ".jpeg")) or (header and header.mode == "F"):
            return False
        if header and header.mode in ("RGB", "RGBA"):
            colours = pictures.decode(entry.read(), 3, np.dtype(np.uint8))
            if (colours != colours[:, :, :1]).any():
                return False
    return True


def add_partners(
    items: list[Any], size: tuple[int | None, ...], options: ImportOptions, report: Report
) -> dict[str, Feature]:
    """Puts each row's other files among its columns, and gives their features. A mask has its picture's `size`."""
    made: dict[str, Feature] = {}
    for place, (name, _) in enumerate(items[0][1].partners if items else ()):
        own = [entry.partners[place][1] for _, entry, _ in items]
        if not (present := list(filter(None, own))):
            continue
        whole: Any = formats.known()[present[0].format].whole
        declared = options.features.get(name)
        feature, beside = (declared, {}) if declared else whole.feature(present, Report())
        for fact, values in beside.items():  # The rate of each recording, or 0 where there is none.
            made[f"{name}_{fact}"], found = features.Scalar(np.int64), iter(values)
            for (_, _, others), file in zip(items, own, strict=True):
                others[f"{name}_{fact}"] = next(found) if file else 0
        if (
            name not in options.features
            and present[0].format == "image"
            and (name.startswith("mask") or TARGETS.fullmatch(name))
            and not _NOT_IDS.search(name)
        ):
            feature = features.LabeledImage(shape=(*size, 1 if _holds_ids(present) else 3), dtype=feature.dtype)
        if lacking := Counter(entry.split for (_, entry, _), file in zip(items, own, strict=True) if file is None):
            report.notes[f"lacking {name}"] = (
                f"{name!r} is None for {some(f'{count:,} in {split}' for split, count in lacking.items())}, which "
                "have no such file."
            )
        made[name] = features.Optional(feature) if lacking else feature
        for (_, entry, others), file in zip(items, own, strict=True):
            others[name] = file and functools.partial(_content, file, entry, options.encoding, feature.marks_pixels)
    return made


def _content(entry: Entry, first: Entry, encoding: str, is_mask: bool) -> Any:
    if is_mask and entry.format == first.format == "image":
        return mask_on(entry, first)
    whole: Any = formats.known()[str(entry.format)].whole
    content = whole.content(entry, encoding)
    return content.removeprefix("\ufeff").rstrip("\r\n") if entry.format == "text" else content
