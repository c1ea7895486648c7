"""Which split each of a user's files is in, as the names of its folders or its own name say."""

from __future__ import annotations

import functools
import re

from nock.errors import InvalidValueError
from nock.importing.entries import Entry
from nock.importing.report import Report
from nock.system.messages import some

SPLIT = "train|training|test|testing|val|valid|validation|dev|eval|evaluation|devtest|holdout"
_WORD = re.compile(rf"(?<![a-z])({SPLIT})(?=(set|data|dataset|images?|imgs?)?(?![a-z]))")

_SHARD = re.compile(r"([A-Za-z]\w*)-\d{5}-of-\d{5}")
_FOLD = re.compile(r"(?i)(?<![a-z])fold[-_ ]?\d+")
_GENERIC = re.compile(r"(?i)data(set)?|set|part|shard|chunk|batch|file|of|snappy|zstd|c")


@functools.lru_cache(4096)
def _parted(name: str) -> tuple[str | None, str]:
    """The one split that a name mentions, and the name with a `*` in its place."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = {match[1] for match in _WORD.finditer(spaced)}
    return (words.pop() if len(words) == 1 else None), _WORD.sub("*", spaced)


def named_by(entry: Entry) -> str | None:
    """The split in a file's own name, as in `train.csv` or `testData.csv`."""
    return _parted(entry.name.rpartition("/")[2])[0]


def split_in(name: str) -> str | None:
    return _parted(name)[0]


def with_splits(entries: list[Entry], kind: str, report: Report) -> list[Entry]:
    found = _by_folders(entries)
    if (
        not found
        and kind not in ("image", "audio", "video")
        and (kind == "table" or not any(each.folder for each in entries))
    ):
        found = _by_names(entries, report)
        held_out = [each.name for each in entries if not (named_by(each) or "train").startswith("train")]
        if kind == "table" and not found and 0 < len(held_out) < len(entries):
            report.notes["one split"] = (
                f"{some(held_out)} is a part of train, since no file names another split. To keep it apart, pass "
                "data_files={'train': ..., 'test': ...}."
            )
    _refuse_folds(found)
    if not found:
        return [entry._replace(split="train") for entry in entries]
    kept = {entry.path for entry in found}
    report.ignored += [entry.name for entry in entries if entry.path not in kept]
    return sorted(found, key=lambda entry: order(str(entry.split)))


def _refuse_folds(entries: list[Entry]) -> None:
    """Each row of a cross-validation is in the train split of one fold, and the test split of another."""
    folds = {match[0] for entry in entries if entry.split == "train" and (match := _FOLD.search(entry.name))}
    if len(folds) > 1 and any(entry.split != "train" and _FOLD.search(entry.name) for entry in entries):
        raise InvalidValueError(
            f"These files are the folds of a cross-validation, {some(sorted(folds))}, whose splits overlap.",
            advice="Load the folder of one fold, or give its files in {}.",
            options=[("data_files", ...)],
        )


def _by_names(entries: list[Entry], report: Report) -> list[Entry]:
    """One `test.csv` alone is just the user's table. A name such as `test-00000-of-00001` always says its split."""
    declared = {entry: match[1] for entry in entries if (match := _SHARD.match(entry.name.rpartition("/")[2]))}
    is_declared = any(map(split_in, declared.values()))
    found = [
        entry._replace(split=split)
        for entry in entries
        if (
            split := (declared.get(entry) if is_declared and not _GENERIC.fullmatch(declared.get(entry, "")) else None)
            or named_by(entry)
        )
    ]
    found = told_apart(found, report)
    return found if is_declared or len({entry.split for entry in found}) > 1 else []


def told_apart(entries: list[Entry], report: Report) -> list[Entry]:
    """`test_matched` and `test_mismatched` are two splits, where `test_1` and `test_2` are parts of one."""
    kinds: dict[str, dict[str, list[Entry]]] = {}
    for entry in entries:
        kinds.setdefault(str(entry.split), {}).setdefault(_qualifier(entry), []).append(entry)
    renamed: dict[Entry, str] = {}
    for split, held in kinds.items():
        if len(held) > 1 and split.startswith("train"):
            report.notes[f"merged {split}"] = f"The split {split} joins {some(each[0].name for each in held.values())}."
        elif len(held) > 1:
            renamed |= {entry: f"{split}_{word}".rstrip("_") for word, own in held.items() for entry in own}
    return [entry._replace(split=renamed.get(entry, entry.split)) for entry in entries]


def _qualifier(entry: Entry) -> str:
    name = re.sub(r"(\.(gz|bz2|xz|zst))?$", "", _parted(entry.name.rpartition("/")[2])[1]).rpartition(".")[0]
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<![a-z])(?=[a-f]*\d)[0-9a-f]{4,}(?![a-z])", "", name))
    return "_".join(word for word in words if not _GENERIC.fullmatch(word))


def order(split: str) -> tuple[bool, bool]:
    return not split.startswith("train"), split.startswith("test")


def _by_folders(entries: list[Entry]) -> list[Entry]:
    """The files within split folders, each with the folder that is left to be its class."""
    paths = {tuple(entry.name.split("/")[:-1]) for entry in entries}
    for depth in range(max(map(len, paths), default=0)):
        if named := _split_folders(paths, depth):
            break
    else:
        return []
    inside = {path: path[depth] for path in paths if len(path) > depth and path[depth] in named}
    rest = {path: _without_split(path, depth) for path in inside}
    while len({left[:1] for left in rest.values()}) == 1 and (depth > 0 or any(left[1:] for left in rest.values())):
        rest, depth = {path: left[1:] for path, left in rest.items()}, depth - 1
    return [
        entry._replace(split=_parted(inside[path])[0], folder="".join(rest[path][:1]))
        for entry in entries
        if (path := tuple(entry.name.split("/")[:-1])) in inside
    ]


def _without_split(path: tuple[str, ...], depth: int) -> tuple[str, ...]:
    """An archive of one split often repeats its folder, as in seg_train/seg_train/cat, and then both go."""
    below = path[depth + 1 :]
    repeated = len(below) > 1 and below[0] == path[depth]
    return path[:depth] + (below[1:] if repeated else below)


def _split_folders(paths: set[tuple[str, ...]], depth: int) -> set[str]:
    """Names that differ only in the split. Classes called `train`, `bullet_train` and `test_tube` make none."""
    names = {path[depth] for path in paths if len(path) > depth}
    alike: dict[str, set[str]] = {}
    for name in sorted(names):
        if _parted(name)[0]:
            alike.setdefault(_parted(name)[1], set()).add(name)
    exact = alike.get("*", set())
    if exact and not depth and (exact == names or any(path[1:] and path[0] in exact for path in paths)):
        return exact
    groups = (group for group in (exact, *alike.values()) if len({str(_parted(name)[0])[:3] for name in group}) > 1)
    return next(groups, set())
