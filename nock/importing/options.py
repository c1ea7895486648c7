"""What a user may say about their files."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

ARCHIVE = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tar\.\w+)$", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class ImportOptions:
    label: str | None = None
    features: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    column_names: Sequence[str] | None = None
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    quoting: bool | None = None
    encoding: str = "utf-8-sig"
    format: str | None = None
    skip_unreadable: bool = False
    config: str | None = None
    with_path: bool = False
    matrix: bool | str = False
    dtype: str | None = None  # Of the ids in a token file.
    length: int | None = None  # Of the rows that a token file is cut into.


class WrongGuess(Exception):
    """What was inferred from the start of the data does not hold for all of it."""
