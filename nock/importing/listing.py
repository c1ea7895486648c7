"""From a path, glob or URL to the files that it stands for."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from nock.core.prepare.build import BuildOptions, fetcher_for
from nock.core.prepare.inputs import is_within
from nock.download import archives, hub, pages
from nock.download.resource import Resource
from nock.errors import DownloadError, InvalidValueError, MissingFileError
from nock.importing import arrangements, cards, formats, layouts
from nock.importing.entries import Entry, natural
from nock.importing.options import ARCHIVE, ImportOptions
from nock.importing.remote import mark_of_local
from nock.importing.report import Report
from nock.importing.splitting import SPLIT
from nock.store.location import Location
from nock.system import messages, patterns, settings
from nock.system.buckets import reaching

PARALLEL_REQUESTS = 48
_MOST_TAILS = 10_000


class _File(NamedTuple):
    path: str
    name: str
    size: int
    mark: str


def entries(path: str, location: Location, options: ImportOptions, report: Report, in_place: bool) -> list[Entry]:
    """With `in_place`, nothing is downloaded or unpacked."""
    listed, alone = _listed(path, location, options, report, in_place)
    if is_archive := bool(alone and ARCHIVE.search(listed[0].name) and options.format != "webdataset"):
        if in_place and (options.format or listed[0].name.lower().endswith(".zip")):
            raise InvalidValueError(f"{messages.redact(path)} is an archive, and must be loaded without streaming.")
        is_archive = not in_place
    if is_archive:
        file = Path(listed[0].path if not hub.is_hub(path) else hub.download(hub.parse(listed[0].path)))
        folder = archives.extract(file, fetcher_for(location, BuildOptions()).folder / location.name, options.encoding)
        if not folder.is_dir():
            raise InvalidValueError(f"{messages.redact(path)} is not a tar or zip archive, or is damaged.")
        listed, alone = _local(str(folder), ""), False
    if not listed:
        raise MissingFileError(f"There are no files in {messages.redact(path)}.")
    found = _with_formats(sorted(listed, key=lambda file: natural(file.name)), options)
    if alone:
        return [_with_companion(found[0], {}, location)]
    if is_archive and len({each.name.partition("/")[0] for each in found if "/README.md" in each.name}) == 1:
        found = _unwrapped(found, True)
    by_path = {entry.path: entry for entry in found}
    kept = layouts.own_files(found, path, options, report)
    layouts.check_shards(kept, path)
    kept = _unwrapped([_with_companion(entry, by_path, location) for entry in kept], is_archive)
    return [entry._replace(folder=entry.name.rpartition("/")[0].partition("/")[0]) for entry in kept]


def _listed(
    path: str, location: Location, options: ImportOptions, report: Report, in_place: bool
) -> tuple[list[_File], bool]:
    """The files, and whether the path is that of the one file."""
    if hub.is_hub(path):
        return _on_the_hub(path, report)
    if re.match("https?://", path):
        from nock.download import ranges

        if ranges.is_listing(path):
            base, urls = ranges.listing(path)
            with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
                facts = list(pool.map(ranges.facts, urls))
            return [
                _File(url, unquote(url[len(base) :]), *each[:2]) for url, each in zip(urls, facts, strict=True)
            ], False
        if in_place or options.format == "tokens":
            size, mark, name = _facts(path, report)
            return [_File(path, _telling(Resource(path).file, name), size, mark)], True
        return [_downloaded(path, location)], True
    if (
        settings.is_url(path)
        and ARCHIVE.search(path)
        and not (in_place or options.format == "webdataset" or "*" in path)
    ):
        return [_downloaded(path, location)], True
    listed = _remote(path, location.root) if settings.is_url(path) else _local(path, location.root)
    return listed, len(listed) == 1 and listed[0].path == path


def _facts(url: str, report: Report) -> tuple[int, str, str]:
    from nock.download import ranges

    name, tails = _by_suffix().get(Resource(url).file.rpartition(".")[2].lower()), report.tails
    if tails is None or len(tails) >= _MOST_TAILS or not (name and (count := formats.known()[name].tail_bytes)):
        return ranges.facts(url)
    facts, tails[url] = ranges.facts_and_tail(url, count)
    if not tails[url]:
        report.tails = None  # The server is not asked again for what it cannot give.
    return facts


def one_file(path: str) -> Entry | None:
    """The file at a path or URL, in a folder that need not be listed."""
    with contextlib.suppress(FileNotFoundError):
        if re.match("https?://", path):
            from nock.download import ranges

            size, mark, _ = ranges.facts(path)
        elif settings.is_url(path):
            with reaching(path, "read") as (fs, inner):
                size, mark = (facts := fs.info(inner))["size"], patterns.mark_of(facts)
        else:
            size, mark = mark_of_local(path)
        return Entry(path, path.rpartition("/")[2], size, None, None, mark=mark)
    return None


def _on_the_hub(url: str, report: Report) -> tuple[list[_File], bool]:
    place = hub.pinned(hub.parse(url))
    report.commit, sizes, inner = place.revision, hub.files(place), place.path.strip("/")
    base = re.split(r"[*?[]", inner)[0].rpartition("/")[0] if inner in sizes or re.search(r"[*?[]", inner) else inner
    wanted = cards.as_regex(inner if base != inner else f"{inner}/**".lstrip("/"))
    names = [inner] if inner in sizes else list(filter(wanted.fullmatch, sizes))
    files = [
        _File(str(place._replace(path=name)), name[len(base) :].lstrip("/"), sizes[name], place.revision)
        for name in names
    ]
    return files, inner in sizes


def _telling(own: str, given: str | None) -> str:
    """A name with a suffix, which is the server's if the URL has none."""
    return own if ARCHIVE.search(own) or _suffix(own) in _by_suffix() else given or own


