"""An import whose folder has gained files. Only those are read, and their rows follow the ones that are stored."""

from __future__ import annotations

import base64
import dataclasses
import hashlib
import json
import warnings
import zlib
from collections.abc import Mapping
from typing import Any

from nock import features
from nock.errors import NockError
from nock.features import serial
from nock.importing import cells, finding
from nock.importing.entries import Entry
from nock.importing.finding import Found
from nock.importing.folders import FolderPlan
from nock.importing.index import Index
from nock.importing.reader import Findings
from nock.importing.report import STORED, Report, class_names
from nock.importing.tables import TablePlan
from nock.store import manifest
from nock.store.files import IMPORTED
from nock.store.info import Builder, DatasetInfo
from nock.store.manifest import Manifest
from nock.system import messages
from nock.system.folders import Folder
from nock.system.messages import some

_MARK_BYTES = 10


class CannotGrow(Exception):
    """The stored rows would not be the same if all the files were read together."""


def _mark(entry: Entry) -> bytes:
    facts = f"{entry.path}\0{entry.size}\0{entry.mark}\0{entry.split}\0{entry.folder}\0{entry.name}"
    facts += "".join(_mark(each).hex() for _, each in entry.partners if each)
    return hashlib.blake2b(facts.encode("utf-8", "surrogatepass"), digest_size=_MARK_BYTES).digest()


def _stem(entry: Entry) -> str:
    return entry.name.rpartition("/")[2].rpartition(".")[0]


def _identity(stored: Manifest) -> str:
    return hashlib.sha256(str([shard.sha256 for shard in manifest.shards_of(stored)]).encode()).hexdigest()


def note(folder: Folder, stored: Manifest, found: Found, plan: TablePlan | FolderPlan) -> None:
    """Keeps which files have been read, and what their columns were found to be."""
    index = Index()
    if isinstance(plan, TablePlan):
        index.keep(plan.shape, plan.findings, {})
    marks = base64.b64encode(b"".join(map(_mark, [*found.wanted, *found.beside]))).decode()
    content = {"format_version": 1, "of": _identity(stored), "files": marks, "columns": index.columns}
    packer = zlib.compressobj(1, wbits=31)
    folder.write(IMPORTED, [packer.compress(json.dumps(content).encode()), packer.flush()])


