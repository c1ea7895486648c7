"""Local copies of a bucket's shards, shared by the processes of a machine. The least recently used go first."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re

import pyarrow as pa

from nock.errors import StorageError
from nock.store import manifest
from nock.store.splits import Shard
from nock.system import locks, settings
from nock.system.atomic import replacing
from nock.system.folders import Folder, check_space, writing


def fetch(folder: Folder, shard: Shard) -> pa.Buffer:
    """A shard's verified bytes, mapped. They stay readable if the copy is then evicted."""
    root = os.path.join(settings.local_dir(folder.location), "shards")
    path = os.path.join(root, f"{shard.sha256}.arrow")
    # Shards share 256 locks, so that lock files do not pile up.
    with locks.hold(root, os.path.join(root, shard.sha256[:2]), quiet=True):
        with contextlib.suppress(FileNotFoundError), pa.memory_map(path) as file:
            if file.size() == shard.bytes:
                with contextlib.suppress(OSError):
                    os.utime(path)
                return file.read_buffer()
        with contextlib.ExitStack() as held, writing(root):
            with replacing(path, f"{path}.part") as part:
                _reserve(root, str(part), shard.bytes)
                _copy(folder, shard, str(part))
                held.enter_context(locks.hold(root, root, quiet=True))  # Nothing evicts it before it is mapped.
            with pa.memory_map(path) as file:
                return file.read_buffer()


def _reserve(root: str, path: str, size: int) -> None:
    """Makes a file of its full size at once, so that other processes count it."""
    with locks.hold(root, root, quiet=True), writing(root):
        files = []
        for entry in os.scandir(root):
            with contextlib.suppress(FileNotFoundError):
                if re.fullmatch(r"[0-9a-f]{64}\.arrow(\.part)?", entry.name):
                    files.append((entry.stat().st_mtime, entry.stat().st_size, entry.name))
        excess = sum(held for _, held, _ in files) + size - settings.cache_size()
        for _, held, name in sorted(files):
            if excess > 0 and _evict(root, name):
                excess -= held
        check_space(root, size)
        with open(path, "wb") as file:
            file.truncate(size)


def _evict(root: str, name: str) -> bool:
    """A part whose lock is free was left by a process that died."""
    part = name.endswith(".part")
    lock = locks.hold(root, os.path.join(root, name[:2]), wait=False) if part else contextlib.nullcontext(True)
    with lock as free, contextlib.suppress(OSError):
        if free:
            os.remove(os.path.join(root, name))
    return not os.path.exists(os.path.join(root, name))


def _copy(folder: Folder, shard: Shard, path: str) -> None:
    data = folder.read(shard.file)
    if data is None:
        raise manifest.damaged(folder, shard.file, "it is missing")
    if hashlib.sha256(data).hexdigest() != shard.sha256:
        raise manifest.damaged(folder, shard.file, "its SHA-256 is not the one in the manifest")
    try:
        with open(path, "r+b") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise StorageError(
            f"Cannot write {path}: {error.strerror}. Choose another folder with NOCK_CACHE_DIR."
        ) from error
