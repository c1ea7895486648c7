"""Finding, verifying and removing prepared datasets."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator

from nock.core.builder import DatasetBuilder, StoredBuilder
from nock.errors import DamagedDataError, NotPreparedError, StorageError
from nock.store import manifest
from nock.store.splits import Shard
from nock.system import messages, settings
from nock.system.folders import MANIFEST, Folder, open_folder


def prepared(root: str, name: str = "*") -> Iterator[StoredBuilder]:
    """Every dataset and trial under a data folder, or those of one name."""
    for place in open_folder(root).manifests(name):
        if match := re.fullmatch(r"([^/]+)/(?:([^/]+)/)?(\d+\.\d+\.\d+)(?:-trial(\d+))?", place):
            yield StoredBuilder(root, match[1], match[2], match[3], int(match[4]) if match[4] else None)


def shards_of(stored: dict[str, object]) -> list[Shard]:
    return [Shard(**shard) for split in stored["splits"].values() for shard in split["shards"]]  # type: ignore[attr-defined]


def verify(folder: Folder) -> tuple[list[Shard], list[DamagedDataError]]:
    """Reads every byte. Gives the shards, and an error for each file that is not what was written."""
    from nock.store.writing import sha256

    stored = manifest.read(folder)
    if stored is None:
        raise NotPreparedError(f"Nothing is prepared in {folder}: it has no {MANIFEST}. Run `nock prepare`.")
    shards, sizes, problems = shards_of(stored), folder.sizes(), []
    with messages.bar("Verifying", total=sum(shard.bytes for shard in shards), unit="B") as bar:
        for shard in shards:
            if sizes.get(shard.file) != shard.bytes:
                cause = (
                    f"it has {sizes[shard.file]} bytes, not {shard.bytes}" if shard.file in sizes else "it is missing"
                )
                problems.append(manifest.damaged(folder, shard.file, cause))
            elif sha256([folder.read(shard.file) or b""]) != shard.sha256:
                problems.append(manifest.damaged(folder, shard.file, "its SHA-256 is not the one in the manifest"))
            bar.update(shard.bytes)
    return shards, problems


def locked(builder: DatasetBuilder, *, wait: bool = True) -> contextlib.AbstractContextManager[bool]:
    """The right to write in a dataset's folder. A bucket has no locks, and needs none."""
    from nock.system import locks

    if settings.is_url(builder._root):
        return contextlib.nullcontext(True)
    return locks.hold(builder._root, builder.data_dir, wait=wait)


def remove(builder: DatasetBuilder) -> int:
    """Deletes the files that nock wrote for a dataset, the manifest first, and gives their size."""
    folder = builder._folder
    with locked(builder):
        before = folder.sizes()
        folder.delete([MANIFEST])
        if folder.read(MANIFEST) is not None:
            raise StorageError(f"Cannot delete {folder.path(MANIFEST)}.")
        folder.delete([*folder.leftovers(set()), *([] if folder.is_local else ["retired.json"])])
        freed = sum(before.values()) - sum(folder.sizes().values())
        place = builder.data_dir
        with contextlib.suppress(OSError):
            while folder.is_local and place != builder._root:
                os.rmdir(place)
                place = os.path.dirname(place)
    return freed
