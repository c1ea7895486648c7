"""Tables that stand beside images, recordings or documents, and say more about each."""

from __future__ import annotations

import dataclasses
import functools
import os
import posixpath
import re
import unicodedata
from collections import Counter
from typing import Any

from nock import features
from nock.columns import Strings
from nock.errors import InvalidValueError, NockError
from nock.importing import formats, splitting, tables
from nock.importing.entries import Entry, Item
from nock.importing.formats.images import mask_on
from nock.importing.options import ImportOptions
from nock.importing.report import Report
from nock.system.messages import counted, some

MOST_TABLES = 100


def composed(name: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)


class Join:
    """Finds the tables that have a column naming the files, by a path from the table or by a bare name."""

    def __init__(
        self, kind: str, entries: list[Entry], beside: list[Entry], options: ImportOptions, report: Report
    ) -> None:
        self.kind, self.entries, self.beside, self.report = kind, entries, beside, report
        self.column = formats.known()[kind].column
        own = {self.column, *[name for entry in entries[:1] for name, _ in entry.partners]}
        self.options = dataclasses.replace(
            options, features={k: v for k, v in options.features.items() if k not in own}, with_path=False
        )
        self.columns: dict[str, Any] = {}
        self.label: str | None = None
        self._named: set[str] = set()  # The files that further columns name.
        self._tables: dict[int, Entry] = {}  # The table of each row, by its id.
        self._names: set[str] = set()  # The columns that name files.
        self._index: dict[str, list[Entry]] = {}
        for entry in entries if beside else ():
            base = posixpath.basename(entry.name)
            for key in {entry.name, base, posixpath.splitext(base)[0]}:
                self._index.setdefault(composed(key).casefold(), []).append(entry)
        # A competition's sample submission names the test files, with made-up answers.
        candidates = [table for table in beside if "submission" not in table.name.lower()]
        stems = {posixpath.splitext(entry.name)[0]: entry for entry in entries if beside}
        # A sidecar, `1.json` beside `1.jpg`, needs no column to name its file.
        self.by_stem = {
            table._replace(is_sidecar=True): file
            for table in candidates
            if table.format == "json"
            and (file := stems.get(stem := table.name[:-5]) or stems.get(posixpath.splitext(stem)[0]))
        }
        sidecars = {table.path for table in self.by_stem}
        candidates = [table for table in candidates if table.path not in sidecars]
        # Tables past the first hundred count only if some of those do.
        found = {table: self._naming_column(table) for table in candidates[:MOST_TABLES]}
        found |= {table: self._naming_column(table) for table in candidates[MOST_TABLES:] * any(found.values())}
        self.naming = {table: column for table, column in found.items() if column}
        self._keep_tables_of_splits()
        if not any(map(_is_metadata, self.naming)):
            self._drop_strays()
        if self.naming or 2 * len(self.by_stem) < len(entries):
            self.by_stem = {}
        self.naming |= dict.fromkeys(self.by_stem, "")

    def _keep_tables_of_splits(self) -> None:
        """Beside train.tsv and test.tsv, a table such as Common Voice's validated.tsv lists the same files again."""
        own = [table for table in self.naming if table.split or splitting.named_by(table)]
        if len({table.split or splitting.named_by(table) for table in own}) > 1:
            self.naming = {table: self.naming[table] for table in own}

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

    def _naming_column(self, table: Entry) -> str | None:
        try:
            first = tables.first_block(table, self.options)
        except NockError:
            if _is_metadata(table):
                raise
            return None
        columns = {} if first is None else first.slice(0, 100).to_pydict()
        scores = {
            name: len({self._find(table, value) for value in values} - {None}) / len(values)
            for name, values in columns.items()
        }
        best = max(
            scores,
            key=lambda name: (
                scores[name],
                isinstance(columns[name][0], str),
                not re.search("(?i)mask|seg|target", name),
            ),
            default=None,
        )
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
                for block in tables.over_blocks(table, self.options, list):
                    if asked & set(map(str.casefold, block.column_names)):
                        return
                    if column in block.column_names:
                        named.update(self._find(table, value) for value in block[column].to_pylist())
            except NockError:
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
        used = {table.path for table in self.naming}
        self.report.ignored += [table.name for table in self.beside if table.path not in used]
        if not self.naming:
            return [(entry.name, entry, {}) for entry in self.entries]
        self.report.notes["joined"] = f"Columns come from {some(table.name for table in self.naming)}."
        items = self._rows()
        self._note_declared_files(items)
        self._add_named_files(items)
        listed, splits = {entry.path for _, entry, _ in items}, {entry.split for _, entry, _ in items}
        unlisted = [entry for entry in self.entries if entry.path not in listed and entry.path not in self._named]
        if self.by_stem:
            splits = set()
        if left := [entry.name for entry in unlisted if entry.split in splits]:
            self.report.ignored += left
            self.report.notes["unlisted"] = f"Left out {counted(len(left), 'file')} in no table: {some(left)}."
        items += self._without_rows([entry for entry in unlisted if entry.split not in splits])
        if not any(table.split for table in self.naming):
            items.sort(key=lambda item: splitting.order(str(item[1].split)))
        if self.column in self.columns:  # The table's own column of that name makes way for the content.
            self.rename(self.column, f"{self.column}_name", items)
        return items

    def _add_named_files(self, items: list[Item]) -> None:
        """Further columns of paths, such as that of a mask, become their files. So do lists of paths."""
        whole: Any = formats.known()[self.kind].whole
        for name, feature in list(self.columns.items()):
            inner = getattr(feature, "feature", feature)
            if name in self._names or name in self.options.features or inner.type_name != "Text" or not items:
                continue

            def files_of(row: dict[str, Any], name: str = name) -> list[Entry | None]:
                paths = row[name] if isinstance(row[name], list) else [row[name]] if row[name] else []
                return [self._find(self._tables[id(row)], path) if "." in path else None for path in paths]

            first = [file for _, _, row in items[:100] for file in files_of(row)]
            repeats_own = [file and file.path for file in first] == [entry.path for _, entry, _ in items[:100]]
            if not first or not all(first) or repeats_own:
                continue
            found = [files_of(row) for _, _, row in items]
            if absent := [row[name] for (_, _, row), own in zip(items, found, strict=True) if not all(own)]:
                raise InvalidValueError(f"In the column {name!r}, these name no file, or several: {some(absent)}.")
            files = [file for own in found for file in own if file]
            self._named.update(file.path for file in files)
            made = whole.feature(files, Report())[0]
            if self.kind == "image" and re.search("(?i)mask|seg|trimap", name):
                made = features.LabeledImage(dtype=made.dtype)
            is_list = feature.type_name == "Sequence"
            self.columns[name] = features.Sequence(made) if is_list else made if all(found) else features.Optional(made)
            for (_, entry, row), own in zip(items, found, strict=True):
                row[name] = functools.partial(_contents, own, is_list, entry if made.marks_pixels else None)

    def _note_declared_files(self, items: list[Item]) -> None:
        """A declared column holds paths, which may lead anywhere. Those among these files are no rows of their own."""
        names = [name for name, each in self.columns.items() if getattr(each, "feature", each).from_files]
        by_path = {os.path.normpath(entry.path): entry for entry in self.entries if names}
        for name in set(names) - self._names:
            is_mask = self.kind == "image" and getattr(self.columns[name], "feature", self.columns[name]).marks_pixels
            for _, entry, row in items:
                if isinstance(row[name], str) and (file := by_path.get(os.path.normpath(row[name]))):
                    self._named.add(file.path)
                    row[name] = functools.partial(mask_on, file, entry) if is_mask else row[name]

    def rename(self, old: str, new: str, items: list[Item]) -> None:
        self.columns[new] = self.columns.pop(old)
        for _, _, row in items:
            row[new] = row.pop(old)

    def _rows(self) -> list[Item]:
        listed = [table._replace(split=table.split or splitting.named_by(table)) for table in self.naming]
        # Files in one heap take their splits from train.csv and test.csv.
        divides = not self.by_stem and len({table.split for table in listed} - {None}) > 1
        divides &= {entry.split for entry in self.entries} == {"train"}
        if divides and not any(table.split for table in self.naming):
            listed = splitting.told_apart(listed, self.report)
        plan = tables.TablePlan(
            [each._replace(split=each.split or "train") for each in listed], self.options, self.report
        )
        plan.survey()
        self.columns, self.label = plan.features(), plan.shape.label
        self._names = {plan.shape.name_of(column) for column in self.naming.values() if column}
        items, absent, first_table = [], [], dict[tuple[str, str | None], Entry]()
        for (table, column), reader in zip(self.naming.items(), plan.readers, strict=False):
            for block in tables.generate([(reader, None)], plan.shape, self.columns):
                held = [_values(each, self.columns[name]) for name, each in block.columns.items()]
                for row in (dict(zip(block.columns, values, strict=True)) for values in zip(*held, strict=True)):
                    named = row[plan.shape.name_of(column)] if column else None
                    if not (file := self.by_stem.get(table) or self._find(table, named)):
                        absent.append(f"{table.name}: {named}")
                        continue
                    file = file._replace(split=reader.entry.split) if divides else file
                    if (other := first_table.setdefault((file.path, file.split), table)) != table:
                        raise InvalidValueError(
                            f"{other} and {table.name} both name {file.name}, which would come twice.",
                            advice="Give the files and one of the tables in {}.",
                            options=[("data_files", ...)],
                        )
                    items.append((file.name, file, row))
                    self._tables[id(row)] = table
        self.report.leave_out(absent, "These rows name no file, or several", self.options.skip_unreadable)
        return items

    def _without_rows(self, entries: list[Entry]) -> list[Item]:
        if not entries:
            return []
        splits = some(dict.fromkeys(entry.split for entry in entries))
        self.report.notes["rowless"] = (
            f"No table names {counted(len(entries), 'file')} of {splits}, so their columns are empty."
        )
        named = {name for name in self._names if self.columns[name].type_name == "Text"}
        gaps = {name: -1 if each.type_name == "ClassLabel" else None for name, each in self.columns.items()}
        for name in gaps.keys() - named:
            if self.columns[name].type_name not in ("ClassLabel", "Optional", "Json"):
                self.columns[name] = features.Optional(self.columns[name])
        return [(entry.name, entry, gaps | dict.fromkeys(named, entry.name)) for entry in entries]


def _contents(files: list[Any], is_list: bool, picture: Entry | None) -> Any:
    """With a `picture`, they are its masks."""
    found = [mask_on(file, picture) if picture else file.read() for file in files]
    return found if is_list else next(iter(found), None)


def _is_metadata(table: Entry) -> bool:
    return "metadata" in table.name.lower()


def _values(column: Any, feature: Any) -> Any:
    if isinstance(column, Strings):
        return feature.decode_column(column)
    return column.to_pylist() if hasattr(column, "to_pylist") else column
