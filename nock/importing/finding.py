"""From paths to files, their kind and their splits."""

from __future__ import annotations

import functools
import os
import re
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from nock.core.prepare.build import BuildOptions, download_manager, fetcher_for
from nock.core.prepare.examples import check_split
from nock.core.prepare.inputs import is_within
from nock.download import archives, pages
from nock.download.resource import Resource
from nock.errors import DownloadError, InvalidValueError, MissingFileError, unknown
from nock.importing import cards, formats, layouts
from nock.importing.copies import without_copies
from nock.importing.entries import Entry, natural
from nock.importing.folders import FolderPlan
from nock.importing.joining import Join
from nock.importing.options import ARCHIVE, ImportOptions
from nock.importing.report import Report
from nock.importing.splitting import SPLIT, split_in, with_splits
from nock.importing.tables import TablePlan
from nock.store.location import Location
from nock.system import messages, patterns, settings
from nock.system.buckets import reaching

_FEW = 10


def plan(
    location: Location, paths: dict[str | None, list[str]], options: ImportOptions, thorough: bool
) -> TablePlan | FolderPlan:
    report, found = Report(), []
    for split, listed in paths.items():
        named = split and check_split(split)
        found += [
            entry._replace(split=named or entry.split)
            for path in listed
            for entry in _entries(path, location, options, report)
        ]
    found = list({(entry.split, entry.path): entry for entry in found}.values())
    kind = _kind(found, paths, options)
    if _only_illustrate(found, kind, options):
        kind = "table"
    wanted = [entry for entry in found if entry.family == kind]
    beside = [entry for entry in found if entry.family == "table"] if kind != "table" else []
    report.ignored += [entry.name for entry in found if entry.family != kind and entry.family != "table"]
    if not all(entry.split for entry in wanted):
        wanted = with_splits(_one_config(wanted, kind, options, report), kind, report)
    given = {path for listed in paths.values() for path in listed}
    if kind == "table" and not all(entry.path in given for entry in wanted):
        wanted = without_copies(wanted, options, report)
    if bare := [split for split in paths if split and all(entry.split != split for entry in wanted)]:
        raise InvalidValueError(
            f"The split {bare[0]!r} has no {kind} files, as the others have: {messages.redact(paths[bare[0]][0])}."
        )
    made: TablePlan | FolderPlan
    join = Join(kind, wanted, beside, options, report) if kind != "table" else None
    if join and _are_examples(join, options):
        made = FolderPlan(join, options, report)
    else:
        report.ignored += [entry.name for entry in beside]
        made = TablePlan(wanted, options, report)
    if thorough:
        made.survey()
    return made


def _are_examples(join: Join, options: ImportOptions) -> bool:
    """Whether each file is one example, and not a table of them."""
    in_classes = any(entry.folder and "=" not in entry.folder for entry in join.entries)
    if join.kind == "text":
        return bool(join.beside or any(entry.folder for entry in join.entries))
    return _is_media(join.kind) or (options.format is None and bool(in_classes or join.naming))


def _one_config(entries: list[Entry], kind: str, options: ImportOptions, report: Report) -> list[Entry]:
    """Folders such as `en/` and `fr/`, each with splits of its own, are datasets apart. Dates are parts of one."""
    tops = {
        top: None
        for entry in entries
        if (top := entry.name.rpartition("/")[0].partition("/")[0])
        and re.fullmatch(r"[^\d=]*\d{0,2}", top)
        and re.search(r"[^\W\d_]", top)
        and not split_in(top)
        and any(map(split_in, entry.name.split("/")[1:]))
    }
    is_numbered = len({re.sub(r"\d", "", top) for top in tops}) < 2
    if options.config is not None and (own := [e for e in entries if e.name.startswith(f"{options.config}/")]):
        return [entry._replace(name=entry.name.partition("/")[2]) for entry in own]
    if kind == "table" and not is_numbered:
        raise unknown("config", options.config, tops) if options.config else cards.several_configs(list(tops))
    if options.config not in (None, "default") and "config" not in report.notes:
        raise unknown("config", options.config, tops, advice="These files declare no configs.")
    return entries


