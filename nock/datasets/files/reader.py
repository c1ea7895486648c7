"""What the readers of all table formats have in common."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from nock.datasets.files.builder import Options
from nock.datasets.files.entries import Entry
from nock.datasets.files.report import Report


class Reader:
    """Reads one file as Arrow tables."""

    def __init__(self, entry: Entry, options: Options) -> None:
        self.entry, self.options = entry, options

    def start(self, report: Report) -> None:
        """Looks at how the file is laid out."""

    def reconsider(self, report: Report) -> None:
        """Called when `spans` or `blocks` has raised `Guessed`."""

    def spans(self) -> Sequence[Any]:
        """Parts of the file that can be read apart. None is all of it."""
        return [None]

    def blocks(self, span: Any, known: pa.Schema, only: str | None = None) -> Iterator[pa.Table]:
        """Where a format has no types, columns are at least as wide as in `known`. Only `only` is needed."""
        raise NotImplementedError

    def place(self, row: int) -> str:
        """Where a user would find a row."""
        return f"row {row + 1}"

    def declared(self, name: str) -> Any:
        return next(
            (feature for given, feature in self.options.features.items() if given.casefold() == name.casefold()), None
        )
