"""`distributed_batch` with lanes: each rank reads only its own stretches of an epoch.

A global batch has an equal part from each lane, so it is the same on any world size that divides the lanes.
"""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from nock import columns
from nock.columns.spec import Specs
from nock.errors import InvalidValueError
from nock.pipeline.batching import Batch, DistributedBatch, add_valid
from nock.pipeline.combining import Concatenate, Mix, Zip
from nock.pipeline.mapping import Filter
from nock.pipeline.node import ENDLESS, Block, Node, Pass, Request, Scan
from nock.pipeline.plans import Keep
from nock.pipeline.reindex import Pin, Repeat, Slice
from nock.pipeline.streamed import PieceShuffle, StreamedSource
from nock.pipeline.windowed import WindowShuffle

ELSEWHERE = -1  # In a cursor, a lane that another rank has.


def lane_batch(parent: Node, global_size: int, world_size: int, rank: int, drop_remainder: bool, lanes: int) -> Node:
    kind: type[LaneBatch]
    if parent.length not in (None, ENDLESS):
        parent, kind = _with_lanes(parent, lanes, lanes // world_size), LaneBatch
    elif not _is_endless(parent) or not parent.can_seek:
        raise InvalidValueError(
            "These rows end, and their number is not known, so the ranks could not take equal steps. Add .repeat() "
            "before distributed_batch and .take(steps) after it, or give them a length with .cache() or, for a "
            "streamed source, `nock prepare SOURCE --streaming`."
        )
    else:
        kind = EndlessLanes
    return kind(parent, global_size, world_size, rank, drop_remainder, lanes)


class LaneBatch(DistributedBatch):
    def __init__(
        self, parent: Node, global_size: int, world_size: int, rank: int, drop_remainder: bool, lanes: int
    ) -> None:
        super().__init__(parent, global_size, world_size, rank, drop_remainder)
        self.label, self.lanes, self.share = f"{self.label[:-1]}, lanes={lanes})", lanes, global_size // lanes
        self.own = range(rank * lanes // world_size, (rank + 1) * lanes // world_size)

    def _places(self, steps: Any) -> tuple[np.ndarray, np.ndarray]:
        """The position of each row of these steps, and the end of its lane."""
        bounds = np.array([self.total * lane // self.lanes for lane in range(self.own.start, self.own.stop + 1)])
        within = self.done // self.lanes + steps * self.share + np.tile(np.arange(self.share), len(self.own))
        return bounds[:-1].repeat(self.share) + within, bounds[1:].repeat(self.share)

    def rows_of(self, batches: np.ndarray, size: int) -> np.ndarray:
        # Padding is a lane's last row again, which is at hand.
        places, ends = self._places(batches[:, None])
        return np.minimum(places, np.maximum(ends - 1, 0)).reshape(-1)  # type: ignore[no-any-return]

    def _valid(self, step: int) -> np.ndarray:
        return np.less(*self._places(step))  # type: ignore[no-any-return]


class EndlessLanes(LaneBatch):
    """Each lane runs the pipeline on its own share of the sources. If they have no length, each has its own cursor."""

    def __init__(self, parent: Node, *options: Any) -> None:
        super().__init__(parent, *options)
        self.has_lane_cursors = parent.length is None or parent.has_countable_source
        self.length = None if self.has_lane_cursors else ENDLESS
        self._lanes()  # What cannot be shared out fails now.

    def _total(self, parent: Node) -> int:
        return ENDLESS

    @property
    def spec(self) -> Specs:
        return DistributedBatch(
            Repeat(_Shaped(self.parent), None), self.global_size, self.world_size, self.rank, False
        ).spec

    def _lanes(self) -> list[Node]:
        return [_share_of(self.parent, lane, self.lanes, len(self.own)) for lane in self.own]

    def _joined(self, parts: Iterable[Any]) -> Any:
        return add_valid(columns.concatenate(list(parts)), np.ones(self.size, bool))

    def read(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        lanes = Zip(
            *[Batch(Slice(lane, "", start=self.done // self.lanes), self.share, False) for lane in self._lanes()]
        )
        return ([self._joined(parts)] for block in run.read(lanes, requests) for parts in block)

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        if not self.has_lane_cursors:
            yield from super().stream(cursor, epoch, run)
            return
        step, before = cursor or (0, [None] * self.lanes)
        lanes, cursors = self._lanes(), [ELSEWHERE] * self.lanes
        scans = [run.scan(node, before[lane], epoch) for lane, node in zip(self.own, lanes, strict=True)]
        while True:
            parts = []
            for lane, node, scan in zip(self.own, lanes, scans, strict=True):
                if len(taken := list(itertools.islice(scan, self.share))) < self.share:
                    raise InvalidValueError(f"Lane {lane} of {self.lanes} has no rows. Use fewer lanes.")
                parts.append(node.join([[element for element, _ in taken]]))
                cursors[lane] = taken[-1][1]
            step += 1
            yield self._joined(parts), (step, tuple(cursors))


class _Shaped(Node):
    """One element with another node's spec."""

    def __init__(self, like: Node) -> None:
        super().__init__(like)
        self.length = 1


def _is_endless(node: Node) -> bool:
    if node.length is not None or (isinstance(node, Repeat) and node.count == ENDLESS):
        return node.length in (None, ENDLESS)
    if isinstance(node, Slice) and node.stop < ENDLESS:
        return False
    return bool(node.parents) and (any if isinstance(node, Concatenate) else all)(map(_is_endless, node.parents))


def _with_lanes(node: Node, lanes: int, at_once: int) -> Node:
    """The pipeline with the windows of its shuffle ending where lanes do, so that no window is read by two ranks."""
    other = copy.copy(node)
    if isinstance(other, WindowShuffle):
        other.lanes, other.lanes_at_once = lanes, at_once
    elif node.rowwise or isinstance(node, (Mix, Pin)):
        other.parents = tuple(_with_lanes(parent, lanes, at_once) for parent in node.parents)
    return other


def _share_of(node: Node, lane: int, lanes: int, at_once: int) -> Node:
    """The pipeline on one lane's share of what it repeats."""
    if isinstance(node, Keep) and node.predicate:
        node = Filter(node.parent, node.predicate)
    source = node.parent if isinstance(node, PieceShuffle) else node
    # What could run before its source was counted is shared out as it was then.
    by_pieces = node.has_countable_source and not any(each.needs_positions for each in node.walk())
    if isinstance(source, StreamedSource) and source.needs_counting:
        share: Node = _pieces_of(node, source, lane, lanes)
    elif node.length not in (None, ENDLESS) and not by_pieces:
        total = node.finite_length("lanes")
        if total < lanes:
            raise InvalidValueError(f"{node} has {total} elements, which is too few for {lanes} lanes.")
        share = Slice(_with_lanes(node, lanes, at_once), "", total * lane // lanes, total * (lane + 1) // lanes)
    elif node.needs_positions or (isinstance(node, Concatenate) and node.length == ENDLESS):
        raise InvalidValueError(
            f"{node} cannot be shared out among lanes where the rows have no length. Put it before repeat and filter, "
            "on a source that `nock prepare SOURCE --streaming` has counted, or call .cache() after it. "
            "take(steps) goes after distributed_batch."
        )
    else:
        share = copy.copy(node)
        share.parents = tuple(_share_of(parent, lane, lanes, at_once) for parent in node.parents)
        is_sized = not any(each.needs_counting or each.length is None for each in (*node.walk(), *share.parents))
        share.length = ENDLESS if node.length == ENDLESS and is_sized else None
        return share
    share.rank = lane + 1  # So that lanes draw other random numbers.
    return share


def _pieces_of(node: Node, source: StreamedSource, lane: int, lanes: int) -> Node:
    """Whole pieces, if they share out about evenly. Otherwise some lanes read the same ones, and take turns at rows."""
    count = len(source.table.sizes)
    groups = lanes if count >= 8 * lanes else math.gcd(count, lanes)
    own: Node = StreamedSource(source.table.with_pieces(range(lane % groups, count, groups)))
    own.length = None
    if isinstance(node, PieceShuffle):
        own = PieceShuffle(own, "", node.randomness, node.window)
    return Slice(own, "", start=lane // groups, step=lanes // groups)
