"""From paths to files, their kind and their splits."""

from __future__ import annotations

import functools
import glob
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from nock.core.prepare.build import BuildOptions, download_manager
from nock.core.prepare.examples import check_split
from nock.download import archives
from nock.errors import InvalidValueError, MissingFileError
from nock.importing import formats
from nock.importing.entries import Entry, natural
from nock.importing.folders import FolderPlan
from nock.importing.joining import Join
from nock.importing.options import ImportOptions
from nock.importing.report import Report
from nock.importing.splitting import SPLIT, with_splits
from nock.importing.tables import TablePlan
from nock.store.location import Location
from nock.system import messages, settings
from nock.system.buckets import reaching

_JUNK = re.compile(r"(^|/)(\.|__MACOSX/|__pycache__/|@eaDir/|~\$|(thumbs\.db|desktop\.ini)$)", re.IGNORECASE)
_PAPERS = re.compile(
    r"(readme|licen[cs]e|copying|citation|notice|dataset_infos?|dataset_dict|state|croissant)(\.(txt|json))?",
    re.IGNORECASE,
)
_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tar\.\w+)$", re.IGNORECASE)
_FEW = 10


def plan(
    location: Location, paths: dict[str | None, list[str]], options: ImportOptions, thorough: bool
) -> TablePlan | FolderPlan:
    report, found = Report(), []
    for split, listed in paths.items():
        named = split and check_split(split)
        found += [entry._replace(split=named) for path in listed for entry in _entries(path, location, options, report)]
    found = list({(entry.split, entry.path): entry for entry in found}.values())
    kind = _kind(found, paths, options)
    if _only_illustrate(found, kind, options):
        kind = "table"
    wanted = [entry for entry in found if entry.family == kind]
    beside = [entry for entry in found if entry.family == "table"] if kind != "table" else []
    report.ignored += [entry.name for entry in found if entry.family != kind and entry.family != "table"]
    if None in paths:
        wanted = with_splits(wanted, kind, report)
    if bare := [split for split in paths if split and all(entry.split != split for entry in wanted)]:
        raise InvalidValueError(
            f"The split {bare[0]!r} has no {kind} files, as the others have: {messages.redact(paths[bare[0]][0])}."
        )
    made: TablePlan | FolderPlan
    if _is_media(kind) or (kind != "table" and (beside or any(entry.folder for entry in wanted))):
        made = FolderPlan(Join(kind, wanted, beside, options, report), options, report)
    else:
        made = TablePlan(wanted, options, report)
    if thorough:
        made.survey()
    return made


def _entries(path: str, location: Location, options: ImportOptions, report: Report) -> Iterator[Entry]:
    if re.match("https?://", path) or (settings.is_url(path) and _ARCHIVE.search(path)):
        path = str(download_manager(location, BuildOptions.afresh()).download(path))
    listed = _remote(path) if settings.is_url(path) else _local(path, location.root)
    if len(listed) == 1 and listed[0][0] == path and _ARCHIVE.search(path):
        folder = archives.extract(Path(path), download_manager(location, BuildOptions()).download_dir / location.name)
        if not folder.is_dir():
            raise InvalidValueError(f"{path} is not a tar or zip archive, or is damaged.")
        listed = _local(str(folder), "")
    if not listed:
        raise MissingFileError(f"There are no files in {messages.redact(path)}.")
    alone = len(listed) == 1 and listed[0][0] == path
    kept = [
        each for each in listed if alone or not (_JUNK.search(each[1]) or _PAPERS.fullmatch(each[1].rpartition("/")[2]))
    ]
    report.ignored += sorted({name for _, name, _ in listed} - {name for _, name, _ in kept})
    entries = [_entry(*each, options.format) for each in sorted(kept, key=lambda each: natural(each[1]))]
    # An archive usually wraps everything in one folder.
    while len(tops := {entry.name.partition("/")[0] for entry in entries}) == 1 and all(
        "/" in entry.name for entry in entries
    ):
        top = tops.pop()
        if re.fullmatch(f"{SPLIT}|.+=.*", top, re.IGNORECASE) or not (
            _ARCHIVE.search(path) or any(entry.name.count("/") > 1 for entry in entries)
        ):
            break
        entries = [entry._replace(name=entry.name[len(top) + 1 :]) for entry in entries]
    return (entry._replace(folder=entry.name.rpartition("/")[0].partition("/")[0]) for entry in entries)


