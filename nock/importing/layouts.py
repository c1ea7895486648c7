"""Which files in a folder hold the dataset's rows, as the programs that write such folders have it."""

from __future__ import annotations

import fnmatch
import json
import os
import posixpath
import re
from typing import Any
from urllib.parse import unquote

from nock.errors import InvalidValueError, NotPreparedError
from nock.importing import cards
from nock.importing.entries import Entry
from nock.importing.options import ImportOptions
from nock.importing.report import Report
from nock.store import files
from nock.system import messages, settings
from nock.system.messages import some

SHARD = re.compile(r"(.*?)[-_.]?(\d+)-of-(\d+)(.*)")
_JUNK = re.compile(
    r"(^|/)(\.|__MACOSX/|__pycache__/|@eaDir/|_temporary/|_tmp\.|~\$|(thumbs\.db|desktop\.ini)$)|\._COPYING_$",
    re.IGNORECASE,
)
_PAPERS = re.compile(
    r"(readme|licen[cs]e|copying|citation|notice|dataset_infos?|dataset_dict|state|croissant)(\.(txt|json))?",
    re.IGNORECASE,
)
_LOGS = {
    "Delta Lake": r"(^|/)_delta_log/",
    "Iceberg": r"(^|/)metadata/[^/]*\.metadata\.json(\.gz)?$",
    "Hudi": r"(^|/)\.hoodie/",
}


def own_files(entries: list[Entry], path: str, options: ImportOptions, report: Report) -> list[Entry]:
    """`entries` is all that `path` matched. Those that are kept have a split, if the folder declares one."""
    _refuse_logged_table(entries, path)
    if tfds := next((each for each in entries if re.search(r"\.tfrecord-\d+-of-\d+$", each.name)), None):
        raise InvalidValueError(
            f"To read what TFDS has prepared, load {os.path.dirname(str(tfds))} itself, with no options."
        )
    kept = _without_prepared(entries)
    card = cards.read(kept)
    if declared := cards.declared(kept, card, options.config, report):
        report.notes["config"] = f"README.md chose the files of the config {options.config or 'that is its default'}."
    kept = declared or _saved_to_disk(kept) or kept
    kept = [each for each in kept if each.split or not is_paper(each.name)]
    # Spark and Hive hide what starts with an underscore. Cameras, and folders of classes, do not.
    tables = [each for each in kept if each.family == "table"]
    hidden = {each for each in tables if re.search(r"(^|/)_[^/=]*(/|$)", each.name) and not each.split}
    if len(hidden) < len(tables):
        kept = [each for each in kept if each not in hidden]
    # The Hub's own conversion has a folder for each config, and no README.
    if (
        (card or report.commit)
        and "/convert" not in unquote(path)
        and (declared or options.config in (None, "default"))
    ):
        kept = cards.by_the_hubs_rules(kept, entries, path)
    report.ignored += sorted({each.name for each in entries} - {each.name for each in kept})
    return kept


def is_paper(name: str) -> bool:
    """Whether a file is clutter, or is about the data."""
    return bool(_JUNK.search(name) or _PAPERS.fullmatch(posixpath.basename(name)))


def _base(entry: Entry) -> str:
    return posixpath.basename(entry.name)


def _json(entry: Entry) -> dict[str, Any]:
    try:
        found = json.loads(entry.read())
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def _refuse_logged_table(entries: list[Entry], path: str) -> None:
    """Such a table keeps the files of rows that were deleted or rewritten, and its log says which count."""
    names = [entry.name for entry in entries]
    if not settings.is_url(path) and any(entry.format == "parquet" for entry in entries):
        folder = os.path.dirname(entries[0].path)
        for _ in range(entries[0].path.count("=") + 2):  # A glob, or one partition, may lie within a table.
            for log in ("_delta_log", "metadata", ".hoodie"):
                if os.path.isdir(place := os.path.join(folder, log)):
                    names += [f"{log}/{name}" for name in os.listdir(place)]
            folder = os.path.dirname(folder) if re.search("=|^data$", os.path.basename(folder)) else folder
    for kind, pattern in _LOGS.items():
        if any(map(re.compile(pattern).search, names)):
            raise InvalidValueError(
                f"{messages.redact(path)} is a table of {kind}, whose files are not its rows. Read it with its own "
                "library, and give the result to Dataset.from_arrow or save it as Parquet."
            )


