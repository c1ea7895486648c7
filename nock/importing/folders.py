"""A folder of images, recordings or documents as a dataset, labelled by its subfolders or by a table beside them."""

from __future__ import annotations

import copy
import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from nock import features, kernel
from nock.core.generation import ExplainingPart, Part
from nock.errors import InvalidValueError, MissingExtraError, NockError, unknown
from nock.features.feature import Feature
from nock.features.types.containers import leaves
from nock.features.types.labeled_image import shrink_masks
from nock.importing import formats
from nock.importing.arrangements import Arranged, stems
from nock.importing.entries import Item
from nock.importing.formats.images import header_of
from nock.importing.joining import Join, composed
from nock.importing.options import ImportOptions, WrongGuess
from nock.importing.reader import path_column
from nock.importing.report import Report, class_names
from nock.store.info import Builder, DatasetInfo
from nock.system.messages import counted, some

PART_FILES = 1000


class FolderPlan:
    def __init__(self, join: Join | Arranged, options: ImportOptions, report: Report) -> None:
        self.kind = join.kind
        self.column = kind = formats.known()[join.kind].column
        self.options, self.report, self._surveyed = options, report, False
        self.items = join.items() if isinstance(join, Join) else join.items
        self.columns, self.label = join.columns, getattr(join, "label", None)
        partners = [name for name, _ in self.items[0][1].partners] if self.items else []
        if options.label not in (None, "label") and not self.label:
            raise unknown("column", options.label, [kind, "label"], advice="No table beside the files names them.")
        folders = {entry.folder for _, entry, _ in self.items} - {""}
        if not isinstance(options.features.get("label"), features.ClassLabel) and not self.columns:
            _refuse_masks(folders)
        if (
            isinstance(join, Join)
            and join.by_stem
            and "label" in self.columns
            and len(folders) > 1
            and options.label is None
        ):
            join.rename("label", "label_in_json", self.items)
        if "label" not in self.columns and not self.label and len(folders) > bool(self.columns or partners):
            self.columns["label"] = options.features.get("label") or features.ClassLabel(
                names=class_names(map(composed, folders))
            )
            self.label = "label"
            for _, entry, others in self.items:
                others["label"] = composed(entry.folder) or -1
        if strange := options.features.keys() - self.columns.keys() - {kind, *partners}:
            raise unknown("column", min(strange), [kind, *self.columns])
        # Two folders of one split may hold the same names.
        seen: Counter[Any] = Counter()
        for place, (key, entry, others) in enumerate(self.items):
            seen[entry.split, key] += 1
            if seen[entry.split, key] > 1:
                self.items[place] = f"{key}\0{seen[entry.split, key]}", entry, others
        if options.with_path:
            self.columns[name := path_column(self.columns)] = features.Text()
            for _, entry, others in self.items:
                others[name] = entry.source_path
        declared, entries = options.features.get(kind), [entry for _, entry, _ in self.items]
        self.feature: Feature
        # A declared Audio with no rate still needs the rates beside it.
        is_whole = declared is not None and getattr(declared, "sample_rate", True)
        inferred, beside = (declared, {}) if is_whole else _whole(self.kind).feature(entries, report)
        self.feature = declared or inferred  # type: ignore[assignment]
        if declared and getattr(inferred, "lazy_decode", None):
            self.feature = declared.in_other_form()
        if isinstance(join, Arranged):
            self.columns |= {name: each for name, each in options.features.items() if name != kind}
        size = self.feature.shape[:2] if self.kind == "image" else (None, None)
        self.columns |= stems.add_partners(self.items, size, options, report)
        self._check_turns()
        for name, values in beside.items():
            self.columns[name] = features.Scalar(np.int64)
            for (_, _, others), value in zip(self.items, values, strict=True):
                others[name] = value

    def _check_turns(self) -> None:
        """Boxes and masks are imported for the upright picture."""
        has_marks = any(leaf.marks_pixels for each in self.columns.values() for _, leaf in leaves(each))
        if not (has_marks and getattr(self.feature, "as_stored", False)):
            return
        for _, entry, _ in self.items:
            if (header := header_of(entry)) and header.turn > 1:
                raise InvalidValueError(
                    f"EXIF turns {entry.name}, so as_stored=True would part it from its boxes or masks. Leave that out."
                )

    def survey(self) -> None:
        """Tries every file, so that one error lists all the bad ones."""

        def problem(item: Item) -> str | None:
            try:
                self.feature.encode_example(_whole(self.kind).content(item[1], self.options.encoding))
            except MissingExtraError:
                raise
            except NockError as error:
                return str(error)
            return None

        with ThreadPoolExecutor(kernel.cores()) as pool:
            batches = (self.items[start : start + 256] for start in range(0, len(self.items), 256))
            problems = [found for batch in batches for found in pool.map(problem, batch)]
        bad = {item[1]: found for item, found in zip(self.items, problems, strict=True) if found}
        if self._surveyed and not bad:
            raise InvalidValueError("The files changed while they were being read.")
        if bad and (not self.options.skip_unreadable or all(problems)):
            lines = "".join(f"\n  {entry}: {found}" for entry, found in itertools.islice(bad.items(), 50))
            raise InvalidValueError(
                f"{counted(len(bad), 'file')} cannot be read:{lines}",
                advice="To leave them out, pass {}.",
                options=[("skip_unreadable", True)],
            )
        self.report.unreadable |= {entry.name: found for entry, found in bad.items()}
        self.items, self._surveyed = [item for item in self.items if item[1] not in bad], True

    def info(self, builder: Builder) -> DatasetInfo:
        if self.label:
            names = self.columns[self.label].names
            counts = Counter((entry.split, others[self.label]) for _, entry, others in self.items)
            self.report.set_classes(names)
            splits = dict.fromkeys(str(split) for split, _ in counts)
            self.report.counts = {
                split: {name: counts[split, name] for name in names if counts[split, name]} for split in splits
            }
            if unlabelled := sum(counts[split, -1] for split in splits):
                self.report.notes["unlabelled"] = f"The label is -1 for {counted(unlabelled, 'file')} in no class."
        columns = features.FeaturesDict(copy.deepcopy({self.column: self.feature, **self.columns}))
        shrink_masks(columns)
        return DatasetInfo(
            builder=builder,
            description=f"Imported from {len(self.items):,} {self.kind} files.",
            features=columns,
            supervised_keys=(self.column, self.label) if self.label else None,
            metadata={"import": self.report.facts()},
        )

    def parts(self) -> dict[str, list[Part]]:
        splits: dict[str, list[Item]] = {}
        for item in self.items:
            splits.setdefault(str(item[1].split), []).append(item)
        part = functools.partial(ExplainingPart, generate, kind=self.kind, encoding=self.options.encoding)
        return {
            split: [part(items=items[start : start + PART_FILES]) for start in range(0, len(items), PART_FILES)]
            for split, items in splits.items()
        }

    def summary(self, info: DatasetInfo) -> str:
        return self.report.summary(info)


def _refuse_masks(folders: set[str]) -> None:
    """`images/1.jpg` and `masks/1.png` are two sides of one example."""
    inputs, targets = (
        {name for name in folders if pattern.fullmatch(name)} for pattern in (stems.INPUTS, stems.TARGETS)
    )
    if targets and inputs - targets:
        raise InvalidValueError(
            f"The folders {some(sorted(inputs | targets))} look like the sides of one example, but their files "
            "share no stems.",
            advice="Load a table that has their paths in each row, and declare those columns as Image in {}.",
            options=[("features", ...)],
        )


def generate(items: list[Item], kind: str, encoding: str) -> Iterator[tuple[str, Any]]:
    column = formats.known()[kind].column
    for key, entry, others in items:
        made = {name: each() if callable(each) else each for name, each in others.items()}
        try:
            yield key, {column: _whole(kind).content(entry, encoding), **made}
        except MissingExtraError:
            raise
        except NockError as error:
            if getattr(error, "path", (column,))[:1] == (column,):
                raise WrongGuess from error
            raise


def _whole(kind: str) -> formats.WholeFiles:
    whole = formats.known()[kind].whole
    assert whole
    return whole
