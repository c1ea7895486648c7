"""What a path or a glob matches, here or at a URL. A name that exists is taken as it is, whatever is in it."""

import glob
import os
from typing import Any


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
