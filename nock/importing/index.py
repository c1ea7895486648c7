"""What is kept of a streamed source: where its pieces are, how many rows each has, and its columns."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import functools
import json
import zlib
from typing import Any

import pyarrow as pa

from nock.errors import StorageError, UnsupportedError
from nock.features import serial
from nock.importing.entries import Entry
from nock.importing.reader import Extent, Findings
from nock.importing.tables import Shape
from nock.store.files import COUNTS, INDEX
from nock.system.folders import Folder

FORMAT_VERSION = 1


@dataclasses.dataclass
class Index:
    identity: str = ""
    piece_bytes: int = 0
    # By `key_of`: each file's extents, and its schema's number.
    files: dict[str, Any] = dataclasses.field(default_factory=dict)
    schemas: list[str] = dataclasses.field(default_factory=list)
    columns: dict[str, Any] | None = None
    history: dict[str, list[str]] = dataclasses.field(default_factory=dict)  # The keys that earlier identities had.
    is_counted: bool = False

    def extents(self, entry: Entry) -> list[Extent]:
        return [Extent(*each) for each in self.files[key_of(entry)][0]]

    def note(self, entry: Entry, extents: list[Extent], schema: pa.Schema | None) -> None:
        if schema is not None and (text := _spelt(schema)) not in self.schemas:
            self.schemas.append(text)
        self.files[key_of(entry)] = [extents, None if schema is None else self.schemas.index(text)]

    def keep(self, shape: Shape, findings: Findings, notes: dict[str, str]) -> None:
        classes = shape.declared.get(shape.label or "")
        self.columns = {
            "fields": _spelt(shape.schema),
            "types": _spelt(pa.schema(shape.types.items())),
            "stated": serial.to_json(shape.stated),
            "json": sorted(findings.json),
            "footers": {name: base64.b64encode(footer).decode() for name, footer in dict(findings.footers).items()},
            "matrix": findings.matrix,
            "bare": sorted(findings.bare),
            "has_far_times": findings.has_far_times,
            "classes": getattr(classes, "names", None),
            "no_class": sorted(shape.no_class),
            "notes": notes,
        }

    def restore(self, shape: Shape, findings: Findings) -> None:
        assert self.columns
        shape.fields, shape.started = {field.name: field for field in schema_of(self.columns["fields"])}, True
        shape.types = {field.name: field.type for field in schema_of(self.columns["types"])}
        shape.stated.update({name: serial.from_json(each) for name, each in self.columns["stated"].items()})
        findings.json, findings.bare = set(self.columns["json"]), set(self.columns["bare"])
        findings.footers.update({name: base64.b64decode(text) for name, text in self.columns["footers"].items()})
        findings.matrix[:] = self.columns.get("matrix", ())
        findings.has_far_times = self.columns["has_far_times"]


@functools.lru_cache(1 << 16)
def key_of(entry: Entry) -> str:
    """Its name, size and mark. Where it lies does not count, so a source may move."""
    return json.dumps(
        [entry.name, entry.split, entry.size, entry.mark, *([entry.companion.mark] if entry.companion else [])]
    )


def _spelt(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


def schema_of(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))


def exists(folder: Folder) -> bool:
    return bool(folder.sizes().keys() & {INDEX, COUNTS})


def read(folder: Folder, identity: str) -> Index:
    """Counting writes a file of its own, so that a job that starts meanwhile cannot undo it."""
    counted = _read(folder, COUNTS)
    if counted and counted.identity == identity:
        return counted
    latest = _read(folder, INDEX) or Index()
    return counted if counted and latest.identity in ("", counted.identity) else latest


def _read(folder: Folder, name: str) -> Index | None:
    """One that is damaged is made again."""
    try:
        stored = json.loads(zlib.decompress(folder.read(name) or b"", 31))
        version = stored.pop("format_version")
    except (zlib.error, ValueError, KeyError, StorageError):
        return None
    if version > FORMAT_VERSION:
        raise UnsupportedError(
            f"{folder.path(name)} has format version {version}, which is newer than this nock. Upgrade it."
        )
    return Index(**stored)


def write(folder: Folder, index: Index) -> None:
    """A folder that cannot be written costs a later run some time, unless it is counting that must be kept."""
    packer = zlib.compressobj(1, wbits=31)
    content = packer.compress(json.dumps({"format_version": FORMAT_VERSION, **vars(index)}).encode()) + packer.flush()
    with contextlib.nullcontext() if index.is_counted else contextlib.suppress(StorageError):
        folder.write(COUNTS if index.is_counted else INDEX, [content])
