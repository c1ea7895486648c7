"""Reading pieces to learn their rows and columns. It may run on any worker."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import itertools
from typing import Any, NamedTuple

import pyarrow as pa

from nock.errors import InvalidValueError
from nock.importing import cells, schemas
from nock.importing.options import WrongGuess
from nock.importing.reader import Findings, Reader
from nock.importing.report import Report
from nock.importing.tables import Shape


class Survey(NamedTuple):
    rows: list[int]
    shape: Shape
    findings: Findings


def at_work(reader: Reader, findings: Findings) -> Reader:
    """A reader of its own for one piece, which threads can then read side by side."""
    own = copy.copy(reader)
    own.entry, own.findings = reader.entry.for_work(), findings
    return own


def apart(findings: Findings) -> Findings:
    return dataclasses.replace(
        findings, json=set(findings.json), notes={}, stated=dict(findings.stated), bare=set(findings.bare)
    )


def survey(
    reader: Reader, spans: list[Any], known: Shape, only: list[str] | None = None, most: int | None = None
) -> Survey:
    """Reads up to `most` blocks of each piece."""
    findings = apart(reader.findings)
    while True:
        shape, rows = dataclasses.replace(known.narrowed(only), types=dict(known.types)), []
        shape.fields = {
            name: pa.field(name, cells.TEXT) if name in findings.json else field for name, field in shape.fields.items()
        }
        try:
            for span in spans:
                own = at_work(reader, findings)
                with contextlib.closing(own.tables(own.enter(span, only), shape.schema, only)) as tables:  # type: ignore[type-var]
                    rows.append(0)
                    for table in itertools.islice(tables, most):
                        shape.absorb(own, table, only)
                        rows[-1] += len(table)
            reader.entry.check()
            return Survey(rows, shape, dataclasses.replace(findings, seen={}))
        except WrongGuess:
            own.reconsider(Report())


def merge(shape: Shape, findings: Findings, reader: Reader, found: Survey, only: list[str] | None = None) -> None:
    """Widens what is known by what a survey found, as if its rows had been read in turn."""
    findings.json |= found.findings.json
    findings.bare |= found.findings.bare
    findings.notes |= found.findings.notes
    findings.has_far_times |= found.findings.has_far_times
    findings.stated |= found.findings.stated | findings.stated
    shape.types = found.shape.types | {name: kind for name, kind in shape.types.items() if kind != pa.null()}
    has_rows = any(found.rows)
    for name in only or shape.fields | found.shape.fields:
        both = [
            shape.fields.get(name, pa.field(name, pa.null()).with_nullable(shape.started)),
            found.shape.fields.get(name, pa.field(name, pa.null()).with_nullable(has_rows)),
        ]
        try:
            field = pa.field(name, cells.TEXT) if name in findings.json else schemas.widened(*both)
        except InvalidValueError as error:
            raise InvalidValueError(f"{reader.entry}, field {name!r}: {error}.") from None
        if reader.untyped and field.nullable and all(each.metadata or not each.nullable for each in both):
            field = field.with_nullable(False) if field.type == cells.TEXT else field.with_metadata({"blank": ""})
        shape.fields[name] = field
    shape.started |= has_rows
