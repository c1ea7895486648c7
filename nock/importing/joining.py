"""Tables that stand beside images, recordings or documents, and say more about each."""

from __future__ import annotations

import dataclasses
import posixpath
import unicodedata
from collections import Counter
from typing import Any

from nock import features
from nock.errors import InvalidValueError, NockError
from nock.importing import splitting, tables
from nock.importing.entries import Entry
from nock.importing.options import ImportOptions, WrongGuess
from nock.importing.reader import Reader
from nock.importing.report import Report, some
from nock.system.messages import counted

MOST_TABLES = 100
Item = tuple[str, Entry, dict[str, Any]]  # A key, a file, and the other columns.


def composed(name: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)


class Join:
    """Finds the tables that have a column naming the files, by a path from the table or by a bare name."""

    def __init__(
        self, kind: str, entries: list[Entry], beside: list[Entry], options: ImportOptions, report: Report
    ) -> None:
        self.kind, self.entries, self.beside, self.report = kind, entries, beside, report
        self.options = dataclasses.replace(options, features={k: v for k, v in options.features.items() if k != kind})
        self.columns: dict[str, Any] = {}
        self.label: str | None = None
        self._names: set[str] = set()  # The columns that name files.
        self._index: dict[str, list[Entry]] = {}
        for entry in entries if beside else ():
            base = posixpath.basename(entry.name)
            for key in {entry.name, base, posixpath.splitext(base)[0]}:
                self._index.setdefault(composed(key).casefold(), []).append(entry)
        # A competition's sample submission names the test files, with made-up answers.
        candidates = [table for table in beside if "submission" not in table.name.lower()][:MOST_TABLES]
        self.naming = {table: column for table in candidates if (column := self._naming_column(table))}
        if not any(map(_is_metadata, self.naming)):
            self._drop_strays()

    def _find(self, table: Entry, value: Any) -> Entry | None:
        name, here = composed(str(value)).strip().replace("\\", "/"), posixpath.dirname(table.name)
        for key in (posixpath.join(here, name), name, posixpath.basename(name)):
            held = self._index.get(posixpath.normpath(key).casefold(), ())
            found = [each for each in held if table.split in (None, each.split)]
            if len(found) > 1:
                near = [each for each in found if each.name.startswith(here)]
                found = [each for each in near if each.name.endswith(name)]
                if len(found) != 1:
                    found = [each for each in near if each.split == (splitting.named_by(table) or each.split)]
            if len(found) == 1:
                return found[0]
        return None

    def _reader(self, table: Entry) -> Reader:
        reader = tables.reader_of(table, self.options)
        reader.start(Report())
        return reader

    def _naming_column(self, table: Entry) -> str | None:
        try:
            first = next(
                (block for block in self._reader(table).blocks(None, tables.Shape().schema) if len(block)), None
            )
        except (NockError, WrongGuess):
            if _is_metadata(table):
                raise
            return None
        columns = {} if first is None else first.slice(0, 100).to_pydict()
        scores = {
            name: len({self._find(table, value) for value in values} - {None}) / len(values)
            for name, values in columns.items()
        }
        best = max(scores, key=lambda name: (scores[name], isinstance(columns[name][0], str)), default=None)
        if best and scores[best] >= (0.001 if _is_metadata(table) else 0.5):
            return str(best)
        if _is_metadata(table):
            raise InvalidValueError(f"No column of {table} names the files beside it. Add one, such as file_name.")
        return None

    def _drop_strays(self) -> None:
        """Notes on a few files are not the dataset, unless the user has asked for one of their columns."""
        asked = {name.casefold() for name in (*self.options.features, self.options.label or "")}
        named: set[Entry | None] = set()
        for table, column in self.naming.items():
            try:
                for block in self._reader(table).blocks(None, tables.Shape().schema):
                    if asked & set(map(str.casefold, block.column_names)):
                        return
                    if column in block.column_names:
                        named.update(self._find(table, value) for value in block[column].to_pylist())
            except (NockError, WrongGuess):
                return  # The import itself says what is wrong.
        covered, sizes = (Counter(entry.split for entry in held if entry) for held in (named, self.entries))
        if self.naming and all(2 * covered[split] < size for split, size in sizes.items()):
            self.report.notes["stray"] = (
                f"Left out {some(table.name for table in self.naming)}, which names only {covered.total():,} of "
                f"{len(self.entries):,} files. To import just those, call it metadata, or name a column with label=."
            )
            self.naming = {}

    def items(self) -> list[Item]:
        """A row for each file that the tables name, and for each file of a split that they say nothing of."""
        self.report.ignored += [table.name for table in self.beside if table not in self.naming]
        if not self.naming:
            return [(entry.name, entry, {}) for entry in self.entries]
        self.report.notes["joined"] = f"Columns come from {some(table.name for table in self.naming)}."
        items = self._rows()
        listed, splits = {entry.path for _, entry, _ in items}, {entry.split for _, entry, _ in items}
        unlisted = [entry for entry in self.entries if entry.path not in listed]
        if left := [entry.name for entry in unlisted if entry.split in splits]:
            self.report.ignored += left
            self.report.notes["unlisted"] = f"Left out {counted(len(left), 'file')} in no table: {some(left)}."
        items += self._without_rows([entry for entry in unlisted if entry.split not in splits])
        if not any(table.split for table in self.naming):
            items.sort(key=lambda item: splitting.order(str(item[1].split)))
        if self.kind in self.columns:  # The table's own column of that name makes way for the content.
            self.columns[f"{self.kind}_name"] = self.columns.pop(self.kind)
            for _, _, row in items:
                row[f"{self.kind}_name"] = row.pop(self.kind)
        return items

    def _rows(self) -> list[Item]:
        own = {table: table.split or splitting.named_by(table) for table in self.naming}
        # Files in one heap take their splits from train.csv and test.csv.
        divides = len(set(own.values()) - {None}) > 1 and {entry.split for entry in self.entries} == {"train"}
        listed = [table._replace(split=own[table] or "train") for table in self.naming]
        plan = tables.TablePlan(listed, self.options, self.report)
        plan.survey()
        self.columns, self.label = plan.features(), plan.shape.label
        self._names = {plan.shape.name_of(column) for column in self.naming.values()}
        items, absent = [], []
        for (table, column), reader in zip(self.naming.items(), plan.readers, strict=False):
            for block in tables.generate([(reader, None)], plan.shape, self.columns):
                held = [each.to_pylist() if hasattr(each, "to_pylist") else each for each in block.columns.values()]
                for row in (dict(zip(block.columns, values, strict=True)) for values in zip(*held, strict=True)):
                    named = row[plan.shape.name_of(column)]
                    if file := self._find(table, named):
                        items.append((file.name, file._replace(split=reader.entry.split) if divides else file, row))
                    else:
                        absent.append(f"{table.name}: {named}")
        if absent and not self.options.skip_unreadable:
            raise InvalidValueError(
                f"These rows name no file, or several: {some(absent)}.",
                advice="To leave them out, pass {}.",
                options=[("skip_unreadable", True)],
            )
        self.report.unreadable |= dict.fromkeys(absent, "there is no such file")
        return items

    def _without_rows(self, entries: list[Entry]) -> list[Item]:
        if not entries:
            return []
        splits = some(dict.fromkeys(entry.split for entry in entries))
        self.report.notes["rowless"] = f"No table names the files of {splits}, so their columns are empty."
        named = {name for name in self._names if self.columns[name].type_name == "Text"}
        gaps = {name: -1 if each.type_name == "ClassLabel" else None for name, each in self.columns.items()}
        for name in gaps.keys() - named:
            if self.columns[name].type_name not in ("ClassLabel", "Optional"):
                self.columns[name] = features.Optional(self.columns[name])
        return [(entry.name, entry, gaps | dict.fromkeys(named, entry.name)) for entry in entries]


def _is_metadata(table: Entry) -> bool:
    return "metadata" in table.name.lower()
