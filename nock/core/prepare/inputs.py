"""What a user's dataset is made from: its code, and its files."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import os
from collections.abc import Iterable, Iterator
from typing import Any

from nock.core.prepare.fingerprint import Fingerprint
from nock.core.prepare.recipe import Recipe
from nock.system import messages, settings


def code_of(recipe: Recipe) -> Fingerprint:
    code = Fingerprint(recipe.package)
    for name, value in recipe.code().items():
        code.add(name, value)
    return code


def stamp(path: str, root: str) -> str | None:
    """A digest of the names, sizes and times of the files at a path, leaving out nock's own. None if it is gone."""
    if path.startswith(("http://", "https://")):
        return None
    if settings.is_url(path):
        from nock.system.buckets import reaching

        with reaching(path, "list") as (fs, inner):
            found = fs.glob(inner, detail=True) if "*" in inner else fs.find(inner, detail=True)
            marks = ("size", "ETag", "mtime", "LastModified", "created")
            files: Any = [(name, *[str(facts.get(mark)) for mark in marks]) for name, facts in found.items()]
    else:
        matches = [path] if os.path.exists(path) else glob.glob(path, recursive=True)
        files = [file for match in matches for file in _walk(match, match.removeprefix(path), root, set())]
    return hashlib.sha256(ascii(sorted(files)).encode()).hexdigest()[:16] if files else None


def _walk(path: str, name: str, root: str, above: set[tuple[int, int]]) -> Iterator[tuple[str, int, int]]:
    with contextlib.suppress(OSError, ValueError):
        status = os.stat(path)
        if not os.path.isdir(path):
            yield name, status.st_size, status.st_mtime_ns
        elif path != root and (status.st_dev, status.st_ino) not in above:
            for child in os.listdir(path):
                if not child.startswith(".") and child != "__pycache__":
                    yield from _walk(
                        os.path.join(path, child), f"{name}/{child}", root, above | {(status.st_dev, status.st_ino)}
                    )


class Watch:
    """Notes the inputs of a build. A variable or a guessed file that the build itself changes is none of them."""

    def __init__(self, root: str, recipe: Recipe) -> None:
        self._root, self._recipe, self.code = root, recipe, code_of(recipe)
        self._known: dict[str, str | None] = {}
        self._guessed: dict[str, str | None] = {}
        self.guess(path for path in self.code.paths if os.path.isfile(path))

    def know(self, paths: Iterable[str]) -> None:
        for path in set(paths) - self._known.keys():
            self._known[path] = stamp(path, self._root)

    def guess(self, paths: Iterable[str]) -> list[str | None]:
        """Notes whichever of these texts name something on disk, and gives their stamps."""
        root, stamps = self._root, []
        for path in sorted(os.path.abspath(path) for path in paths if path.strip("./\\") and os.path.exists(path)):
            if not path.startswith(root + os.sep):
                if path not in self._guessed:
                    self._guessed[path] = stamp(path, root)
                stamps.append(self._guessed[path])
        return stamps

    @property
    def key(self) -> str:
        return str(Fingerprint().add("", (str(self.code), sorted(self._known.items()))))

    def inputs(self, pinned: Iterable[object]) -> dict[str, Any]:
        if self._recipe.published:
            return {}
        root, after = self._root, code_of(self._recipe).digests
        covered = tuple(path + os.sep for path in self._known)
        unsure = {path for path in self._guessed.keys() - set(map(str, pinned)) if not path.startswith(covered)}
        steady = {path: self._guessed[path] for path in sorted(unsure) if stamp(path, root) == self._guessed[path]}
        code = {name: digest for name, digest in self.code.digests.items() if after.get(name) == digest}
        return {
            "code": code,
            "files": {path: mark for path, mark in (steady | self._known).items() if messages.redact(path) == path},
        }
