"""A source whose files are read where they lie, and the shuffle that reads a few of its pieces at a time.

Both give the same order whether the source has been counted or not. Until it is, they are streams whose cursor is a
piece or a window, and a place within it.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from nock import kernel
from nock.columns import tree
from nock.columns.ragged import offsets_of
from nock.errors import InvalidValueError
from nock.pipeline import order, workers
from nock.pipeline.batching import Batch
from nock.pipeline.combining import Concatenate
from nock.pipeline.node import ENDLESS, Block, Node, Pass, Request, Rows, Scan
from nock.pipeline.order import Randomness
from nock.pipeline.regrouping import BufferShuffle
from nock.pipeline.reindex import Shuffle, Slice, Subset
from nock.pipeline.sources import PieceTable, Source
from nock.pipeline.windowed import WindowShuffle
from nock.system import messages

_STREAM_ROWS = 1024
_AHEAD = 4


class StreamedSource(Source):
    table: PieceTable

    def __init__(self, table: PieceTable) -> None:
        super().__init__(table)
        self.length = self.length if table.is_counted else None
        self.needs_counting = table.needs_counting

    @property
    def label(self) -> str:  # type: ignore[override]
        """It leaves out the length and the types, which counting may change."""
        names = list(dict.fromkeys(path[0] for path, _ in tree.leaves(self.spec)))
        return f"{self.table.name} ({len(self.table.sizes)} pieces of {names}, data {self.table.identity})"

    def _first_rows(self, most: int) -> list[Any]:
        first = list(itertools.islice(self.stream(None, 0, Pass({}, serial=True)), min(most, 256)))
        return [row for row, _ in first]

    def read(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        return super().read(requests if run.serial or self.table.is_mapped else self._by_piece(requests), run)

    def _by_piece(self, requests: Iterable[Request]) -> Iterator[Request]:
        """Rows that come in order are asked for a piece at a time, and those after the first show what comes next."""
        starts, done = self.table.starts, 0
        for request in requests:
            if len(request) < 2 or (np.diff(request.rows) < 0).any():
                yield request
                continue
            which = starts.searchsorted(request.rows, "right") - 1
            cuts = [0, *(np.flatnonzero(np.diff(which)) + 1).tolist(), len(request)]
            for place, (start, stop) in enumerate(itertools.pairwise(cuts), 1):
                later, piece = which[cuts[place:-1][:_AHEAD]].tolist(), int(which[start])
                if done:
                    self.table.expect(
                        later or (range(piece + 1, len(starts) - 1)[:2] if len(request) > _STREAM_ROWS else ())
                    )
                done += 1
                yield request[start:stop]

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        first, done = cursor or (0, 0)
        count = len(self.table.sizes)
        for piece in range(first, count):
            length = int(self.table.lengths([piece])[0])
            for start, stop in self.steps(done, length, run):
                if start > done and not run.serial:
                    self.table.expect(range(piece + 1, count)[:2])
                cursors = zip(itertools.repeat(piece), range(start + 1, stop + 1))
                yield from zip(Rows(self.table.view_of(piece, start, stop), stop - start), cursors, strict=True)
            done = 0

    def steps(self, start: int, stop: int, run: Pass) -> Iterator[tuple[int, int]]:
        """Blocks that start small, since a seek may want just one row."""
        size, most = 1 if run.serial else 32, self.table.decode_rows or _STREAM_ROWS
        while start < stop:
            run.check()
            yield start, min(stop, start := start + min(size, most))
            size *= 2


class PieceShuffle(WindowShuffle):
    """Each window has one piece from each stretch of the source, so files that are sorted by class still mix.

    After other steps, a piece is a run of their elements that comes from about one piece of the source.
    """

    def __init__(self, parent: Node, label: str, randomness: Randomness, window: int) -> None:
        Shuffle.__init__(self, parent, label, randomness)
        self.window, self.needs_positions = window, not isinstance(parent, StreamedSource)
        self.starts = parent.table.starts if isinstance(parent, StreamedSource) else _runs(parent)
        self._lengths = np.diff(self.starts).tobytes()

    def plan(self, key: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return _spread(self._lengths, self.window, key)

    def _hold(self, run: Pass) -> None:
        for source in sources_of(self.parent):
            source.table.hold(
                (self.window + (self.lanes > 1) * self.window // 2)
                * self.lanes_at_once
                * (1 if source is self.parent else 2)
            )

    def read(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        if not run.serial:
            self._hold(run)
        return Shuffle.read(self, self._by_window(requests, run), run)

    def _by_window(self, requests: Iterable[Request], run: Pass) -> Iterator[Request]:
        """No request spans two windows of a lane. The next is fetched only once this one is well under way."""
        given = 0
        for request in requests:
            epoch = next(request[:1].places())[1]
            edges = self.windows(key := run.key(self.randomness, epoch))[2]
            step = max(request.unit, int(edges[-1]) // len(edges) // 8)
            windows = edges.searchsorted(request.rows, "right") - 1
            changes = np.flatnonzero(np.diff(windows)) + 1 if self.lanes_at_once == 1 else np.zeros(0, int)
            cuts = sorted({*range(0, len(request), step - step % request.unit), *changes.tolist(), len(request)})
            for start, stop in itertools.pairwise(cuts):
                if given >= 2 * step * self.lanes_at_once and not run.serial:
                    for window in np.flatnonzero(np.bincount(windows[start:stop])).tolist():
                        self._expect(self.shards_of(window, key, following=True), epoch, run)
                given += stop - start
                yield request[start:stop]

    def _expect(self, pieces: np.ndarray, epoch: int, run: Pass) -> None:
        if isinstance(self.parent, StreamedSource):
            self.parent.table.expect(pieces.tolist())
        elif len(pieces):
            origin, found = self.parent.trace(Request(self.starts[pieces], epoch), run)
            if isinstance(origin, StreamedSource):
                origin.table.expect((origin.table.starts.searchsorted(found.rows, "right") - 1).tolist())

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        (source,), (first, done), key = sources_of(self), cursor or (0, 0), run.key(self.randomness, epoch)
        table, (pieces, _, bounds) = source.table, self.plan(key)
        if not run.serial:
            self._hold(run)
        for window in range(first, len(bounds) - 1):
            own = pieces[bounds[window] : bounds[window + 1]]
            starts = offsets_of(table.lengths(own.tolist()))
            gather = functools.partial(_gather, table, own, starts, (*key, window))
            steps = source.steps(done, total := int(starts[-1]), run)
            ahead = pieces[bounds[window + 1] : bounds[min(window + 2, len(bounds) - 1)]].tolist()
            blocks = (
                workers.in_order(gather, steps, run, self, kernel.cores()) if table.decode_rows else map(gather, steps)
            )
            far = done + total // 4
            for rows in blocks:
                if done <= far < done + len(rows) and not run.serial:
                    table.expect(ahead)
                yield from zip(rows, zip(itertools.repeat(window), itertools.count(done + 1)), strict=False)
                done += len(rows)
            done = 0


def _gather(
    table: PieceTable, pieces: np.ndarray, starts: np.ndarray, key: tuple[int, ...], step: tuple[int, int]
) -> Rows:
    mixed = order.permute(np.arange(*step), int(starts[-1]), *key)
    places = starts.searchsorted(mixed, "right") - 1
    return Rows(table.gather_from(pieces[places], mixed - starts[places]), len(mixed))


@functools.lru_cache(8)
def _spread(lengths: bytes, window: int, key: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pieces in this epoch's order, the first position of each, and the first piece of each window."""
    sizes = np.frombuffer(lengths, np.int64)
    count = max(1, -(-len(sizes) // window))
    # Each stretch of `count` pieces is dealt out to the windows.
    dealt = np.concatenate([order.permutation(count, *key, stretch, 1) for stretch in range(len(sizes) // count + 1)])[
        : len(sizes)
    ]
    pieces = dealt.argsort(kind="stable")
    return pieces, offsets_of(sizes[pieces]), offsets_of(np.bincount(dealt, minlength=count))


def sources_of(node: Node) -> list[StreamedSource]:
    return [each for each in node.walk() if isinstance(each, StreamedSource)]


def _runs(node: Node) -> np.ndarray:
    """Where each run of elements begins that comes from about one piece, and then the length."""
    length = node.finite_length("shuffle")
    if isinstance(node, Source):
        starts = node.table.starts
    elif isinstance(node, PieceShuffle):
        starts = np.arange(0, length, max(1, length * node.window // max(1, len(node.starts) - 1)))
    elif node.rowwise:
        starts = _runs(node.parent)
    elif isinstance(node, Slice) and node.parent.length is not None and node.parent.length < ENDLESS:
        starts = -((node.start - _runs(node.parent)) // node.step)
    elif isinstance(node, Subset):
        starts = node.rows.searchsorted(_runs(node.parent))
    elif isinstance(node, Concatenate):
        starts = np.concatenate(
            [first + _runs(parent) for first, parent in zip(node.starts, node.parents, strict=False)]
        )
    elif type(node) is Batch:
        starts = _runs(node.parent) // node.size
    else:
        sources = sources_of(node)
        rows = sum(source.length or 0 for source in sources) // max(
            1, sum(len(source.table.sizes) for source in sources)
        )
        starts = np.arange(0, length, max(1, rows))
    return np.unique(np.clip([0, *starts, length], 0, length))


def fitting_window(node: Node) -> int:
    """How many pieces to mix at a time. It depends on the source alone, so every machine of a job picks the same."""
    sizes = [size for source in sources_of(node) for size in source.table.sizes]
    count = len(sizes) if isinstance(node, StreamedSource) else len(_runs(node)) - 1
    typical = max(1, sum(sizes) // max(1, len(sizes)))
    least = 12 if typical <= 64 << 20 else max(1, min(8, (4 << 30) // typical))
    return max(1, -(-count // max(1, count // least)))


def shuffle(node: Node, options: str, randomness: Randomness, buffer_size: int | None, window: int | None) -> Node:
    """It goes as near to the source as it can, and where it goes does not depend on whether that has been counted."""
    if node.rowwise or getattr(node, "count", None) == ENDLESS:
        beneath = node.parent
        while beneath.rowwise or getattr(beneath, "count", None) == ENDLESS:
            beneath = beneath.parent
        if _can_shuffle(beneath, buffer_size):
            return node.over(shuffle(node.parent, options, randomness, buffer_size, window))
    if not _can_shuffle(node, buffer_size):
        if buffer_size is None:
            raise InvalidValueError("These rows cannot be indexed, so shuffle needs a buffer_size. Or shuffle earlier.")
        return BufferShuffle(node, f"shuffle({buffer_size}, {options})", buffer_size, randomness)
    if window is None and all(source.table.is_mapped for source in sources_of(node)):
        return Shuffle(node, f"shuffle({options})", randomness)
    if window is None:
        # What is shuffled already comes a window at a time, and a second shuffle must stay within those.
        window = 1 if any(isinstance(each, PieceShuffle) for each in node.walk()) else fitting_window(node)
        if window > 1:
            messages.say(
                f"Shuffling {window} pieces at a time, from all over the source. To choose, pass shard_window=."
            )
    return PieceShuffle(node, f"shuffle({options}, shard_window={window})", randomness, window)


def _can_shuffle(node: Node, buffer_size: int | None) -> bool:
    has_length = node.length not in (None, ENDLESS)
    always_has = has_length and not (buffer_size and any(each.may_be_stream for each in node.walk()))
    return isinstance(node, StreamedSource) or always_has
