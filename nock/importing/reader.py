"""What the readers of all table formats have in common."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from nock.columns import arrow_types
from nock.errors import InvalidValueError, NockError
from nock.features.feature import Feature
from nock.features.types.containers import leaves
from nock.features.types.tensor import Tensor
from nock.importing import cells
from nock.importing.chunks import CHUNK_BYTES
from nock.importing.entries import Entry
from nock.importing.options import ImportOptions
from nock.importing.report import Report

MOST_EXPANSION = 1000
FREE_EXPANSION = 16 << 30


@dataclasses.dataclass
class Findings:
    """What one file has shown about how all the files of a dataset must be read."""

    json: set[str] = dataclasses.field(default_factory=set)  # The columns that fit no table.
    notes: dict[str, str] = dataclasses.field(default_factory=dict)
    has_far_times: bool = False  # Whether Spark's timestamps reach past what nanoseconds can hold.


class Reader:
    """Reads one file as Arrow tables."""

    untyped = False  # Whether its cells are text, from which types are inferred.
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

    def reconsider(self, report: Report) -> None:
        """Called when `spans` or `blocks` has raised `WrongGuess`."""

    def spans(self) -> Sequence[Any]:
        """Parts of the file that can be read apart. None is all of it."""
        return [None]

    def blocks(self, span: Any, known: pa.Schema, only: str | None = None) -> Iterator[pa.Table]:
        """Where a format has no types, columns are at least as wide as in `known`. Only `only` is needed."""
        raise NotImplementedError

    def tables(self, span: Any, known: pa.Schema, only: str | None = None) -> Iterator[pa.Table]:
        """The blocks, with a column for each folder called `name=value`, as Hive, Spark and pyarrow partition."""
        folders = (re.fullmatch(r"([^=]+)=(.*)", folder) for folder in self.entry.name.split("/")[:-1])
        partitions = {unquote(match[1]): unquote(match[2]) for match in folders if match}
        with contextlib.closing(self.blocks(span, known, only)) as blocks:  # type: ignore[type-var]
            for table in blocks:
                for name in (name for name in partitions if name not in table.column_names):
                    table = table.append_column(
                        name, pa.repeat(self._partition(name, partitions[name], known), len(table))
                    )
                yield table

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


class BinaryReader(Reader):
    def expanded(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
        """In blocks that stay small once each repeated value is written out."""
        total = 0
        for batch in batches:
            for block, size in arrow_types.in_blocks(batch, 2 * CHUNK_BYTES):
                self.check_expansion(total := total + size)
                yield pa.table(block)

    def check_expansion(self, size: int) -> None:
        if size > FREE_EXPANSION + MOST_EXPANSION * self.entry.size:
            raise InvalidValueError(
                f"{self.entry} expands past the limit of {MOST_EXPANSION:,} times its size plus "
                f"{FREE_EXPANSION >> 30} GiB. Keep a value that repeats this often in a table of its own."
            )

    @contextlib.contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        try:
            with self.entry.unpacked() as file:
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
