"""A file at a URL, read by ranges. Each is fetched exactly, unless the reads run on in order."""

from __future__ import annotations

import io
import os
import re
import time
from collections.abc import Iterable
from typing import Any

from nock.download import hub
from nock.download.resource import changed
from nock.errors import NockError, StorageError
from nock.system import patterns, settings
from nock.system.buckets import reaching

_LEAST_READ = 16 << 10
_MOST_READ = 16 << 20


def mark_of_local(path: str) -> tuple[int, str]:
    status = os.stat(path)
    return status.st_size, str(status.st_mtime_ns)


class Blocks:
    """The ranges of one file that have been fetched for a piece of work."""

    def __init__(self, path: str, size: int, mark: str) -> None:
        self.path, self.size, self.mark = path, size, mark
        self._loaded: list[tuple[int, Any]] = []
        self._recent: list[tuple[int, Any]] = []

    def load(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Fetches what will be read. Ranges that touch are one request."""
        merged: list[list[int]] = []
        for start, stop in sorted(ranges):
            if merged and start <= merged[-1][1] + 1024:
                merged[-1][1] = max(stop, merged[-1][1])
            else:
                merged.append([start, stop])
        for start, stop in merged:
            self._loaded += [(start, self._fetch(start, min(stop, self.size)))] if start < min(stop, self.size) else []

    def read(self, start: int, count: int) -> bytes:
        found, stop = [], min(start + count, self.size)
        while start < stop:
            held = [*self._loaded, *self._recent]
            first, data = next(((first, data) for first, data in held if first <= start < first + len(data)), (0, None))
            if data is None:
                before = next((len(data) for first, data in self._recent if first + len(data) == start), 0)
                later = min((first for first, _ in held if first > start), default=self.size)
                end = min(later, max(stop, start + min(_MOST_READ, max(_LEAST_READ, 2 * before))))
                first, data = start, self._fetch(start, end)
                self._recent = [*self._recent[-2:], (first, data)]
            found.append(data[start - first : stop - first])
            start += len(found[-1])
        return bytes(found[0]) if len(found) == 1 else b"".join(found)

    def _fetch(self, start: int, stop: int) -> Any:
        if not (hub.is_hub(self.path) or re.match("https?://", self.path)):
            return self._from_bucket(start, stop)
        from nock.download import ranges
        from nock.store import shard_cache

        if self.path not in _without_ranges:
            try:
                return self._over_http(start, stop)
            except ranges.NoRanges:
                _without_ranges.add(self.path)
        key = shard_cache.nesting(shard_cache.key_of("whole", self.path, self.size, self.mark), is_inner=True)
        whole = memoryview(shard_cache.obtain(key, lambda: [[self._over_http(0, self.size)]]))
        self._loaded.append((0, whole))
        return whole[start:stop]

    def _over_http(self, start: int, stop: int) -> bytes:
        from nock.download import ranges

        if hub.is_hub(self.path):
            return hub.read(hub.parse(self.path), start, stop, self.size)
        answer, body = ranges.read(self.path, start, stop, self.size, self.mark, {})
        if answer.status >= 400:
            raise changed(self.path) if answer.status in (404, 410) else ranges.failure(self.path, answer)
        return body

    def _from_bucket(self, start: int, stop: int) -> bytes:
        """Each file system has its own retries, but not all cover a connection that drops within a body."""
        for attempt in range(4):
            try:
                with reaching(self.path, "read") as (fs, path):
                    data = fs.cat_file(path, start=start, end=stop)
                    if len(data) != stop - start or (self.mark and patterns.mark_of(fs.info(path)) != self.mark):
                        raise changed(self.path)
                    return bytes(data)
            except FileNotFoundError:
                raise changed(self.path) from None
            except NockError as error:
                if not isinstance(error, StorageError) or attempt == 3 or settings.offline():
                    raise
                time.sleep(0.25 * 2**attempt)
        raise AssertionError


_without_ranges: set[str] = set()


class RemoteFile(io.BufferedIOBase):
    def __init__(self, blocks: Blocks) -> None:
        self._blocks, self._place = blocks, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def tell(self) -> int:
        return self._place

    def seek(self, offset: int, whence: int = 0) -> int:
        self._place = offset + (0, self._place, self._blocks.size)[whence]
        return self._place

    def read(self, size: int | None = -1) -> bytes:
        data = self._blocks.read(self._place, self._blocks.size if size is None or size < 0 else size)
        self._place += len(data)
        return data

    read1 = read