class Growth:
    """A plan for the new files alone, under the features that are stored."""

    def __init__(self, folder: Folder, stored: Manifest, found: Found) -> None:
        try:
            noted = json.loads(zlib.decompress(folder.read(IMPORTED) or b"", 31))
        except (zlib.error, ValueError):
            raise CannotGrow from None
        data, self.stored = base64.b64decode(noted["files"]), stored
        before = {data[start : start + _MARK_BYTES] for start in range(0, len(data), _MARK_BYTES)}
        wanted, beside = (
            [entry for entry in held if _mark(entry) not in before] for held in (found.wanted, found.beside)
        )
        are_all_there = len(found.wanted) + len(found.beside) - len(wanted) - len(beside) == len(before)
        sizes = folder.sizes()
        is_whole = all(sizes.get(shard.file) == shard.bytes for shard in manifest.shards_of(stored))
        if (
            noted["format_version"] != 1
            or noted["of"] != _identity(stored)
            or not (wanted and are_all_there and is_whole)
        ):
            raise CannotGrow
        self.count, self.features = len(wanted), serial.from_json(stored["features"])
        self._columns = noted["columns"]
        added = found._replace(wanted=wanted, beside=beside, report=_fresh(found.report))
        if found.arranged:
            new = set(wanted)
            items = [item for item in found.arranged.items if item[1] in new]
            if not set(map(_stem, beside)) <= set(map(_stem, wanted)):
                raise CannotGrow  # A new file may say more about an old picture.
            added = added._replace(arranged=dataclasses.replace(found.arranged, items=items))
        try:
            join = finding.join_of(added)
            self.plan: TablePlan | FolderPlan = (
                FolderPlan(join, found.options, added.report)
                if join
                else TablePlan(wanted, found.options, added.report, self._restore)
            )
        except NockError:
            raise CannotGrow from None  # With all the files it may be no error.
        self.adopt()

    def _restore(self, shape: Any, findings: Findings) -> None:
        if not self._columns:
            raise CannotGrow
        Index(columns=self._columns).restore(shape, findings)

    def adopt(self) -> None:
        """Gives the plan the stored features, if they hold its rows. New classes get the next ids."""
        plan, own = self.plan, dict(self.features)
        if isinstance(plan, FolderPlan):
            label, seen = plan.label, {plan.column: plan.feature, **plan.columns}
            if _holds(own.get(plan.column), plan.feature):
                plan.feature = seen[plan.column] = own[plan.column]
            labels = plan.columns
        else:
            label, seen, labels = plan.shape.label, plan.features(), plan.shape.declared
        self.new_classes: list[str] = []
        is_found = label in labels and not any(
            name.casefold() == str(label).casefold() for name in plan.options.features
        )
        if label and is_found and isinstance(own.get(label), features.ClassLabel):
            before, known = own[label].names, set(own[label].names)
            self.new_classes = [name for name in labels[label].names if name not in known]
            if isinstance(plan, TablePlan):
                # Whether one of these marks a row with no label depends on all the rows.
                marks = {*self._columns["no_class"], "-1", *cells.MISSING}
                if plan.shape.no_class & set(before) or marks & set(self.new_classes):
                    raise CannotGrow
                plan.shape.no_class |= frozenset(self._columns["no_class"])
            own[label] = seen[label] = labels[label] = features.ClassLabel(names=before + self.new_classes)
        if list(seen) != list(own) or any(seen[name] != own[name] for name in own):
            raise CannotGrow
        self.label = label

    def info(self, builder: Builder) -> DatasetInfo:
        info, before, report = self.plan.info(builder), self.stored["metadata"]["import"], self.plan.report
        whole = _fresh(report)
        whole.classes = info.features[self.label].names if report.classes and self.label else []
        for split in before["class_counts"] | report.counts:
            both = [counts.get(split, {}) for counts in (before["class_counts"], report.counts)]
            totals = {name: sum(counts.get(name, 0) for counts in both) for name in whole.classes}
            whole.counts[split] = {name: total for name, total in totals.items() if total}
        whole.unreadable = before["unreadable"] | report.unreadable
        facts = whole.facts()
        facts["notes"] = list(dict.fromkeys([*before["notes"], *report.notes.values()]))[:STORED]
        self._whole, info.description = (
            whole,
            self.stored["description"].partition(" More were added")[0] + " More were added later.",
        )
        info.metadata["import"] = facts
        return info

    def parts(self) -> Any:
        return self.plan.parts()

    def survey(self) -> None:
        self.plan.survey()
        self.adopt()

    def summary(self, info: DatasetInfo) -> str:
        new = f" New classes: {some(self.new_classes)}." * bool(self.new_classes)
        self._whole.notes = {
            "added": f"Read only {messages.counted(self.count, 'new file')}, whose rows come last.{new}",
            **self.plan.report.notes,
        }
        if self.new_classes and (names := info.features[str(self.label)].names) != class_names(names):
            warnings.warn(
                f"The classes of {self.label!r} keep their ids, and the new ones follow. An import of all these files "
                f"at once would number them differently. {_pinning(str(self.label), names)}",
                stacklevel=2,
            )
        return self._whole.summary(info)


def _fresh(report: Report) -> Report:
    return Report(ignored=list(report.ignored), notes=dict(report.notes), commit=report.commit, options=report.options)


def _holds(stored: Any, seen: Any) -> bool:
    """Whether a feature differs from another only in allowing more sizes."""
    if stored is None or stored.type_name != seen.type_name or not isinstance(stored.shape, tuple):
        return False
    sizes = zip(stored.shape, seen.shape, strict=False)
    is_wider = len(stored.shape) == len(seen.shape) and all(size in (None, other) for size, other in sizes)
    return is_wider and serial.to_json(stored) | {"shape": 0} == serial.to_json(seen) | {"shape": 0}


def _pinning(column: str, names: list[str]) -> str:
    shown = repr(names) if len(names) <= 50 else f"[{', '.join(map(repr, names[:5]))}, ...]"
    return f"To pin them, pass features={{{column!r}: nock.features.ClassLabel(names={shown})}}."


def say_changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """How the features of an import that was made again differ from those that were stored."""
    for name in {**before, **now}:
        old, new = before.get(name), now.get(name)
        if isinstance(old, features.ClassLabel) and isinstance(new, features.ClassLabel):
            known = set(old.names)
            ids = {each: number for number, each in enumerate(new.names)}
            if added := [each for each in new.names if each not in known]:
                messages.say(f"  New classes in {name!r}: {some(added)}.")
            if gone := [each for each in old.names if each not in ids]:
                messages.say(f"  Classes that have left {name!r}: {some(gone)}.")
            if moved := [
                f"{each} from {number} to {ids[each]}"
                for number, each in enumerate(old.names)
                if ids.get(each, number) != number
            ]:
                warnings.warn(
                    f"The classes of {name!r} have been renumbered: {some(moved)}. {_pinning(name, old.names + added)}",
                    stacklevel=2,
                )
        elif old is None or new is None:
            messages.say(f"  The column {name!r} is {'new' if old is None else 'gone'}.")
        elif old != new:
            messages.say(f"  The column {name!r} was {old}, and is now {new}.")
