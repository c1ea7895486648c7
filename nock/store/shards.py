"""The shards that a table reads: all mapped at once if they are local, and fetched as needed from a bucket."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from nock import columns
from nock.columns import arrow
from nock.errors import StorageError
from nock.store import manifest
from nock.store.splits import Shard
from nock.system import settings
from nock.system.folders import Folder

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
    """Keeps as many shards mapped as the cache may hold. A thread fills up to half of that with those expected next."""

    def _open(self) -> None:
        self._pid = os.getpid()
        self._expected: dict[int, None] = {}  # In order.
        self._unread: set[int] = set()  # Fetched ahead, and so not to be dropped.
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    def narrowed(self, names: Sequence[str]) -> LocalShards:
        return RemoteShards(self.folder, self.pieces, names)

    def _size(self, indices: Iterable[int]) -> int:
        return sum(self.pieces[index][0].bytes for index in indices)

    def _held(self, index: int) -> Any:
        from nock.store import shard_cache

        missing = (found := self._columns.get(index)) is None
        if missing:
            found = self._parse(index, shard_cache.fetch(self.folder, self.pieces[index][0]))
        with self._lock:
            self._columns.pop(index, None)
            self._columns[index] = found  # The most recently used are last.
            excess = self._size(self._columns) - settings.cache_size() if missing else 0
            for oldest in [each for each in self._columns if each not in self._unread][:-1] if excess > 0 else ():
                if excess > 0:
                    excess -= self._size([oldest])
                    del self._columns[oldest]
        return found

    def columns(self, index: int) -> Any:
        if self._pid != os.getpid():  # A forked child has none of its parent's threads.
            self._open()
        found = self._held(index)
        with self._lock:
            self._unread.discard(index)
            self._expected.pop(index, None)
        self.expect(())
        return found

    def gather(self, which: np.ndarray | None, local: np.ndarray) -> Any:
        needed, among = ([0], None) if which is None else np.unique(which, return_inverse=True)
        parts = [self.columns(int(index)) for index in needed]
        return columns.gatherer(parts)(None if among is None else among.astype(np.int64), local)

    def expect(self, indices: Iterable[int]) -> None:
        if self._pid != os.getpid():
            self._open()
        with self._lock:
            self._expected |= dict.fromkeys(index for index in indices if index not in self._columns)
            if self._thread is None and self._next() is not None:
                self._thread = threading.Thread(target=self._fetch_ahead, name="nock-fetch", daemon=True)
                self._thread.start()

    def _next(self) -> int | None:
        index = next(iter(self._expected), None)
        return None if index is None or self._size([*self._unread, index]) > settings.cache_size() // 2 else index

    def _fetch_ahead(self) -> None:
        while True:
            with self._lock:
                if (index := self._next()) is None:
                    self._thread = None
                    return
                del self._expected[index]
                self._unread.add(index)
            try:
                self._held(index)
            except Exception:  # The reader meets the same failure when it gets there, and reports it.
                with self._lock:
                    self._expected.clear()
