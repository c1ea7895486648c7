"""Tables as a dataset: one schema over all the files, and parts that turn their blocks into columns."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import itertools
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from nock import features
from nock.columns import arrow, arrow_types
from nock.core.generation import Columns, ExplainingPart, Part
from nock.errors import InvalidValueError, NockError, brief, located, unknown
from nock.features.feature import Feature, FeatureError
from nock.features.types.labeled_image import shrink_masks
from nock.importing import cells, formats, schemas
from nock.importing.chunks import PART_BYTES
from nock.importing.entries import Entry
from nock.importing.formats.images import mask_feature
from nock.importing.options import ImportOptions, WrongGuess
from nock.importing.reader import Findings, Reader, holds_json
from nock.importing.report import Report, class_names
from nock.store.info import Builder, DatasetInfo
from nock.system.messages import counted, some

GUESSED_FROM_FILES = 20
_T = TypeVar("_T")


@dataclasses.dataclass
class Shape:
    """What is known of the columns so far."""

    fields: dict[str, pa.Field] = dataclasses.field(default_factory=dict)
    declared: dict[str, Any] = dataclasses.field(default_factory=dict)
    label: str | None = None
    stated: dict[str, Feature] = dataclasses.field(default_factory=dict)  # By the files themselves.
    types: dict[str, pa.DataType] = dataclasses.field(default_factory=dict)  # As files declare them, even empty ones.
    noted: frozenset[str] | None = frozenset()  # The notes that have been given, unless later ones need not be.
    started: bool = False
    no_class: frozenset[str] = frozenset()  # What the label column holds in place of a class.

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(self.fields.values())

    def name_of(self, given: str) -> str:
        """Files may spell a column's name in different cases."""
        if given in self.fields:
            return given
        return next((name for name in self.fields if name.casefold() == given.casefold()), given)

    def field(self, name: str) -> pa.Field:
        return schemas.filled(self.fields[name], self.types.get(name))

    def narrowed(self, only: list[str] | None) -> Shape:
        return self if only is None else dataclasses.replace(self, fields={name: self.fields[name] for name in only})

    def absorb(self, reader: Reader, table: pa.Table, only: list[str] | None = None) -> dict[str, pa.Array]:
        """Widens the fields to hold a block, and gives its columns."""
        if len(set(table.column_names)) < table.num_columns:
            raise InvalidValueError(f"{reader.entry} has two columns of the same name: {some(table.column_names)}.")
        own, arrays = set(table.column_names), {}
        for given, field, column in arrow_types.columns_of(table):
            name = given if self.name_of(given) in own else self.name_of(given)
            if only is not None and name not in only:
                continue
            try:
                arrays[name] = array = arrow_types.plain(column, field)
                if not reader.untyped and self.types.get(name, pa.null()) == pa.null():
                    self.types[name] = array.type
                seen = schemas.observed(name, array)
                if reader.untyped and array.type == pa.null():
                    seen = seen.with_metadata({"blank": ""})
                self.fields[name] = _widened(
                    self.fields.get(name, pa.field(name, pa.null()).with_nullable(self.started)), seen, reader
                )
            except (InvalidValueError, pa.ArrowException, ArithmeticError) as error:
                raise InvalidValueError(f"{reader.entry}, field {name!r}: {error}.") from None
        for name in self.fields.keys() - arrays.keys() if len(table) else ():
            self.fields[name] = self.fields[name].with_nullable(True).remove_metadata()
        self.started |= len(table) > 0
        return arrays


def _widened(known: pa.Field, seen: pa.Field, reader: Reader) -> pa.Field:
    """An empty CSV cell is a gap among numbers, and empty text among text. Metadata marks gaps of only that kind."""
    field = schemas.widened(known, seen)
    if not reader.untyped or (known.nullable and not known.metadata):
        return field
    if field.type == cells.TEXT:
        return field.with_nullable(False)
    return field.with_metadata({"blank": ""}) if field.nullable else field


