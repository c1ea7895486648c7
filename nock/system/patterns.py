"""What a path or a glob matches, here or at a URL. A name that exists is taken as it is, whatever is in it."""

import glob
import os
import re
from typing import Any

from nock.errors import InvalidValueError

MOST_NAMES = 1_000_000


def local(path: str) -> tuple[str, list[str]]:
    """The deepest folder that the pattern spells out, and its matches."""
    if os.path.exists(path):
        return path, [path]
    base = os.path.dirname(path)
    while not os.path.isdir(base) and base != os.path.dirname(base):
        base = os.path.dirname(base)
    found = glob.glob(path[len(base) :].lstrip(os.sep), root_dir=base, recursive=True)
    return base, [os.path.join(base, name) for name in found]


def remote(fs: Any, path: str) -> tuple[str, dict[str, dict[str, Any]]]:
    """The folder that names are counted from, and what the file system knows of each match."""
    if "*" not in path and ((found := fs.find(path, detail=True)) or not glob.has_magic(path)):
        return path.rpartition("/")[0] if path in found else path.rstrip("/"), found
    base = path
    while glob.has_magic(base):
        base = base.rpartition("/")[0]
    found = fs.glob(path, detail=True)
    for folder in [name for name, facts in found.items() if facts["type"] == "directory" and "**" not in path]:
        found |= fs.find(folder, detail=True)
    return base, found


def mark_of(facts: dict[str, Any]) -> str:
    """What changes with a file's content, among the facts that its file system gives both alone and in a listing."""
    if facts.get("ETag") in ("", '""') and "LastModified" in facts:  # Only a listing has the fraction of a second.
        return str(int(facts["LastModified"].timestamp()))
    name = next(
        (
            name
            for name in ("ETag", "etag", "generation", "mtime", "updated", "last_modified", "modify", "created")
            if facts.get(name)
        ),
        "size",
    )
    value = facts[name]
    return (
        f"{value.timestamp() if hasattr(value, 'timestamp') else value:.3f}"
        if name == "created" and not isinstance(value, str)
        else str(value)
    )


def expanded(pattern: str) -> list[str]:
    """The names that `{000..127}` and `{a,b}` stand for, as a shell has them."""
    match = re.search(r"\{(?:(\d+)\.\.(\d+)|([^{}]*,[^{}]*))}", pattern)
    if not match or os.path.exists(pattern):
        return [pattern]
    width = len(match[1]) if match[1] and match[1].startswith("0") else 0
    numbers = range(int(match[1]), int(match[2]) + 1) if match[1] else range(0)
    rests = expanded(pattern[match.end() :])
    if max(len(numbers), 1) * len(rests) > MOST_NAMES:
        raise InvalidValueError(f"A list in braces stands for more names than the limit of {MOST_NAMES:,}.")
    words = match[3].split(",") if match[3] else [f"{number:0{width}}" for number in numbers]
    return [pattern[: match.start()] + word + rest for word in words for rest in rests]
