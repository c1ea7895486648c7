"""Folders whose rows are spread over several files. Each module has `arrange`, which gives None for other folders."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from nock.importing.entries import Entry, Item
from nock.importing.options import ImportOptions
from nock.importing.report import Report

FORMATS = ("coco", "yolo", "paired")


@dataclasses.dataclass
class Context:
    entries: list[Entry]
    options: ImportOptions
    report: Report
    list_folder: Callable[[str], list[Entry]]  # For a file that names data beside it.


@dataclasses.dataclass
class Arranged:
    """A value among the columns may be a function, which is called when its row is generated."""

    kind: str
    items: list[Item]
    columns: dict[str, Any]
    papers: list[Entry]  # The other files that the rows come from.