class TablePlan:
    def __init__(
        self,
        entries: list[Entry],
        options: ImportOptions,
        report: Report,
        restore: Callable[[Shape, Findings], None] | None = None,
    ) -> None:
        """`restore` fills in what is known from files that were read before."""
        self.options, self.report, self.shape = options, report, Shape()
        self.readers = [reader for entry in entries for reader in reader_of(entry, options).by_split()]
        self._surveyed: Any = None
        self.findings = Findings(stated=self.shape.stated)
        if restore:
            restore(self.shape, self.findings)
        for reader in self.readers:
            reader.findings = self.findings
            reader.start(report)
            self._adopt_stated(reader, reader.stated_features())
        for reader in self.readers[:: -(-len(self.readers) // GUESSED_FROM_FILES)]:
            self._scan(reader, 2)
        if not self.shape.fields:
            raise InvalidValueError(f"{self.readers[0].entry} is empty.")
        self._name_columns()

    def _adopt_stated(self, reader: Reader, stated: dict[str, Feature]) -> None:
        for name, feature in stated.items():
            if reader.declared(name) is not None:
                continue
            if feature == features.LabeledImage():
                known = self.shape.stated.get(name)
                feature = known if isinstance(known, features.Image) else _as_first_shows(reader, name, feature)
            if self.shape.stated.setdefault(name, feature) != feature:
                raise InvalidValueError(
                    f"{reader.entry} declares {name!r} as {feature}, and the files before it as "
                    f"{self.shape.stated[name]}. Load them apart."
                )

    def _scan(self, reader: Reader, most: int | None) -> None:
        try:
            with contextlib.closing(reader.tables(None, self.shape.schema)) as blocks:  # type: ignore[type-var]
                for table in itertools.islice(blocks, most):
                    before = dict(self.shape.fields)
                    self._note(reader, before, self.shape.absorb(reader, table))
        except WrongGuess:
            reader.reconsider(self.report)
            for name in self.findings.json & self.shape.fields.keys():
                self.shape.fields[name] = pa.field(name, cells.TEXT)
            self._scan(reader, most)
        self.report.notes |= self.findings.notes
        self.shape.noted = frozenset(self.findings.notes)

    def _note(self, reader: Reader, before: dict[str, pa.Field], arrays: dict[str, pa.Array]) -> None:
        notes = self.report.notes
        for name, array in arrays.items():
            fresh = array.type == cells.TEXT and (name not in before or before[name].type != cells.TEXT)
            was = before[name].type if name in before else pa.null()
            if (
                self.shape.fields[name].type == cells.TEXT
                and {was, array.type} - {cells.TEXT, pa.null()}
                and len(array)
            ):
                is_typed = not reader.untyped and not reader.spells_json and array.null_count < len(array)
                if is_typed and was != pa.null():
                    notes[f"text {name}"] = f"{name!r} is kept as text, since the files give it different types."
            if fresh and reader.untyped and reader.declared(name) is None and (cell := cells.why_text(array)):
                notes[f"text {name}"] = (
                    f"{name!r} is kept as text, since {reader.entry.name} has {brief(cell)} in it. "
                    "To read numbers, declare it in features."
                )
        if absent := sorted(before.keys() ^ arrays.keys()) if before and reader.fixed_columns else ():
            notes[f"columns {reader.entry}"] = (
                f"{reader.entry.name} and the files before it do not share {some(absent)}. Where absent, they are None."
            )

    def survey(self) -> None:
        """Reads everything. A second survey settles columns that the first widened after it had passed some rows."""
        for reader in self.readers:
            self._scan(reader, None)
        if self._surveyed == (state := (self.shape.schema, len(self.report.notes))):
            raise InvalidValueError(f"{self.readers[0].entry} changed while it was being read.")
        self._surveyed = state
        self._name_columns()

    def _name_columns(self) -> None:
        shape = self.shape
        for given in (*self.options.features, *filter(None, [self.options.label])):
            if shape.name_of(given) not in shape.fields:
                if self._surveyed is None:
                    return self.survey()
                raise unknown("column", given, shape.fields)
        for name, names in self.report.options.get("classes", {}).items():
            if name in shape.fields:
                shape.stated.setdefault(name, features.ClassLabel(names=names))
        shape.declared = {name: features.Json() for name in self.findings.json}
        shape.declared |= {shape.name_of(given): feature for given, feature in self.options.features.items()}
        shape.label = shape.name_of(self.options.label) if self.options.label else None
        meant = shape.declared.get(shape.label or "") or shape.stated.get(shape.label or "")
        if shape.label and getattr(meant, "num_classes", None) is None:
            self._count_classes(shape.label)

    def _count_classes(self, label: str) -> None:
        known, counts = self.shape.field(label), {str(reader.entry.split): Counter[str]() for reader in self.readers}
        if pa.types.is_nested(known.type):
            raise InvalidValueError(f"The label {label!r} holds {known.type}, and a class is a single value.")
        try:
            for reader in self.readers:
                for table in reader.tables(None, self.shape.schema, [label]):
                    for name in (name for name in table.column_names if self.shape.name_of(name) == label):
                        array = arrow_types.plain(table[name], table.field(name))
                        if (
                            not self.shape.declared.get(label)
                            and schemas.widened(known, schemas.observed(label, array)).type != known.type
                        ):
                            raise WrongGuess
                        for each in pc.value_counts(_as_names(schemas.conformed(array, known.type))).to_pylist():
                            counts[str(reader.entry.split)][each["values"] or ""] += each["counts"]
        except WrongGuess:
            return self.survey()
        self.shape.no_class = no_class = _no_class(list(counts.values()))
        self.report.set_classes(names := class_names(set().union(*counts.values()) - no_class))
        if "-1" in names and "0" in names:
            self.report.notes["negative"] = (
                f"-1 in {label!r} is taken for a class. If it marks rows with none, declare a ClassLabel in features."
            )
        if marks := [name for name in names if name in cells.MISSING]:
            self.report.notes["marks"] = f"{some(marks)} in {label!r} is kept as a class. An empty cell is none."
        self.report.counts = {
            split: {name: held[name] for name in names if held[name]} for split, held in counts.items()
        }
        if unlabelled := sum(held[name] for held in counts.values() for name in no_class):
            spelt = some(map(repr, sorted(no_class)))
            spelt += ". To make -1 a class, declare a ClassLabel with its names in features" * ("-1" in no_class)
            self.report.notes["unlabelled"] = f"The label is -1 for {counted(unlabelled, 'row')} with none: {spelt}."
        self.shape.declared[label] = features.ClassLabel(names=names)

    def features(self) -> dict[str, Any]:
        made = {}
        for name in self.shape.fields:
            field = self.shape.field(name)
            blank = field.metadata and field.type == pa.null()
            made[name] = self.shape.declared.get(name) or schemas.feature_of(
                field.with_nullable(False) if blank else field, self.shape.stated.get(name)
            )
        return made

    def info(self, builder: Builder) -> DatasetInfo:
        columns, label = copy.deepcopy(self.features()), self.shape.label
        shrink_masks(features.FeaturesDict(columns))
        inputs = {name: name for name in columns if name != label}
        keys = (inputs if len(inputs) > 1 else next(iter(inputs)), label) if label and inputs else None
        if gaps := [name for name, feature in columns.items() if isinstance(feature, features.Optional)]:
            self.report.notes["gaps"] = f"Missing values are None in {some(gaps)}."
        description = f"Imported from {some((reader.entry.name for reader in self.readers), 3)}."
        return DatasetInfo(
            builder=builder,
            description=description,
            features=columns,
            supervised_keys=keys,
            disable_shuffling=True,
            metadata={
                "import": self.report.facts(),
                **({"matrix": self.findings.matrix} if self.findings.matrix else {}),
            },
        )

    def parts(self) -> dict[str, list[Part]]:
        groups: dict[str, list[list[tuple[Reader, Any]]]] = {}
        size = 0
        for reader in self.readers:
            listed, spans = groups.setdefault(str(reader.entry.split), []), reader.spans()
            for span in spans:
                if not listed or size + reader.entry.size > PART_BYTES // 4:
                    listed.append([])
                    size = 0
                listed[-1].append((reader, span))
                size += reader.entry.size
        columns = self.features()
        return {
            split: [ExplainingPart(generate, work=work, shape=self.shape, columns=columns) for work in listed]
            for split, listed in groups.items()
        }

    def summary(self, info: DatasetInfo) -> str:
        return self.report.summary(info)


def _as_first_shows(reader: Reader, name: str, mask: Feature) -> Feature:
    """A column may have been taken for masks by its name alone."""
    with contextlib.closing(reader.blocks(None, pa.schema([]), [name])) as blocks:  # type: ignore[type-var]
        present = next((block[name].drop_null() for block in blocks if block[name].null_count < len(block)), None)
    with contextlib.suppress(InvalidValueError):  # The import names a damaged picture, with its row.
        if present and (first := present[0].as_py()["bytes"]):
            return mask_feature(first)
    return mask


def reader_of(entry: Entry, options: ImportOptions) -> Reader:
    rows = formats.known()[str(entry.format)].rows
    assert rows
    return rows(entry, options)


def over_blocks(entry: Entry, options: ImportOptions, use: Callable[[Iterator[pa.Table]], _T]) -> _T:
    """What `use` makes of one file's blocks. It starts again if the reader has to."""
    reader = reader_of(entry, options)
    reader.start(Report())
    while True:
        try:
            with contextlib.closing(reader.blocks(None, pa.schema([]))) as blocks:  # type: ignore[type-var]
                return use(blocks)
        except WrongGuess:
            reader.reconsider(Report())


def first_block(entry: Entry, options: ImportOptions) -> pa.Table | None:
    return over_blocks(entry, options, lambda blocks: next(filter(len, blocks), None))


def _no_class(splits: list[Counter[str]]) -> frozenset[str]:
    """Blanks, `NA` among numbers, and a -1 that fills whole splits or is rare beside ids that start at 0."""
    names = set[str]().union(*splits)
    gaps = {name for name in names if not name.strip()}
    others = names - gaps - set(cells.MISSING)
    if others and all(re.fullmatch(r"-?\d+(\.\d+)?", name) for name in others):
        gaps = names - others
    if "-1" in names and len(others) > 1 and all(held.keys() <= gaps | {"-1"} for held in splits if "-1" in held):
        gaps.add("-1")
    ids, total = others - {"-1"}, sum(splits, Counter[str]())
    are_ids = "0" in ids and len(ids) > 1 and all(map(str.isdecimal, ids))
    if "-1" in names and are_ids and 4 * total["-1"] <= sum(total[name] for name in ids):
        gaps.add("-1")
    return frozenset(gaps)


def _as_names(array: pa.Array) -> pa.Array:
    return (pc.if_else(pc.is_nan(array), None, array) if pa.types.is_floating(array.type) else array).cast(cells.TEXT)


def generate(
    work: list[tuple[Reader, Any]], shape: Shape, columns: dict[str, Any], only: list[str] | None = None
) -> Generator[Columns, None, None]:
    known, shape = shape.schema, shape.narrowed(only)
    for reader, span in work:
        done = 0
        for table in reader.tables(span, known, only):
            seen = dataclasses.replace(shape, fields=dict(shape.fields), types={})
            arrays = seen.absorb(reader, table, only)
            for name, field in seen.fields.items():
                if name not in shape.declared and not (name in shape.fields and field.equals(shape.fields[name])):
                    raise WrongGuess(
                        f"its column {name!r} holds {_in_words(field)}, and {_in_words(shape.fields.get(name))} was "
                        "expected"
                    )
            if shape.noted is not None and reader.findings.notes.keys() - shape.noted:
                raise WrongGuess
            if len(table):
                try:
                    made = {
                        name: _column(name, arrays.get(name, pa.nulls(len(table))), shape, feature, reader)
                        for name, feature in columns.items()
                    }
                    yield Columns(made)
                except pa.ArrowException as error:
                    raise InvalidValueError(
                        f"{reader.entry} has a value that the other files' type cannot hold: {error}."
                    ) from None
                except NockError as error:
                    row = getattr(error, "row", None)
                    is_known = row is not None and (span is None or span[0] == 0)
                    place = f", {reader.place(done + (row or 0))}" if is_known else ""
                    raise located(error, f"{reader.entry}{place}", InvalidValueError) from None
            done += len(table)


def _in_words(field: pa.Field | None) -> str:
    return "no such column" if field is None else str(field.type).replace("large_", "") + " with gaps" * field.nullable


def _column(name: str, array: pa.Array, shape: Shape, feature: Feature, reader: Reader) -> Any:
    leaf, field = getattr(feature, "feature", feature), shape.field(name)
    is_spelt = field.type == cells.TEXT  # As JSON is, and the classes of a CSV file may be.
    if name in shape.stated and name not in shape.declared and not is_spelt:
        return schemas.as_stated(schemas.conformed(array, field.type), feature, os.path.dirname(reader.entry.path))
    if name not in shape.declared and name not in shape.stated:
        blank = array.type == field.type == pa.null() and field.metadata
        return array.cast(cells.TEXT).fill_null("") if blank else schemas.conformed(array, field.type)
    if holds_json(feature):
        return _json_column(name, array, feature, reader)
    if pa.types.is_nested(array.type):
        return array.field("bytes") if leaf.from_files and pa.types.is_struct(array.type) else array
    if isinstance(feature, features.ClassLabel):
        texts = _as_names(
            array if reader.declared(name) is not None else schemas.conformed(array, field.type)
        ).dictionary_encode()
        stated = reader.stated_features().get(name) if name in shape.declared else None
        if isinstance(stated, features.ClassLabel) and set(stated.names) <= set(feature.names):
            meanings = {str(number): meant for number, meant in enumerate(stated.names)}
            texts = pa.array([meanings.get(text, text) for text in texts.to_pylist()], cells.TEXT).dictionary_encode()
        known = set(feature.names)
        # A number that is no class's name is taken as an id.
        labels = [
            text if text in known or not text.lstrip("-").isdecimal() else int(text)
            for text in texts.dictionary.to_pylist()
        ]
        gaps = {"", *(shape.no_class if name == shape.label else ())}
        return [-1 if place is None or labels[place] in gaps else labels[place] for place in texts.indices.to_pylist()]
    if leaf.from_files and array.type == cells.TEXT:
        return [
            (path and os.path.join(os.path.dirname(reader.entry.path), path.replace("\\", "/"))) or None
            for path in array.to_pylist()
        ]
    return array.cast(cells.TEXT) if isinstance(leaf, features.Text) else array


def _json_column(name: str, array: pa.Array, feature: Feature, reader: Reader) -> Any:
    """Text in such a column is JSON text."""
    if reader.spells_json and isinstance(feature, features.Json):
        return arrow.from_array(array.cast(cells.TEXT).fill_null("null"))
    values = array.to_pylist()
    for row, text in enumerate(values if array.type == cells.TEXT else ()):
        try:
            values[row] = json.loads(text or "null")
        except (ValueError, RecursionError):
            raise FeatureError.of(FeatureError(f"{brief(text)} is not JSON."), name, row) from None
    return values
