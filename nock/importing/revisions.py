"""Whether an import that an older nock stored is as it would be today. One that may not be is made again."""

from __future__ import annotations

import json
from typing import Any

from nock.errors import NockError
from nock.features import serial
from nock.importing.entries import Entry
from nock.importing.folders import FolderPlan
from nock.importing.tables import TablePlan
from nock.store.manifest import Manifest

_MOST_CHECKED = 2000  # Past so many files, importing once costs less than checking at each load.


def is_sound(stored: Manifest, plan: TablePlan | FolderPlan, builder: Any) -> bool:
    """It must have the same files, splits and features, and only files of kinds that were always read rightly."""
    info = plan.info(builder)
    before, now = stored["metadata"]["import"], info.metadata["import"]
    if isinstance(plan, FolderPlan):
        entries = [entry for _, entry, _ in plan.items]
        is_plain = "joined" not in plan.report.notes and _are_plain_files(entries)
    else:
        entries = [reader.entry for reader in plan.readers]
        has_files = any(getattr(feature, "feature", feature).from_files for feature in info.features.values())
        is_plain = not has_files and len(entries) <= _MOST_CHECKED and all(map(_is_plain_table, plan.readers))
    return (
        is_plain
        and json.dumps(serial.to_json(info.features, vocabularies=True)) == json.dumps(stored["features"])
        and {entry.split for entry in entries} == stored["splits"].keys()
        and set(now["ignored"]) == set(before["ignored"])
        and not any(entry.name.endswith((".xz", ".bz2")) for entry in entries)
    )


def _is_plain_table(reader: Any) -> bool:
    if reader.entry.format in ("csv", "tsv"):
        form = reader.dialect
        return form.delimiter != "\t" and not form.spaced and len(form.names) > 1
    if reader.entry.format in ("parquet", "arrow"):
        import pyarrow as pa

        kinds = str(next(reader.blocks(None, pa.schema([]))).schema.types)
        return not any(word in kinds for word in ("[ns", "view", "xtension", "decimal"))
    return bool(reader.entry.format != "json" or reader.entry.read().lstrip()[:1] == b"[")


def _are_plain_files(entries: list[Entry]) -> bool:
    from nock.transforms import pictures

    others = [entry for entry in entries if not entry.name.lower().endswith((".jpg", ".jpeg", ".txt", ".wav"))]
    try:
        for entry in others if len(others) <= _MOST_CHECKED else ():
            with entry.open() as file:
                if entry.format != "image" or not pictures.is_plain(file):
                    return False
        sounds = [entry for entry in entries if entry.format == "audio"]
        for entry in sounds if len(sounds) <= _MOST_CHECKED else ():
            with entry.open() as file:
                if file.read(36)[34:] != b"\x10\0":
                    return False
    except NockError:
        return False
    return max(len(others), len(sounds)) <= _MOST_CHECKED
