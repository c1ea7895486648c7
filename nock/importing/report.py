"""What an import found, decided and left out."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

from nock.errors import InvalidValueError
from nock.store.info import DatasetInfo
from nock.system.messages import counted, some

STORED = 10_000


def class_names(values: Iterable[Any]) -> list[str]:
    """Sorted: as numbers if all are, and otherwise by code point."""
    names = sorted(set(map(str, values)))
    try:
        return sorted(names, key=lambda name: int(name) if name.lstrip("-").isdecimal() else float(name))
    except ValueError:
        return names


@dataclasses.dataclass
class Report:
    ignored: list[str] = dataclasses.field(default_factory=list)
    unreadable: dict[str, str] = dataclasses.field(default_factory=dict)
    counts: dict[str, dict[str, int]] = dataclasses.field(default_factory=dict)  # By split, then by class.
    classes: list[str] = dataclasses.field(default_factory=list)
    notes: dict[str, str] = dataclasses.field(default_factory=dict)  # By subject, so that each is said once.
    commit: str | None = None  # Of a repository on the Hub.
    options: dict[str, Any] = dataclasses.field(default_factory=dict)  # Those that its README gives.

    # The ends of remote files, by URL, if listing is to fetch them. That spares a second request for each.
    tails: dict[str, bytes] | None = None

    def set_classes(self, names: list[str]) -> None:
        self.classes = names
        alike: dict[str, list[str]] = {}
        for name in names:
            alike.setdefault(name.strip().casefold(), []).append(name)
        if twins := [group for group in alike.values() if len(group) > 1]:
            self.notes["twins"] = f"These classes differ only in case or spacing, and are kept apart: {some(twins)}."

    def leave_out(self, absent: list[str], problem: str, skip_unreadable: bool) -> None:
        """Files that are named and are not there are an error, unless the user has asked to skip them."""
        if absent and not skip_unreadable:
            raise InvalidValueError(
                f"{problem}: {some(absent)}.", advice="To leave them out, pass {}.", options=[("skip_unreadable", True)]
            )
        self.unreadable |= dict.fromkeys(absent, "there is no such file")

    def missing(self) -> dict[str, list[str]]:
        absent = {split: [name for name in self.classes if name not in counts] for split, counts in self.counts.items()}
        return {split: names for split, names in absent.items() if names and self.counts[split]}

    def facts(self) -> dict[str, Any]:
        return {
            "class_counts": self.counts,
            "missing_classes": self.missing(),
            "ignored": self.ignored[:STORED],
            "unreadable": self.unreadable,
            "notes": list(self.notes.values())[:STORED],
            **({"commit": self.commit} if self.commit else {}),
        }

    def summary(self, info: DatasetInfo) -> str:
        lines = [
            f"Imported {info.name}: {some(f'{name} {split.num_examples:,}' for name, split in info.splits.items())}."
        ]
        if self.classes:
            lines.append(f"Classes: {some((f'{name} = {number}' for number, name in enumerate(self.classes)), 30)}.")
        lines += [
            f"In {split}: {some((f'{name} ({count:,})' for name, count in counts.items()), 30)}."
            for split, counts in self.counts.items()
            if counts
        ]
        lines += [f"Missing from {split}: {some(names)}." for split, names in self.missing().items()]
        if self.ignored:
            lines.append(f"Ignored {counted(len(self.ignored), 'file')}: {some(self.ignored)}.")
        if self.unreadable:
            lines.append(
                f"Skipped {len(self.unreadable):,} that are unreadable or absent: {some(self.unreadable, 100)}."
            )
        notes = list(self.notes.values())
        return "\n  ".join([*lines, *notes[:30], *["The rest is in info.metadata."] * (len(notes) > 30)])