def _entries(path: str, location: Location, options: ImportOptions, report: Report) -> Iterator[Entry]:
    name = None
    if re.match("https?://", path) or (settings.is_url(path) and ARCHIVE.search(path)):
        path, name = _downloaded(path, location)
    listed = _remote(path, location.root) if settings.is_url(path) else _local(path, location.root)
    alone = len(listed) == 1 and listed[0][0] == path
    if is_archive := bool(alone and ARCHIVE.search(name or path)):
        downloads = download_manager(location, BuildOptions()).download_dir
        folder = archives.extract(Path(path), downloads / location.name, options.encoding)
        if not folder.is_dir():
            raise InvalidValueError(f"{path} is not a tar or zip archive, or is damaged.")
        listed, alone = _local(str(folder), ""), False
    if not listed:
        raise MissingFileError(f"There are no files in {messages.redact(path)}.")
    if alone:
        return iter([_entry(path, name or listed[0][1], listed[0][2], options.format)])
    entries = [_entry(*each, options.format) for each in sorted(listed, key=lambda each: natural(each[1]))]
    if is_archive and len({each.name.partition("/")[0] for each in entries if "/README.md" in each.name}) == 1:
        entries = _unwrapped(entries, True)
    entries = layouts.own_files(entries, path, options, report)
    layouts.check_shards(entries, path)
    entries = _unwrapped(entries, is_archive)
    return (entry._replace(folder=entry.name.rpartition("/")[0].partition("/")[0]) for entry in entries)


def _downloaded(url: str, location: Location) -> tuple[str, str]:
    """The file, and a name with a suffix, which is the server's own if the URL has none."""
    fetcher = fetcher_for(location, BuildOptions.afresh())
    path, resource = fetcher.fetch(Resource(url), threading.Event())
    is_telling = ARCHIVE.search(resource.file) or _entry("", resource.file, 0, None).format
    with open(path, "rb") as file:
        is_page = pages.is_page(file.read(4096))
    if is_page:
        path.unlink()
        raise DownloadError(f"Cannot import {messages.redact(url)}: {pages.PROBLEM}.")
    return str(path), resource.file if is_telling else fetcher.names.get(url) or resource.file


def _unwrapped(entries: list[Entry], is_archive: bool) -> list[Entry]:
    """An archive usually wraps everything in one folder."""
    while len(tops := {entry.name.partition("/")[0] for entry in entries}) == 1 and all(
        "/" in entry.name for entry in entries
    ):
        top = tops.pop()
        if re.fullmatch(f"{SPLIT}|.+=.*", top, re.IGNORECASE) or not (
            is_archive or any(entry.name.count("/") > 1 for entry in entries)
        ):
            break
        entries = [entry._replace(name=entry.name[len(top) + 1 :]) for entry in entries]
    return entries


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
    base, tops = patterns.local(path)
    if root and not is_within(path, root):
        tops = [top for top in tops if not is_within(top, root)]
    root = root and os.path.realpath(root)
    files = dict.fromkeys(file for top in tops for file in _walk(top, root, frozenset()))
    return [
        (file, os.path.relpath(file, base).replace(os.sep, "/"), os.path.getsize(file) if os.path.exists(file) else 0)
        for file in files
    ]


def _walk(path: str, root: str, above: frozenset[str]) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
    elif os.path.basename(path) != ".git" and (real := os.path.realpath(path)) not in above | {root}:
        try:
            names = os.listdir(path)
        except OSError as error:
            raise InvalidValueError(f"Cannot read the folder {path}: {error.strerror}.") from None
        for name in names:
            yield from _walk(os.path.join(path, name), root, above | {real})


def _remote(url: str, root: str) -> list[tuple[str, str, int]]:
    with reaching(url, "list") as (fs, path):
        base, found = patterns.remote(fs, path)
        files = [
            (url if name == path else fs.unstrip_protocol(name), name[len(base) + 1 :], facts["size"])
            for name, facts in found.items()
            if facts["type"] == "file" and not name.endswith("/")
        ]
    return [file for file in files if url.startswith(f"{root}/") or not file[0].startswith(f"{root}/")]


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
