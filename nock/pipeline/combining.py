"""Several datasets as one: in turn, mixed by weight, or side by side."""

from __future__ import annotations

import copy
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nock import columns
from nock.columns import tree
from nock.columns.ragged import offsets_of
from nock.columns.spec import Spec, Specs
from nock.errors import InvalidValueError, brief
from nock.pipeline.joining import read_as_one
from nock.pipeline.node import ENDLESS, Block, Node, Pass, Request, Rows, Scan
from nock.pipeline.reindex import Slice
from nock.pipeline.sources import Source

_MOST_NESTED = 100  # A longer chain of `concatenate` is made flat. A shorter one keeps the steps that its states name.
_MERGED_BYTES = 8 << 20
_MOST_TABULATED = 1000
_SHARES = 1 << 20  # Weights are kept to about six digits.


class Interleave(Node):
    """Each element comes from one of the parents."""

    keeps_columns = True
    _merged: tuple[Any, Specs] = None, None  # The parents that a whole spec was found for.

    def __init__(self, *parents: Node) -> None:
        super().__init__(*parents)
        self._merged_spec()
        self.features  # noqa: B018 - classes that disagree fail now

    def choose(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parent of each position, and the row there."""
        raise NotImplementedError

    @property
    def spec(self) -> Specs:
        return self._merged_spec()

    def _merged_spec(self) -> Specs:
        if self._merged[0] is self.parents:
            return self._merged[1]
        specs = [parent.spec for parent in self.parents]
        merged = None if any(spec is None for spec in specs) else tree.map_across(_merge, specs)
        if not any(node.learns_spec for node in self.walk()):
            self._merged = self.parents, merged
        return merged

    @property
    def features(self) -> Any:
        return functools.reduce(_shared_features, [parent.features for parent in self.parents])

    def read(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        joined = None if run.serial else read_as_one(self, requests, run)
        return self._from_each(requests, run) if joined is None else joined

    def _rows_at_once(self) -> int:
        """How many rows to merge as columns. It is 0 where they are slow to make, and must come one at a time."""
        specs, steps = [spec for _, spec in tree.leaves(self.spec)], list(self.walk())
        tables = [each.table for each in steps if isinstance(each, Source)]
        if self.batched or any(each.learns_spec for each in steps) or any(each.decode_rows for each in tables):
            return 0
        if not all(spec is not None and not spec.optional for spec in specs):
            return 0
        fixed = sum(8 * math.prod(size or 1 for size in spec.shape) for spec in specs)
        return max(1, _MERGED_BYTES // max([fixed, *[each.row_bytes for each in tables]]))

    def _merged_rows(self, request: Request, which: np.ndarray, rows: np.ndarray, run: Pass) -> Block:
        places = [chosen for index in range(len(self.parents)) if len(chosen := np.flatnonzero(which == index))]
        blocks = [
            block
            for chosen in places
            for block in run.read(self.parents[which[chosen[0]]], [request[chosen].to(rows[chosen])])
        ]
        order = np.concatenate(places).argsort()
        if not all(isinstance(block, Rows) for block in blocks):
            elements = list(itertools.chain.from_iterable(blocks))
            return [elements[place] for place in order.tolist()]
        return Rows(columns.freeze(columns.take(self.join(blocks), order)), len(order))

    def _from_each(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        most = self._rows_at_once()
        if most:
            requests = (each[start : start + most] for each in requests for start in range(0, len(each), most))
        for request in requests:
            which, rows = self.choose(request.rows)
            if (which == which[0]).all():
                yield from run.read(self.parents[which[0]], [request.to(rows)])
                continue
            if most:
                yield self._merged_rows(request, which, rows, run)
                continue
            feeds = {}
            for index in set(which.tolist()):
                chosen = which == index
                feeds[index] = itertools.chain.from_iterable(
                    run.read(self.parents[index], [request[chosen].to(rows[chosen])])
                )
            for index in which.tolist():
                yield [next(feeds[index])]
            for feed in feeds.values():
                next(feed, None)  # Lets a prefetch beneath finish its thread.


def _shared_features(a: Any, b: Any, path: tree.Path = ()) -> Any:
    """One class id must mean one thing. A list of names may go on where another ends."""
    if a is b:
        return a
    if a is None or b is None:
        return None
    if isinstance(a, (Mapping, tuple)):
        if tree.outline(a) != tree.outline(b) and not (isinstance(b, Mapping) and set(a) == set(b)):
            return None
        return tree.rebuild(a, [_shared_features(x, y, (*path, key)) for key, (x, y) in tree.children([a, b])])
    if isinstance(getattr(a, "feature", None), Mapping):
        _shared_features(a.feature, getattr(b, "feature", None), path)
    ours, theirs = (getattr(each, "names", []) for each in (a, b))
    unnamed = any(names == list(map(str, range(len(names)))) for names in (ours, theirs))
    if ours[: len(theirs)] != theirs[: len(ours)] and not unnamed:
        raise InvalidValueError(
            f"These datasets number the classes of {tree.name(path)} differently: {brief(ours)} and {brief(theirs)}. "
            "Load each with the same features={name: ClassLabel(names=...)}, renumber one with map, or leave the "
            "column out with select."
        )
    return b if len(theirs) > len(ours) else a


def _merge(path: tree.Path, specs: list[Spec | None]) -> Spec | None:
    known = [spec for spec in specs if spec is not None]
    if any(not isinstance(spec, Spec) for spec in known):
        raise InvalidValueError(f"These datasets differ in structure at {tree.name(path)}.")
    if len(known) < len(specs):
        return None
    if len({(len(spec.shape), str(spec.dtype)) for spec in known}) > 1:
        raise InvalidValueError(f"These datasets differ in {tree.name(path)}: {' and '.join(map(repr, known))}.")
    shape = tuple(
        sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*[spec.shape for spec in known], strict=True)
    )
    return Spec(shape, known[0].dtype, any(spec.optional for spec in known))


class Concatenate(Interleave):
    def __init__(self, *parents: Node) -> None:
        if any(parent.height >= _MOST_NESTED for parent in parents):
            parents = tuple(part for parent in parents for part in _parts(parent))
        super().__init__(*parents)
        self.label = f"concatenate({len(parents)} datasets)"
        if any(parent.length == ENDLESS for parent in parents[:-1]):
            raise InvalidValueError("Nothing can follow a dataset that repeats forever.")
        lengths = [parent.length for parent in parents if parent.length is not None]
        self.starts = np.array([0, *itertools.accumulate(lengths)], np.int64)
        self.length = min(ENDLESS, sum(lengths)) if len(lengths) == len(parents) else None

    def choose(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        which, rows = columns.locate(self.starts, np.ascontiguousarray(positions))
        return (np.zeros_like(rows), rows.copy()) if which is None else (which, rows)

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        first, inner = cursor or (0, None)
        for index in range(first, len(self.parents)):
            for element, after in run.scan(self.parents[index], inner if index == first else None, epoch):
                yield element, (index, after)


def _parts(node: Node) -> list[Node]:
    return [part for parent in node.parents for part in _parts(parent)] if isinstance(node, Concatenate) else [node]


class Mix(Interleave):
    """Spreads each parent evenly: the first takes its share of all positions, and the next its share of the rest.

    Any position is found by arithmetic, so a mixture can be indexed, shuffled and given to ranks.
    """

    origin: tuple[int, list[int]] | None = None  # Where these weights took over, and what each parent had given.
    _leftovers: tuple[np.ndarray, np.ndarray] | None = None  # The first position and row of each parent's.

    def __init__(self, parents: Sequence[Node], weights: Sequence[float]) -> None:
        if (
            len(weights) != len(parents)
            or not all(math.isfinite(weight) and weight >= 0 for weight in weights)
            or not any(weights)
        ):
            raise InvalidValueError(
                f"mix needs a weight for each of its {len(parents)} datasets, none negative, not {weights}."
            )
        used = [(parent, weight / sum(weights)) for parent, weight in zip(parents, weights, strict=True) if weight]
        super().__init__(*[parent for parent, _ in used])
        self.label = f"mix(weights=[{', '.join(f'{weight:.6g}' for _, weight in used)}])"
        whole = all(weight == int(weight) for weight in weights) and sum(weights) <= _SHARES
        self.shares = (
            [int(weight) for weight in weights if weight] if whole else [max(1, round(w * 10**6)) for _, w in used]
        )
        self.length = self.full_length() if all(parent.length is not None for parent in self.parents) else None
        if self.length not in (None, ENDLESS):
            self._add_leftovers([weight for _, weight in used])

    def _add_leftovers(self, weights: list[float]) -> None:
        """Parents whose weights go by their lengths end together. What rounding the weights left over comes last."""
        lengths = np.array([parent.length for parent in self.parents])
        if lengths.max() < ENDLESS and np.allclose(weights, lengths / max(1, lengths.sum()), 1e-6, 0):
            assert self.length is not None
            taken = self.taken(self.length)
            self._leftovers = self.length + offsets_of(lengths - taken), np.array(taken)
            self.length = int(lengths.sum())

    def taken(self, position: int) -> list[int]:
        """How many elements each parent has given before a position."""
        start, before = self.origin or (0, [0] * len(self.shares))
        late = np.arange(self._leftovers[0][0], position) if self._leftovers and not self.origin else np.zeros(0, int)
        rest, taken = position - start - len(late), []
        for index, share in enumerate(self.shares):
            taken.append(-(-rest * share // sum(self.shares[index:])))
            rest -= taken[-1]
        return (np.add(before, taken) + np.bincount(self.choose(late)[0], minlength=len(taken))).tolist()  # type: ignore[no-any-return]

    def starting_at(self, position: int, taken: list[int]) -> Mix:
        """The mixture that goes on from a position, with its own weights, after each parent has given so many."""
        other = copy.copy(self)
        other.parents = tuple(Slice(parent, "", start=count) for parent, count in zip(self.parents, taken, strict=True))
        length = min(ENDLESS, position + other.full_length())
        other.parents, other.origin, other.length = self.parents, (position, taken), length
        return other

    def full_length(self) -> int:
        """The first position whose parent has run out."""
        end, rest = ENDLESS, 0
        for parent, share in zip(reversed(self.parents), reversed(self.shares), strict=True):
            assert parent.length is not None
            total = share + rest
            own = ENDLESS if parent.length == ENDLESS else parent.length * total // share
            others = ENDLESS if end == ENDLESS else -(-(end + 1) * total // rest) - 1
            end, rest = min(own, others, ENDLESS), total
        return end

    def choose(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # A last batch is padded from the start of the epoch, which may lie before these weights took over.
        rows, period = np.maximum(positions - (self.origin[0] if self.origin else 0), 0), sum(self.shares)
        if period <= _MOST_TABULATED < len(positions):  # The pattern repeats, so it is worked out once.
            laps, places = np.divmod(rows, period)
            which, rows = (each[places] for each in _spread(np.arange(period), self.shares))
            rows += laps * np.array(self.shares)[which]
        else:
            which, rows = _spread(rows, self.shares)
        if self.origin:
            rows += np.array(self.origin[1])[which]
        elif self._leftovers:
            starts, firsts = self._leftovers
            late = positions >= starts[0]
            which[late] = starts.searchsorted(positions[late], "right") - 1
            rows[late] = positions[late] - starts[which[late]] + firsts[which[late]]
        return which, rows

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        position, cursors = cursor or (0, [None] * len(self.parents))
        cursors = list(cursors)
        feeds = [run.scan(parent, inner, epoch) for parent, inner in zip(self.parents, cursors, strict=True)]
        while True:
            for index in self.choose(np.arange(position, position + 256))[0].tolist():
                if (found := next(feeds[index], None)) is None:
                    return
                position, cursors[index] = position + 1, found[1]
                yield found[0], (position, tuple(cursors))


def _spread(rows: np.ndarray, shares: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """It changes `rows`."""
    which, here = np.zeros_like(rows), np.arange(len(rows))
    for index, share in enumerate(shares[:-1]):
        total, own = sum(shares[index:]), rows[here]
        laps, place = np.divmod(own, total)
        taken = -(-place * share // total)
        passed = -(-(place + 1) * share // total) == taken
        taken += laps * share
        rows[here] = np.where(passed, own - taken, taken)
        here = here[passed]
        which[here] = index + 1
    return which, rows


class Zip(Node):
    def __init__(self, *parents: Node) -> None:
        super().__init__(*parents)
        self.label = f"zip({len(parents)} datasets)"
        lengths = [parent.length for parent in parents if parent.length is not None]
        if len(set(lengths) - {ENDLESS}) > 1 and not any(node.was_stream for node in self.walk()):
            raise InvalidValueError(
                f"zip would drop elements: the lengths are {lengths}. Cut the longer with .take(n)."
            )
        self.length = min(lengths) if len(lengths) == len(parents) else None

    @property
    def spec(self) -> Specs:
        return tuple(parent.spec for parent in self.parents)

    @property
    def features(self) -> Any:
        return tuple(parent.features for parent in self.parents)

    def varies(self, path: tree.Path) -> int:
        return self.parents[path[0]].varies(path[1:])

    def samples(self) -> list[Any]:
        return list(zip(*[parent.samples() for parent in self.parents], strict=False))

    def read(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        for request in requests:
            feeds = [run.read(parent, [request]) for parent in self.parents]
            heads: list[Block] = [[] for _ in feeds]
            while all(heads := [head or next(feed, []) for head, feed in zip(heads, feeds, strict=True)]):
                size = min(map(len, heads))
                fronts, heads = [head[:size] for head in heads], [head[size:] for head in heads]
                held = [front.columns for front in fronts if isinstance(front, Rows)]
                yield Rows(tuple(held), size) if len(held) == len(fronts) else list(zip(*fronts, strict=True))

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        cursors = cursor or [None] * len(self.parents)
        feeds = [run.scan(parent, inner, epoch) for parent, inner in zip(self.parents, cursors, strict=True)]
        for pairs in zip(*feeds, strict=False):
            yield tuple(element for element, _ in pairs), tuple(after for _, after in pairs)
