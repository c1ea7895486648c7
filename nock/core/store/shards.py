"""The shards that a table reads: all mapped at once if they are local, and fetched as needed from a bucket."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from nock import arrow, columns
from nock.core import settings
from nock.core.splits import Shard
from nock.core.store import manifest
from nock.core.store.folder import Folder
from nock.errors import StorageError

Piece = tuple[Shard, int, int]  # The rows from start to stop of a shard.


class LocalShards:
    """Everything is mapped on opening, so a rebuild or removal cannot take data from under a reader."""

    def __init__(self, folder: Folder, pieces: Sequence[Piece], names: Sequence[str]) -> None:
        self.folder, self.pieces, self.names = folder, pieces, names
        self._columns: dict[int, Any] = {}
        self._gather: columns.Gatherer | None = None
        self._open()

    def _open(self) -> None:
        self._buffers = {shard: self._map(shard) for shard in dict.fromkeys(shard for shard, _, _ in self.pieces)}

    def __reduce__(self) -> Any:
        return type(self), (self.folder, self.pieces, self.names)

    def narrowed(self, names: Sequence[str]) -> LocalShards:
        other = object.__new__(type(self))
        vars(other).update(vars(self), names=names, _columns={}, _gather=None)
        return other

    def _map(self, shard: Shard) -> pa.Buffer:
        try:
            with pa.memory_map(self.folder.path(shard.file)) as file:
                if file.size() != shard.bytes:
                    raise manifest.damaged(self.folder, shard.file, f"it has {file.size()} bytes, not {shard.bytes}")
                return file.read_buffer()
        except FileNotFoundError:
            raise manifest.damaged(self.folder, shard.file, "it is missing") from None
        except OSError as error:
            raise StorageError(f"Cannot map {self.folder.path(shard.file)}: {error}") from error

    def _parse(self, index: int, buffer: pa.Buffer) -> Any:
        shard, start, stop = self.pieces[index]
        try:
            batch = pa.ipc.open_file(buffer).get_batch(0)
            batch.validate()
            whole = {name: arrow.from_array(batch.column(name)) for name in self.names}
            if any(columns.count(column) != shard.rows for column in whole.values()):
                raise ValueError(f"it does not hold {shard.rows} rows")
            return whole if stop - start == shard.rows else columns.cut(whole, start, stop)
        except (pa.ArrowException, OSError, ValueError, TypeError, LookupError) as error:
            raise manifest.damaged(self.folder, shard.file, error) from None

    def columns(self, index: int) -> Any:
        if index not in self._columns:
            self._columns[index] = self._parse(index, self._buffers[self.pieces[index][0]])
        return self._columns[index]

    def gather(self, which: np.ndarray | None, local: np.ndarray) -> Any:
        if self._gather is None:
            self._gather = columns.gatherer([self.columns(index) for index in range(len(self.pieces))])
        return self._gather(which, local)

    def expect(self, indices: Iterable[int]) -> None:
        pass


class RemoteShards(LocalShards):
    """Keeps as many shards mapped as the cache may hold, and fetches those that are expected on a thread."""

    def _open(self) -> None:
        self._pid = os.getpid()
        self._ahead: list[int] = []
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    def columns(self, index: int) -> Any:
        found = self._columns.pop(index, None)
        if found is None:
            from nock.core.store import shard_cache

            found = self._parse(index, shard_cache.fetch(self.folder, self.pieces[index][0]))
        self._columns[index] = found
        held = list(self._columns)
        excess = sum(self.pieces[each][0].bytes for each in held) - settings.cache_size()
        while excess > 0 and len(held) > 1:
            excess -= self.pieces[held[0]][0].bytes
            self._columns.pop(held.pop(0), None)
        return found

    def gather(self, which: np.ndarray | None, local: np.ndarray) -> Any:
        needed, among = ([0], None) if which is None else np.unique(which, return_inverse=True)
        parts = [self._columns.get(index) or self.columns(index) for index in map(int, needed)]
        return columns.gatherer(parts)(None if among is None else among.astype(np.int64), local)

    def expect(self, indices: Iterable[int]) -> None:
        if self._pid != os.getpid():  # A forked child has none of its parent's threads.
            self._open()
        with self._lock:
            self._ahead += [index for index in indices if index not in self._columns and index not in self._ahead]
            if self._ahead and self._thread is None:
                self._thread = threading.Thread(target=self._fetch_ahead, name="nock-fetch", daemon=True)
                self._thread.start()

    def _fetch_ahead(self) -> None:
        while True:
            with self._lock:
                if not self._ahead:
                    self._thread = None
                    return
                index = self._ahead.pop(0)
            try:
                self.columns(index)
            except Exception:  # The reader meets the same failure when it gets there, and reports it.
                with self._lock:
                    self._ahead.clear()
