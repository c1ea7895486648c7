"""What the readers of all table formats have in common."""

from __future__ import annotations

import contextlib
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from nock.errors import InvalidValueError, NockError
from nock.features.feature import Feature
from nock.features.types.tensor import Tensor
from nock.importing import cells
from nock.importing.entries import Entry
from nock.importing.options import ImportOptions
from nock.importing.report import Report


class Reader:
    """Reads one file as Arrow tables."""

    untyped = False  # Whether its cells are text, from which types are inferred.
    fixed_columns = True  # Whether every row of a file has the same columns.

    def __init__(self, entry: Entry, options: ImportOptions) -> None:
        self.entry, self.options = entry, options

    def by_split(self) -> list[Reader]:
        """A reader for each split, if the file holds several."""
        return [self]

    def start(self, report: Report) -> None:
        """Looks at how the file is laid out."""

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
    @contextlib.contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        try:
            with self.entry.unpacked() as file:
                yield file if file.seekable() else io.BytesIO(file.read())
        except (pa.ArrowException, OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            if isinstance(error, NockError):
                raise
            raise InvalidValueError(f"Cannot read {self.entry} as {self.entry.format}: {error}") from None
