"""Operations that move indices and never touch a row."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from nock.pipeline import order
from nock.pipeline.node import ENDLESS, Block, Node, Pass, Request, Scan
from nock.pipeline.order import Randomness

# An endless repeat counts as this many passes, so that the next pass over it replays none of its epochs.
ENDLESS_PASSES = 2**31 - 1


class Reindex(Node):
    keeps_columns = True

    def route(self, request: Request, run: Pass) -> Request:
        """The parent's rows that these rows are."""
        raise NotImplementedError

    def read(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        return run.read(self.parent, (self.route(request, run) for request in requests))

    def trace(self, request: Request, run: Pass) -> tuple[Node, Request]:
        return self.parent.trace(self.route(request, run), run)


class Slice(Reindex):
    """`take`, `skip` and `shard`."""

    needs_positions = True

    def __init__(self, parent: Node, label: str, start: int = 0, stop: int = ENDLESS, step: int = 1) -> None:
        super().__init__(parent)
        self.label, self.start, self.stop, self.step = label, start, stop, step
        self.rank = start if step > 1 else 0
        if parent.length is not None:
            end = min(stop, parent.length)
            self.length = ENDLESS if end == ENDLESS else len(range(start, end, step))

    def route(self, request: Request, run: Pass) -> Request:
        return request.to(request.rows * self.step + self.start)

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        seen, inner = cursor or (0, None)
        for element, after in itertools.islice(run.scan(self.parent, inner, epoch), max(0, self.stop - seen)):
            seen += 1
            if seen > self.start and (seen - 1 - self.start) % self.step == 0:
                yield element, (seen, after)


class Subset(Reindex):
    needs_positions = True

    def __init__(self, parent: Node, label: str, rows: np.ndarray) -> None:
        super().__init__(parent)
        self.label, self.rows, self.length = label, rows, len(rows)

    def route(self, request: Request, run: Pass) -> Request:
        return request.to(self.rows[request.rows])


class Shuffle(Reindex):
    randomness: Randomness

    def __init__(self, parent: Node, label: str, randomness: Randomness) -> None:
        super().__init__(parent)
        self.label, self.randomness = label, randomness

    def arrange(self, positions: np.ndarray, key: tuple[int, int]) -> np.ndarray:
        assert self.length is not None
        return order.permute(positions, self.length, *key)

    def route(self, request: Request, run: Pass) -> Request:
        if isinstance(request.epoch, int):
            return request.to(self.arrange(request.rows, run.key(self.randomness, request.epoch)))
        rows = np.empty_like(request.rows)
        by_epoch = np.argsort(request.epoch, kind="stable")
        for chosen in np.split(by_epoch, np.flatnonzero(np.diff(request.epoch[by_epoch])) + 1):
            rows[chosen] = self.arrange(request.rows[chosen], run.key(self.randomness, int(request.epoch[chosen[0]])))
        return request.to(rows)


class Repeat(Reindex):
    def __init__(self, parent: Node, count: int | None) -> None:
        super().__init__(parent)
        self.label, self.count = f"repeat({'' if count is None else count})", ENDLESS if count is None else count
        self.stride = ENDLESS_PASSES if count is None else count
        if parent.length is not None:
            self.length = min(ENDLESS, parent.length * self.count)

    def _epochs(self, outer: int | np.ndarray, laps: np.ndarray) -> np.ndarray:
        return np.atleast_1d(np.asarray(outer, np.int64)) * self.stride + laps  # type: ignore[no-any-return]

    def route(self, request: Request, run: Pass) -> Request:
        assert self.parent.length
        laps = request.rows // self.parent.length
        epochs = self._epochs(request.epoch, laps)
        same = bool((epochs == epochs[0]).all())
        return Request(request.rows - laps * self.parent.length, int(epochs[0]) if same else epochs, request.unit)

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        lap, inner = cursor or (0, None)
        resumed = cursor is not None
        while lap < self.count:
            empty = not resumed
            for element, after in run.scan(self.parent, inner, int(self._epochs(epoch, np.array(lap))[0])):
                empty = False
                yield element, (lap, after)
            if empty and self.count == ENDLESS:
                return
            lap, inner, resumed = lap + 1, None, False


class Pin(Node):
    """Holds the random operations beneath it at one epoch."""

    keeps_columns = True

    def __init__(self, parent: Node, epoch: int) -> None:
        super().__init__(parent)
        self.label, self.epoch = f"epoch({epoch})", epoch

    def _pinned(self, run: Pass) -> Pass:
        return run.with_settings(draws={randomness: (seed, 0) for randomness, (seed, _) in run.draws.items()})

    def read(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        pinned = (Request(request.rows, self.epoch, request.unit) for request in requests)
        return self._pinned(run).read(self.parent, pinned)

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        return self._pinned(run).scan(self.parent, cursor, self.epoch)

    def random_steps(self, passes: int = 1) -> Iterator[tuple[Randomness, int]]:
        return iter(())


def reads_one_table(node: Node) -> bool:
    """Whether its blocks are those of a source, which no step between has looked at."""
    return all(isinstance(each, (Reindex, Pin)) or not each.parents for each in node.walk())