def _without_prepared(entries: list[Entry]) -> list[Entry]:
    """Shards mean little without their manifest, and an earlier build may have left others beside them."""
    manifests = [each for each in entries if _base(each) == "manifest.json" and _json(each).get("format") == "nock"]
    stopped = {
        each.name.rpartition("/")[0]
        for each in entries
        if re.fullmatch(files.SHARD, _base(each)) and not _JUNK.search(each.name)
    }
    stopped -= {each.name.rpartition("/")[0] for each in manifests}
    has_staging = any(re.search(r"(^|/)\.(staging|locks)/", each.name) for each in entries)
    if (stopped and (has_staging or not entries[0].is_local)) or (
        entries and all(re.search(r"(^|/)\.(staging|locks)/", each.name) for each in entries)
    ):
        raise NotPreparedError(
            f"These files, such as {entries[-1]}, are from a save or a build that has not finished. Run it again."
        )
    folders = tuple(each.name.removesuffix("manifest.json") for each in manifests)
    kept = [each for each in entries if not each.name.startswith(folders)]
    if manifests and not any(each.format and not _JUNK.search(each.name) for each in kept):
        raise InvalidValueError(
            f"These are data that nock has stored: {some(os.path.dirname(str(each)) for each in manifests)}. Load a "
            "prepared dataset by its own folder, with no options. A cache is opened by its pipeline."
        )
    return kept


def _saved_to_disk(entries: list[Entry]) -> list[Entry]:
    """Hugging Face's `save_to_disk` lists its files in state.json. Others there are the caches of later steps."""
    by_name, found = {entry.name: entry for entry in entries}, []
    for state in (entry for entry in entries if _base(entry) == "state.json"):
        folder = posixpath.dirname(state.name)
        above = by_name.get(posixpath.join(posixpath.dirname(folder), "dataset_dict.json")) if folder else None
        split = posixpath.basename(folder) if above else None
        if above and split not in _json(above).get("splits", ()):
            continue
        for file in _json(state).get("_data_files", ()):
            if (name := posixpath.join(folder, file["filename"])) not in by_name:
                raise InvalidValueError(f"{state} lists {file['filename']}, which is not there.")
            found.append(by_name[name]._replace(split=split))
    return found


def check_shards(entries: list[Entry], path: str) -> None:
    """Files called `00001-of-00004` must be all of their set, unless the user's pattern leaves the others out."""
    sets: dict[tuple[str, str], dict[int, dict[int, re.Match[str]]]] = {}
    for entry in entries:
        folder, _, name = entry.path.rpartition("/")
        if entry.format and (match := SHARD.fullmatch(name)):
            key = f"{folder}/{match[1]}", entry.format
            sets.setdefault(key, {}).setdefault(int(match[3]), {})[int(match[2])] = match
    for (stem, _), totals in sets.items():
        total, held = max(totals.items())
        if len(totals) > 1:
            problem = f"The files {messages.redact(stem)}… are from several sets, of {some(sorted(totals))} files."
        elif len(held) < total:
            first, like = int(total in held), next(iter(held.values()))
            number = next(number for number in range(first, first + total) if number not in held)
            absent = f"{like.string[: like.start(2)]}{number:0{len(like[2])}}{like.string[like.end(2) :]}"
            pattern = posixpath.basename(path)
            if re.search(r"[*?[]", pattern) and not os.path.exists(path) and not fnmatch.fnmatchcase(absent, pattern):
                continue
            problem = f"{absent} is missing: {messages.redact(path)} has {len(held)} of its set's {total} files."
        else:
            continue
        raise InvalidValueError(
            problem, advice="To read only some files, list them in {}.", options=[("data_files", ...)]
        )
