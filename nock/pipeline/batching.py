"""Elements into batches, and back."""

from __future__ import annotations

import copy
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from nock import columns
from nock.columns import tree
from nock.columns.ragged import Ragged, joined
from nock.columns.spec import Spec, Specs, map_known, varying_axes
from nock.errors import InvalidTypeError, InvalidValueError
from nock.pipeline.node import ENDLESS, REQUEST_ROWS, Batches, Block, Node, Pass, Request, Rows, Scan, with_history
from nock.pipeline.reindex import Slice


class Batch(Node):
    batched = True

    def __init__(self, parent: Node, size: int, drop_remainder: bool) -> None:
        super().__init__(parent)
        self.label = f"batch({size}{', drop_remainder=True' if drop_remainder else ''})"
        self.size, self.drop_remainder = size, drop_remainder
        self.remainder = 0
        if parent.length not in (None, ENDLESS):
            self.length, left = divmod(parent.finite_length("batch"), size)
            if left and not drop_remainder:
                self.length, self.remainder = self.length + 1, left

    @property
    def spec(self) -> Specs:
        even = self.drop_remainder or (self.length is not None and not self.remainder)
        return map_known(lambda spec: spec.batched(self.size if even else None), self.parent.spec)

    def varies(self, path: tree.Path) -> int:
        return varying_axes(spec.shape) if isinstance(spec := tree.at(self.spec, path), Spec) else 0

    def rows_of(self, batches: np.ndarray, size: int) -> np.ndarray:
        return (batches[:, None] * self.size + np.arange(size)).reshape(-1)  # type: ignore[no-any-return]

    def starting_at(self, done: int) -> Node:
        """The batches of the elements that are left after `done`."""
        return Batch(Slice(self.parent, "", start=done), self.size, self.drop_remainder)

    def elements_in(self, batches: int, done: int = 0) -> int:
        return done + batches * self.size

    def _expand(self, requests: Iterable[Request], plan: deque[list[int]]) -> Iterator[Request]:
        """Requests for the rows of batches. `plan` is told `[size, number of batches]` for each."""
        most = max(1, REQUEST_ROWS // self.size)
        for request in requests:
            short = np.flatnonzero(request.rows + 1 == self.length).tolist() if self.remainder else []
            cuts = sorted({*range(0, len(request), most), *short, *[place + 1 for place in short], len(request)})
            for start, stop in itertools.pairwise(cuts):
                piece, size = request[start:stop], self.remainder if start in short else self.size
                plan.append([size, stop - start])
                epoch = piece.epoch if isinstance(piece.epoch, int) else piece.epoch.repeat(size)
                yield Request(self.rows_of(piece.rows, size), epoch, size)

    def read(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        plan: deque[list[int]] = deque()
        held: list[Block] = []
        filled = 0
        for block in run.read(self.parent, self._expand(requests, plan)):
            start, total = 0, len(block)
            while start < total:
                size, wanted = due = plan[0]
                made = 0 if held else min(wanted, (total - start) // size)
                if made and isinstance(block, Rows):
                    batches: Block = Batches(block[start : start + made * size], size)
                    start += made * size
                else:
                    piece = block[start : start + size - filled]
                    if run.takes_spans and isinstance(piece, Rows):
                        piece = Rows(tree.map_leaves(joined, piece.columns), len(piece))
                    held.append(piece)
                    start, filled = start + len(held[-1]), filled + len(held[-1])
                    if filled < size:
                        break
                    batches, held, filled = [self.parent.join(held)], [], 0
                due[1] -= len(batches)
                if not due[1]:
                    plan.popleft()
                yield batches

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        if self.parent.length is not None:  # A pass that has changed its batch size goes on from an element.
            done = cursor or 0
            batches = run.scan(self.starting_at(done), None, epoch)
            yield from ((batch, self.elements_in(count, done)) for batch, count in batches)
            return
        elements = run.scan(self.parent, cursor, epoch)
        while chunk := list(itertools.islice(elements, self.size)):
            if len(chunk) == self.size or not self.drop_remainder:
                yield self.parent.join([[element for element, _ in chunk]]), chunk[-1][1]


class DistributedBatch(Batch):
    """One rank's share of each global batch. The label leaves out rank and world size, so any rank's state fits."""

    done = 0  # Elements that were given before its first batch.

    def __init__(self, parent: Node, global_size: int, world_size: int, rank: int, drop_remainder: bool) -> None:
        self.total = self._total(parent)
        super().__init__(parent, global_size, drop_remainder)
        self.label = f"distributed_{self.label}"
        self.global_size, self.world_size, self.rank = global_size, world_size, rank
        self.size, self.remainder = global_size // world_size, 0
        add_valid(parent.spec, None)

    def _total(self, parent: Node) -> int:
        if parent.length is None and not any(node.needs_counting and node.length is None for node in parent.walk()):
            cause = next(node for node in parent.walk() if node.length is None)
            raise InvalidTypeError(
                f"distributed_batch needs a known length, which there is not after {cause}. Call .cache() after that "
                "step, or add .repeat() and give distributed_batch lanes=."
            )
        return ENDLESS if parent.length == ENDLESS else parent.finite_length("distributed_batch")

    def starting_at(self, done: int) -> Node:
        other = copy.copy(self)
        steps, left = divmod(max(0, self.total - done), self.global_size)
        other.done, other.length = (
            done,
            ENDLESS if self.total == ENDLESS else steps + bool(left and not self.drop_remainder),
        )
        return other

    def elements_in(self, batches: int, done: int = 0) -> int:
        return done + batches * self.global_size

    def _valid(self, step: int) -> np.ndarray:
        return self._positions(step) < self.total

    def __repr__(self) -> str:
        return f"{self.label[:-1]}, world_size={self.world_size}, rank={self.rank})"

    @property
    def spec(self) -> Specs:
        inner = super().spec
        return None if self.parent.spec is None else add_valid(inner, Spec((self.size,), np.dtype(bool)))

    def _positions(self, steps: Any) -> np.ndarray:
        return self.done + steps * self.global_size + self.rank * self.size + np.arange(self.size)  # type: ignore[no-any-return]

    def rows_of(self, batches: np.ndarray, size: int) -> np.ndarray:
        # Padding is real rows from the start of the epoch, so that it has every shape and range that data has.
        return self._positions(batches[:, None]).reshape(-1) % self.total  # type: ignore[no-any-return]

    def read(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        requests, seen = with_history(requests)
        steps = itertools.chain.from_iterable(request.rows.tolist() for request in seen)
        for block in super().read(requests, run):
            yield [add_valid(batch, self._valid(next(steps))) for batch in block]


def add_valid(batch: Any, valid: Any) -> Any:
    if not isinstance(batch, Mapping):
        return (*batch, valid) if isinstance(batch, tuple) else (batch, valid)
    if "valid" in batch:
        raise InvalidValueError("distributed_batch adds a column called 'valid', and there is one already. Rename it.")
    return {**batch, "valid": valid}


class Unbatch(Node):
    label = "unbatch()"
    batched = False

    def __init__(self, parent: Node) -> None:
        super().__init__(parent)
        self.length = None

    @property
    def spec(self) -> Specs:
        return map_known(lambda spec: spec.with_shape(spec.shape[1:]), self.parent.spec)

    def varies(self, path: tree.Path) -> int:
        return varying_axes(spec.shape) if isinstance(spec := tree.at(self.spec, path), Spec) else 0

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        before, done = cursor or (None, 0)
        for batch, after in run.scan(self.parent, before, epoch):
            sizes = {path: _rows_in(leaf) for path, leaf in tree.leaves(batch)}
            if len(set(sizes.values())) != 1 or None in sizes.values():
                found = ", ".join(f"{tree.name(path)} has {size or 'none'}" for path, size in sizes.items())
                raise InvalidValueError(f"unbatch needs one number of rows in every column, but {found}.")
            size = next(iter(sizes.values())) or 0
            for place, element in enumerate(columns.unstack(columns.cut(batch, done, size)), done + 1):
                yield element, (after, 0) if place == size else (before, place)
            before, done = after, 0


def _rows_in(leaf: Any) -> int | None:
    return len(leaf) if isinstance(leaf, (list, Ragged)) or getattr(leaf, "ndim", 0) > 0 else None
