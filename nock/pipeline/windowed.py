"""A shuffle for data that is larger than memory or the shard cache: it reads only a few shards at a time.

The shards are permuted and cut into windows, and the rows of each window are permuted. Both are arithmetic, so
resuming is still a seek.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from nock import columns
from nock.columns.ragged import offsets_of
from nock.errors import InvalidValueError
from nock.pipeline import order
from nock.pipeline.node import Block, Node, Pass, Request
from nock.pipeline.order import Randomness
from nock.pipeline.reindex import Shuffle
from nock.pipeline.sources import Source


class WindowShuffle(Shuffle):
    lanes = lanes_at_once = 1  # Windows end where lanes do.

    def __init__(self, parent: Node, label: str, randomness: Randomness, window: int) -> None:
        super().__init__(parent, label, randomness)
        source = parent
        while source.rowwise:
            source = source.parent
        if not isinstance(source, Source):
            raise InvalidValueError(
                f"shard_window must come before {source}. To take part of the data, slice the split."
            )
        self.table, self.window = source.table, window
        self._lengths = np.diff(self.table.starts).tobytes()

    @functools.cached_property
    def starts(self) -> np.ndarray:
        return self.table.starts

    def plan(self, key: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return _plan(self._lengths, self.window, key)

    def windows(self, key: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The shards in this epoch's order, the first position of each, and that of each window."""
        shards, starts, bounds = self.plan(key)
        return (
            shards,
            starts,
            starts[bounds] if self.lanes == 1 else _lane_edges(starts.tobytes(), self.window, self.lanes),
        )

    def shards_of(self, window: int, key: tuple[int, int], *, following: bool = False) -> np.ndarray:
        """Those of a window or, with `following`, of the next one in its lane."""
        shards, starts, edges = self.windows(key)
        window += following
        total = int(starts[-1])
        is_lane_start = (
            following and total * -(-int(edges[window]) * self.lanes // total) // self.lanes == edges[window]
        )
        if is_lane_start or window + 1 >= len(edges):
            return shards[:0]
        return shards[starts.searchsorted(edges[window], "right") - 1 : starts.searchsorted(edges[window + 1])]

    def arrange(self, positions: np.ndarray, key: tuple[int, int]) -> np.ndarray:
        shards, starts, edges = self.windows(key)
        windows = edges.searchsorted(positions, "right") - 1
        mixed = np.empty_like(positions)
        for window in np.flatnonzero(np.bincount(windows)).tolist():
            chosen, (first, last) = windows == window, edges[window : window + 2].tolist()
            mixed[chosen] = first + order.permute(positions[chosen] - first, last - first, *key, window)
        places, local = columns.locate(starts, mixed)
        return self.starts[shards[0 if places is None else places]] + local  # type: ignore[no-any-return]

    def read(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        return super().read(requests if run.serial else self._announced(requests, run), run)

    def _announced(self, requests: Iterable[Request], run: Pass) -> Iterator[Request]:
        """On entering a window, tells the table of it and of the next."""
        entered = set()
        for request in requests:
            key = run.key(self.randomness, next(request[:1].places())[1])
            firsts = request.rows[: 1 if self.lanes == 1 else request.unit]
            for window in np.unique(self.windows(key)[2].searchsorted(firsts, "right") - 1).tolist():
                if (key, window) not in entered:
                    entered.add((key, window))
                    self.table.expect(
                        [*self.shards_of(window, key).tolist(), *self.shards_of(window, key, following=True).tolist()]
                    )
            yield request


@functools.lru_cache(8)
def _plan(lengths: bytes, window: int, key: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The shards in this epoch's order, the first position of each, and the first shard of each window."""
    sizes = np.frombuffer(lengths, np.int64)
    shards, count = order.permutation(len(sizes), *key), -(-len(sizes) // window)
    return shards, offsets_of(sizes[shards]), np.arange(count + 1) * len(sizes) // count


@functools.lru_cache(8)
def _lane_edges(shard_starts: bytes, window: int, lanes: int) -> np.ndarray:
    """Each lane's shards, and the ends of shards that it has, in windows of about equal size."""
    starts = np.frombuffer(shard_starts, np.int64)
    total, edges = int(starts[-1]), [starts[-1:]]
    for lane in range(lanes):
        first, last = total * lane // lanes, total * (lane + 1) // lanes
        own = np.array([first, *starts[starts.searchsorted(first, "right") : starts.searchsorted(last)]])
        count = max(1, round(len(own) / window))
        edges.append(own[np.arange(count) * len(own) // count])
    return np.unique(np.concatenate(edges))
