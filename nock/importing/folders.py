"""A folder of images, recordings or documents as a dataset, labelled by its subfolders or by a table beside them."""

from __future__ import annotations

import copy
import itertools
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from nock import features, kernel
from nock.core.generation import ExplainingPart, Part
from nock.errors import InvalidValueError, MissingExtraError, NockError, unknown
from nock.features import pictures
from nock.features.types import audio
from nock.importing.entries import Entry
from nock.importing.joining import Item, Join, composed
from nock.importing.options import ImportOptions, WrongGuess
from nock.importing.report import Report, class_names, some
from nock.store.info import DatasetInfo
from nock.system.messages import counted

PART_FILES = 1000


class FolderPlan:
    def __init__(self, join: Join, options: ImportOptions, report: Report) -> None:
        self.kind = kind = join.kind
        self.options, self.report, self._surveyed = options, report, False
        self.items = join.items()
        self.columns, self.label = join.columns, join.label
        if options.label not in (None, "label") and not self.label:
            raise unknown("column", options.label, [kind, "label"], advice="No table beside the files names them.")
        folders = {entry.folder for _, entry, _ in self.items} - {""}
        if "label" not in self.columns and not self.label and len(folders) > bool(self.columns):
            self.columns["label"] = options.features.get("label") or features.ClassLabel(
                names=class_names(map(composed, folders))
            )
            self.label = "label"
            for _, entry, others in self.items:
                others["label"] = composed(entry.folder) or -1
        if strange := options.features.keys() - self.columns.keys() - {kind}:
            raise unknown("column", min(strange), [kind, *self.columns])
        # Two folders of one split may hold the same names.
        seen: Counter[Any] = Counter()
        for place, (key, entry, others) in enumerate(self.items):
            seen[entry.split, key] += 1
            self.items[place] = (
                key if seen[entry.split, key] == 1 else f"{key}\0{seen[entry.split, key]}",
                entry,
                others,
            )
        self.feature = options.features.get(kind) or self._inferred([entry for _, entry, _ in self.items])

    def _inferred(self, entries: list[Entry]) -> Any:
        """Pictures of one size get that shape, so that they batch as an array."""
        if self.kind == "text":
            return features.Text()
        forms = filter(None, map(_picture_size if self.kind == "image" else _sound_form, entries))
        first = next(forms, None)
        if self.kind == "image":
            return (
                features.Image(shape=(*first, 3))
                if first and all(form == first for form in forms)
                else features.Image()
            )
        rates, channels = map(set, zip(first or (None, 1), *forms, strict=True))
        if len(rates) > 1:
            self.columns["sample_rate"] = features.Scalar(np.int64)
            self.report.notes["rates"] = (
                f"The recordings have several rates, {some(sorted(rates))}. Each has its own in 'sample_rate'."
            )
            for _, entry, others in self.items:
                others["sample_rate"] = (_sound_form(entry) or (0,))[0]
        shape = (None,) if channels == {1} else (None, channels.pop() if len(channels) == 1 else None)
        return features.Audio(shape=shape, dtype=np.float32, sample_rate=rates.pop() if len(rates) == 1 else None)

    def survey(self) -> None:
        """Tries every file, so that one error lists all the bad ones."""

        def problem(item: Item) -> str | None:
            try:
                self.feature.encode_example(_content(item[1], self.kind, self.options.encoding))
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

    def info(self, builder: Any) -> DatasetInfo:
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
        return DatasetInfo(
            builder=builder,
            description=f"Imported from {len(self.items):,} {self.kind} files.",
            features=copy.deepcopy({self.kind: self.feature, **self.columns}),
            supervised_keys=(self.kind, self.label) if self.label else None,
            metadata={"import": self.report.facts()},
        )

    def parts(self) -> dict[str, list[Part]]:
        splits: dict[str, list[Item]] = {}
        for item in self.items:
            splits.setdefault(str(item[1].split), []).append(item)
        return {
            split: [
                ExplainingPart(
                    generate, items=items[start : start + PART_FILES], kind=self.kind, encoding=self.options.encoding
                )
                for start in range(0, len(items), PART_FILES)
            ]
            for split, items in splits.items()
        }

    def summary(self, info: DatasetInfo) -> str:
        return self.report.summary(info)


def generate(items: list[Item], kind: str, encoding: str) -> Iterator[tuple[str, Any]]:
    for key, entry, others in items:
        try:
            yield key, {kind: _content(entry, kind, encoding), **others}
        except MissingExtraError:
            raise
        except NockError as error:
            if getattr(error, "path", (kind,))[:1] == (kind,):
                raise WrongGuess from error
            raise


def _content(entry: Entry, kind: str, encoding: str) -> Any:
    with entry.text(encoding) if kind == "text" else entry.unpacked() as file:
        return file.read()


def _picture_size(entry: Entry) -> tuple[int, int] | None:
    try:
        with entry.open() as file:
            return pictures.size_of(file)
    except NockError:
        return None


def _sound_form(entry: Entry) -> tuple[int, int] | None:
    try:
        samples, rate = audio.read(_content(entry, "audio", ""), floats=True)
    except InvalidValueError:
        return None
    return rate, samples.shape[1]
