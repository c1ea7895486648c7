"""The same rows, saved in two formats side by side."""

from __future__ import annotations

import re
from typing import Any

from nock.errors import InvalidValueError
from nock.importing import tables
from nock.importing.entries import Entry
from nock.importing.options import ImportOptions
from nock.importing.report import Report
from nock.system.messages import some

_COMPARED_ROWS = 20
_BEST_FIRST = ("parquet", "arrow", "jsonl", "json")  # These keep more of the types.


def without_copies(entries: list[Entry], options: ImportOptions, report: Report) -> list[Entry]:
    groups: dict[tuple[Any, ...], list[Entry]] = {}
    for entry in entries:
        groups.setdefault((entry.split, entry.format, _parted(entry)[1]), []).append(entry)
    kept: list[list[Entry]] = []
    for group in sorted(groups.values(), key=lambda each: (*_BEST_FIRST, each[0].format).index(each[0].format)):
        for place, other in enumerate(kept):
            if other[0].split == group[0].split and _is_copy(group, other, options):
                # One may be a sample of the other.
                kept[place], left = sorted((other, group), key=lambda each: -_count(each, options))
                report.ignored += [entry.name for entry in left]
                report.notes[f"copy {left[0]}"] = (
                    f"{some(entry.name for entry in left)} is left out, since {kept[place][0].name} has the same rows."
                )
                break
        else:
            kept.append(group)
    wanted = {entry for group in kept for entry in group}
    return [entry for entry in entries if entry in wanted]


def _parted(entry: Entry) -> tuple[str, str]:
    """Its name without suffixes, and the suffix of its compression."""
    match = re.fullmatch(r"(?s)(.*?)(?:\.\w+)??(\.(?:gz|bz2|xz|zst))?", entry.name)
    assert match
    return match[1], match[2] or ""


def _is_copy(group: list[Entry], other: list[Entry], options: ImportOptions) -> bool:
    twins = {_parted(entry)[0] for entry in group} & {_parted(entry)[0] for entry in other}
    ours, theirs = (
        next((each for each in held if _parted(each)[0] == min(twins, default="")), held[0]) for held in (group, other)
    )
    heads = _head(ours, options), _head(theirs, options)
    is_same = all(heads) and all(a == b for a, b in zip(*heads, strict=False))
    if twins and not (is_same and len(twins) in (len(group), len(other))):
        raise InvalidValueError(
            f"{ours} and {theirs.name} may hold the same rows.",
            advice="Name those to read, with a glob or {}.",
            options=[("data_files", ...)],
        )
    return is_same


def _head(entry: Entry, options: ImportOptions) -> list[dict[str, str]]:
    """The first rows, spelt so that the types of a format make no difference."""
    first = tables.first_block(entry, options)
    return [
        {
            name.casefold(): str(value).casefold().removesuffix(".0")
            for name, value in row.items()
            if value not in (None, "")
        }
        for row in ([] if first is None else first.slice(0, _COMPARED_ROWS).to_pylist())
    ]


def _count(group: list[Entry], options: ImportOptions) -> int:
    return sum(tables.over_blocks(entry, options, lambda blocks: sum(map(len, blocks))) for entry in group)