def _downloaded(url: str, location: Location) -> _File:
    fetcher = fetcher_for(location, BuildOptions.afresh())
    path, resource = fetcher.fetch(Resource(url), threading.Event())
    with open(path, "rb") as file:
        is_page = pages.is_page(file.read(4096))
    if is_page:
        path.unlink()
        raise DownloadError(f"Cannot import {messages.redact(url)}: {pages.PROBLEM}.")
    return _File(str(path), _telling(resource.file, fetcher.names.get(url)), *mark_of_local(str(path)))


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


def _suffix(name: str) -> str:
    return re.sub(r"\.(gz|bz2|xz|zst)$", "", name.lower()).rpartition(".")[2]


def _with_formats(files: list[_File], options: ImportOptions) -> list[Entry]:
    known, given = formats.known(), None if options.format in arrangements.FORMATS else options.format
    own = [_by_suffix().get(_suffix(file.name)) for file in files]
    if given and known[given].is_last_resort and given in own:
        chosen = [given if each == given else None for each in own]
    elif given:
        chosen = [each if is_media(each) and not known[given].is_last_resort else given for each in own]
    else:
        # A tar or a .bin beside other data is seldom part of it.
        strong = [each if each and not known[each].is_last_resort else None for each in own]
        weak = [each if each and known[each].is_last_resort else None for each in own]
        others = [each for each, file in zip(strong, files, strict=True) if each and not layouts.is_paper(file.name)]
        is_outnumbered = set(others) <= {"json", "text"} and len(others) < sum(map(bool, weak))
        chosen = weak if is_outnumbered else strong
    return [
        Entry(file.path, file.name, file.size, each, each and (each if known[each].whole else "table"), mark=file.mark)
        for file, each in zip(files, chosen, strict=True)
    ]


def _with_companion(entry: Entry, others: dict[str, Entry], location: Location) -> Entry:
    suffix = entry.format and formats.known()[entry.format].companion
    if not suffix:
        return entry
    path = re.sub(r"\.\w+(?=$|\?)", suffix, entry.path, count=1)
    found = others.get(path)
    if found is None and path != entry.path and (not entry.is_local or os.path.isfile(path)):
        try:
            listed, alone = _listed(path, location, ImportOptions(), Report(), True)
        except DownloadError as error:
            if not re.search("HTTP 40[34]", str(error)):
                raise
            return entry
        found = Entry(*listed[0][:3], None, None, mark=listed[0].mark) if alone else None
    return entry._replace(companion=found)


@functools.cache
def _by_suffix() -> dict[str, str]:
    return {suffix: name for name, format in formats.known().items() for suffix in format.suffixes}


def is_media(name: str | None) -> bool:
    """Whether it is a format whose files never hold rows."""
    return name in formats.known() and not formats.known()[name].rows


def _local(path: str, root: str) -> list[_File]:
    if os.path.isfile(path):
        return [_File(path, os.path.basename(path), *mark_of_local(path))]
    base, tops = patterns.local(path)
    if root and not is_within(path, root):
        tops = [top for top in tops if not is_within(top, root)]
    files = dict.fromkeys(file for top in tops for file in _walk(top, frozenset([root and os.path.realpath(root)])))
    return [
        _File(
            file,
            os.path.relpath(file, base).replace(os.sep, "/"),
            *(mark_of_local(file) if os.path.exists(file) else (0, "")),
        )
        for file in files
    ]


def _walk(path: str, above: frozenset[str]) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
    elif os.path.basename(path) != ".git" and (real := os.path.realpath(path)) not in above:
        try:
            names = os.listdir(path)
        except OSError as error:
            raise InvalidValueError(f"Cannot read the folder {path}: {error.strerror}.") from None
        for name in names:
            yield from _walk(os.path.join(path, name), above | {real})


def _remote(url: str, root: str) -> list[_File]:
    with reaching(url, "list") as (fs, path):
        base, found = patterns.remote(fs, path)
        files = [
            _File(
                url if name == path else fs.unstrip_protocol(name),
                name[len(base) + 1 :],
                facts["size"],
                patterns.mark_of(facts),
            )
            for name, facts in found.items()
            if facts["type"] == "file" and not name.endswith("/")
        ]
    return [file for file in files if url.startswith(f"{root}/") or not file.path.startswith(f"{root}/")]
