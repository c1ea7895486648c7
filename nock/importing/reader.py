"""What the readers of all table formats have in common."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from nock.columns import arrow_types
from nock.errors import InvalidValueError, NockError
from nock.features.feature import Feature
from nock.features.types.containers import leaves
from nock.features.types.tensor import Tensor
from nock.importing import cells, matrix
from nock.importing.chunks import CHUNK_BYTES
from nock.importing.entries import Entry
from nock.importing.options import ImportOptions
from nock.importing.report import Report

MAPPED_FACTOR = 256  # A piece that is mapped costs nothing to fetch, and is quicker to gather from if it is large.
MOST_EXPANSION = 1000
FREE_EXPANSION = 16 << 30


@dataclasses.dataclass
class Findings:
    """What one file has shown about how all the files of a dataset must be read."""

    json: set[str] = dataclasses.field(default_factory=set)  # The columns that fit no table.
    notes: dict[str, str] = dataclasses.field(default_factory=dict)
    stated: dict[str, Feature] = dataclasses.field(default_factory=dict)  # What the files say that columns mean.
    bare: set[str] = dataclasses.field(default_factory=set)  # The files whose quotes are only text.
    seen: dict[Any, Any] = dataclasses.field(default_factory=dict)  # What each piece would otherwise fetch again.
    tails: dict[str, bytes] = dataclasses.field(default_factory=dict)  # The ends of files that listing has fetched.
    footers: dict[str, bytes] = dataclasses.field(default_factory=dict)  # The small ones of remote Parquet files.
    matrix: list[str] = dataclasses.field(default_factory=list)  # The columns that go in the matrix.
    has_far_times: bool = False  # Whether Spark's timestamps reach past what nanoseconds can hold.


class Extent(NamedTuple):
    """A piece of a file, as far as it is known without reading its rows."""

    span: Any  # JSON values. None is the whole file.
    rows: int | None
    bytes: int
    is_mapped: bool = False
    # Columns that have gaps here. `column/part` only may have, and of `column/?` nothing is known.
    gaps: Sequence[str] = ()


class Reader:
    """Reads one file as Arrow tables."""

    untyped = False  # Whether its cells are text, from which types are inferred.
    is_worth_caching = True
    needs_counting = True  # Whether only reading a file shows its rows and columns.
    spells_json = False  # Whether it gives a column that holds `Json` as JSON text.
    fixed_columns = True  # Whether every row of a file has the same columns.

    def __init__(self, entry: Entry, options: ImportOptions) -> None:
        self.entry, self.options, self.findings = entry, options, Findings()

    def by_split(self) -> list[Reader]:
        """A reader for each split, if the file holds several."""
        return [self]

    def start(self, report: Report) -> None:
        """Looks at how the file is laid out."""

    def stated_features(self) -> dict[str, Feature]:
        """What the file itself says that some of its columns mean."""
        return {}

    def extents(self, size: int) -> tuple[list[Extent], pa.Schema | None]:
        """The pieces, of about `size` bytes, in which the file is read in place, and its schema if it states one."""
        return [Extent(None, None, self.entry.size * (4 if is_packed(self.entry.name) else 1))], None

    def enter(self, span: Any, only: Sequence[str] | None) -> Any:
        """Stands in for `start` where one piece is to be read. Gives the span that `blocks` then takes."""
        self.entry.preload((0, 4 * CHUNK_BYTES))
        self.start(Report())
        return span

    def reconsider(self, report: Report) -> None:
        """Called when `spans` or `blocks` has raised `WrongGuess`."""

    def spans(self) -> Sequence[Any]:
        """Parts of the file that can be read apart. None is all of it."""
        return [None]

    def blocks(self, span: Any, known: pa.Schema, only: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Where a format has no types, columns are at least as wide as in `known`. Only `only` are needed."""
        raise NotImplementedError

    def tables(self, span: Any, known: pa.Schema, only: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The blocks, with a column for each folder called `name=value`, as Hive, Spark and pyarrow partition."""
        added = list(self._folder_values())
        added += [path_column(known.names).removeprefix("file_")] * self.options.with_path
        if self.options.matrix:
            added, only = [*added, matrix.name_of(self.options.matrix)], None
        own = pa.schema([field for field in known if field.name not in added]) if added else known
        with contextlib.closing(self.blocks(span, own, only)) as blocks:  # type: ignore[type-var]
            for table in blocks:
                table = self.folded(table, known) if self.options.matrix else table
                for name, value in self.partitions(known, table.column_names).items():
                    table = table.append_column(name, pa.repeat(value, len(table)))
                yield table

    def folded(self, table: pa.Table, known: pa.Schema) -> pa.Table:
        return matrix.folded(table, self)

    def partitions(self, known: pa.Schema, own: Sequence[str]) -> dict[str, pa.Scalar]:
        values = self._folder_values()
        found = {name: self._partition(name, value, known) for name, value in values.items() if name not in own}
        if self.options.with_path:
            found[path_column([*own, *found])] = pa.scalar(self.entry.source_path, cells.TEXT)
        return found

    def _folder_values(self) -> dict[str, str]:
        folders = (re.fullmatch(r"([^=]+)=(.*)", folder) for folder in self.entry.name.split("/")[:-1])
        return {unquote(match[1]): unquote(match[2]) for match in folders if match}

    def _partition(self, name: str, value: str, known: pa.Schema) -> pa.Scalar:
        if value == "__HIVE_DEFAULT_PARTITION__":
            return pa.scalar(None)
        text = pa.array([value], cells.TEXT)
        kind = known.field(name).type if name in known.names else pa.null()
        return (cells.infer(text, kind, False) if self.declared(name) is None else self._as_declared(name, text))[0]

    def _as_declared(self, name: str, column: pa.Array, decimal_mark: str | None = None) -> pa.Array:
        feature = self.declared(name)
        leaf: Any = getattr(feature, "feature", feature)
        numeric = isinstance(leaf, Tensor) and not leaf.from_files and isinstance(leaf.dtype, np.dtype)
        return cells.as_declared(column, leaf.dtype, decimal_mark) if numeric else column

    def place(self, row: int) -> str:
        """Where a user would find a row."""
        return f"row {row + 1}"

    def declared(self, name: str) -> Feature | None:
        return next(
            (feature for given, feature in self.options.features.items() if given.casefold() == name.casefold()), None
        )


class LineReader(Reader):
    """A plain file is cut at fixed offsets, each of which stands for the start of the next record."""

    def can_be_cut(self) -> bool:
        return self.options.encoding == "utf-8-sig" and not is_packed(self.entry.name)

    def extents(self, size: int) -> tuple[list[Extent], pa.Schema | None]:
        if self.entry.size < 2 * size or not self.can_be_cut():
            return super().extents(size)
        return [Extent(span, None, span[1] - span[0]) for span in even_spans(self.entry.size, size)], None

    def enter(self, span: Any, only: Sequence[str] | None) -> Any:
        if span is None:
            return super().enter(span, only)
        self.entry.preload((max(0, span[0] - 1), span[1] + (8 << 10)))
        self.start(Report())
        with self.entry.open() as file:
            return tuple(self.record_at(file, offset) if 0 < offset < self.entry.size else offset for offset in span)

    def record_at(self, file: IO[bytes], offset: int) -> int:
        place = file.seek(offset - 1)
        while (data := file.read(4096)) and b"\n" not in data:
            place += len(data)
        return place + data.find(b"\n") + 1


def path_column(taken: Iterable[str]) -> str:
    """The name of the column that `with_path` adds."""
    names = set(taken)
    return next(name for count in itertools.count() if (name := "file_" * count + "path") not in names)


def is_packed(name: str) -> bool:
    return name.lower().endswith((".gz", ".tgz", ".bz2", ".xz", ".zst"))


def even_spans(total: int, size: int, unit: int = 1) -> list[tuple[int, int]]:
    count = max(1, total // max(1, size))
    return list(itertools.pairwise([*(total * place // count // unit * unit for place in range(count)), total]))


def is_wanted(name: str, only: Sequence[str] | None) -> bool:
    return only is None or name.casefold() in map(str.casefold, only) or name.startswith("__index_level_")


class BinaryReader(Reader):
    needs_counting = False

    def enter(self, span: Any, only: Sequence[str] | None) -> Any:
        return span

    def expanded(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
        """In blocks that stay small once each repeated value is written out."""
        total = 0
        for batch in batches:
            for block, size in arrow_types.in_blocks(batch, 2 * CHUNK_BYTES):
                self.check_expansion(total := total + size)
                yield pa.Table.from_batches([block])  # `pa.table` would import pandas.

    def check_expansion(self, size: int) -> None:
        if size > FREE_EXPANSION + MOST_EXPANSION * self.entry.size:
            raise InvalidValueError(
                f"{self.entry} expands past the limit of {MOST_EXPANSION:,} times its size plus "
                f"{FREE_EXPANSION >> 30} GiB. Keep a value that repeats this often in a table of its own."
            )

    @contextlib.contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        try:
            with (
                self.entry.unpacked()
                if self.entry.is_local or is_packed(self.entry.name)
                else self.entry.open() as file
            ):
                yield file if file.seekable() else io.BytesIO(file.read())
        except (
            pa.ArrowException,
            OSError,
            ValueError,
            OverflowError,
            EOFError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            if isinstance(error, NockError):
                raise
            raise InvalidValueError(f"Cannot read {self.entry} as {self.entry.format}: {error}") from None


def empty_table(schema: pa.Schema) -> pa.Table:
    return pa.Table.from_batches([], schema)


def holds_json(feature: Feature | None) -> bool:
    return feature is not None and any(leaf.type_name == "Json" for _, leaf in leaves(feature))
