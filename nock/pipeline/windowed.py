"""A shuffle for data that is larger than memory or the shard cache: it reads only a few shards at a time.

The shards are permuted and cut into windows, and the rows of each window are permuted. Both are arithmetic, so
resuming is still a seek.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from nock.columns.ragged import offsets_of
from nock.errors import InvalidValueError
from nock.pipeline import order
from nock.pipeline.node import Block, Node, Pass, Request
from nock.pipeline.order import Randomness
from nock.pipeline.reindex import Shuffle
from nock.pipeline.sources import Source


class WindowShuffle(Shuffle):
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

    def arrange(self, positions: np.ndarray, key: tuple[int, int]) -> np.ndarray:
        shards, starts, bounds = self.plan(key)
        windows = starts[bounds].searchsorted(positions, "right") - 1
        mixed = np.empty_like(positions)
        for window in np.unique(windows).tolist():
            chosen, (first, last) = windows == window, starts[bounds[window : window + 2]].tolist()
            mixed[chosen] = first + order.permute(positions[chosen] - first, last - first, *key, window)
        places = starts.searchsorted(mixed, "right") - 1
        return self.starts[shards[places]] + mixed - starts[places]  # type: ignore[no-any-return]

    def read(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        return super().read(requests if run.serial else self._announced(requests, run), run)

    def _announced(self, requests: Iterable[Request], run: Pass) -> Iterator[Request]:
        """On entering a window, tells the table of it and of the next."""
        entered = None
        for request in requests:
            row, epoch = next(request[:1].places())
            key = run.key(self.randomness, epoch)
            shards, starts, bounds = self.plan(key)
            window = int(starts[bounds].searchsorted(row, "right")) - 1
            if entered != (key, window):
                entered = key, window
                self.table.expect(shards[bounds[window] : bounds[min(window + 2, len(bounds) - 1)]].tolist())
            yield request


@functools.lru_cache(8)
def _plan(lengths: bytes, window: int, key: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The shards in this epoch's order, the first position of each, and the first shard of each window."""
    sizes = np.frombuffer(lengths, np.int64)
    shards, count = order.permutation(len(sizes), *key), -(-len(sizes) // window)
    return shards, offsets_of(sizes[shards]), np.arange(count + 1) * len(sizes) // count