def _entry(path: str, name: str, size: int, given: str | None) -> Entry:
    own = _by_suffix().get(re.sub(r"\.(gz|bz2|xz|zst)$", "", name.lower()).rpartition(".")[2])
    format = own if _is_media(own) else given or own
    return Entry(path, name, size, format, format and (format if formats.known()[format].whole else "table"))


@functools.cache
def _by_suffix() -> dict[str, str]:
    return {suffix: name for name, format in formats.known().items() for suffix in format.suffixes}


def _is_media(name: str | None) -> bool:
    """Whether it is a format whose files never hold rows."""
    return name in formats.known() and not formats.known()[name].rows


def _local(path: str, root: str) -> list[tuple[str, str, int]]:
    """The path, the name from the top, and the size of each file."""
    if os.path.isfile(path):
        return [(path, os.path.basename(path), os.path.getsize(path))]
    tops = [path] if os.path.exists(path) else glob.glob(path, recursive=True)
    base = path if os.path.exists(path) else os.path.dirname(re.split(r"[*?[]", path)[0])
    files = dict.fromkeys(file for top in tops for file in _walk(top, root, frozenset()))
    return [
        (file, os.path.relpath(file, base).replace(os.sep, "/"), os.path.getsize(file) if os.path.exists(file) else 0)
        for file in files
    ]


def _walk(path: str, root: str, above: frozenset[str]) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
    elif path != root and os.path.basename(path) != ".git" and (real := os.path.realpath(path)) not in above:
        try:
            names = os.listdir(path)
        except OSError as error:
            raise InvalidValueError(f"Cannot read the folder {path}: {error.strerror}.") from None
        for name in names:
            yield from _walk(os.path.join(path, name), root, above | {real})


def _remote(url: str) -> list[tuple[str, str, int]]:
    with reaching(url, "list") as (fs, path):
        found = fs.glob(path, detail=True) if "*" in path else fs.find(path, detail=True)
        base = path.partition("*")[0].rpartition("/")[0] if "*" in path or path in found else path.rstrip("/")
        files = {
            name: facts["size"] for name, facts in found.items() if facts["type"] == "file" and not name.endswith("/")
        }
        return [
            (url if name == path else fs.unstrip_protocol(name), name[len(base) + 1 :], size)
            for name, size in files.items()
        ]


def _kind(found: list[Entry], paths: dict[str | None, list[str]], options: ImportOptions) -> str:
    """What most of the files are. Pictures and recordings often have a text file each, so they win a tie."""
    counts = Counter(entry.family for entry in found if entry.family)
    if not counts:
        names = ", ".join(entry.name for entry in found[:3]) or "hidden files"
        raise InvalidValueError(
            f"nock finds nothing that it reads in {messages.redact(next(iter(paths.values()))[0])}, "
            f"only {names}. Its formats are {', '.join(sorted(formats.known()))}.",
            advice="Save a spreadsheet as CSV, or name the format with {}.",
            options=[("format", ...)],
        )
    return max(counts, key=lambda kind: (counts[kind] * (1 + _is_media(kind)), kind == "table"))


def _only_illustrate(found: list[Entry], kind: str, options: ImportOptions) -> bool:
    """Whether the pictures are a few plots beside a table: in no classes, and named by no column."""
    media, beside = ([entry for entry in found if entry.family == family] for family in (kind, "table"))
    few = _is_media(kind) and len(media) < _FEW and len({entry.name.rpartition("/")[0] for entry in media}) == 1
    if not few or not beside:
        return False
    report = Report()
    return not Join(kind, media, beside, options, report).naming and not report.notes
