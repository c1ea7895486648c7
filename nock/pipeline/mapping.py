"""A user's function over elements: `map`, `random_map` and `filter`."""

from __future__ import annotations

import contextlib
import copy
import itertools
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nock import columns, kernel
from nock.columns import tree
from nock.columns.ragged import Ragged, offsets_of, ragged_of
from nock.columns.spec import Spec, Specs, is_json, varying_axes
from nock.columns.tree import Element
from nock.errors import InvalidTypeError, InvalidValueError, whole_number
from nock.pipeline import order
from nock.pipeline.deferring import is_deferred, lazily
from nock.pipeline.node import Block, Node, Pass, Request, Rows, Scan, chunks, consecutive, with_history
from nock.pipeline.order import Randomness
from nock.pipeline.reindex import Reindex
from nock.pipeline.sources import as_column, snapshot

_rows = kernel.load("rows")
TASK_SECONDS = 0.01  # Long enough to hide the hand-over to a worker, and short enough to stop promptly.
MAX_TASK = 256
WATCHED = 16  # So many first results show which leaves a function hands through, and whether it reuses its buffers.

# An element, its position and epoch, the key of its generator, and the cursor after it.
Item = tuple[Any, tuple[int, int], Any, Any]


def name_of(function: Any) -> str:
    if not callable(function):
        raise InvalidTypeError(f"Expected a function, not {function!r}.")
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__))


def call(function: Callable[..., Any], element: Element, *more: Any) -> Any:
    """Unpacks a plain tuple into arguments, as tf.data does."""
    return function(*element, *more) if type(element) is tuple else function(element, *more)


def with_origin(error: Exception, node: Node, place: tuple[int, int], run: Pass, count: int = 1) -> Exception:
    """Adds to a user's exception which element raised it, and which stored row that was."""
    position, epoch = place
    where = f"element {position}" if count == 1 else f"the {count} elements from {position} on"
    if node.parent.length is not None:
        origin, found = node.parent.trace(Request(np.array([position]), epoch), run)
        where += f" ({'starting at ' if count > 1 else ''}row {found.rows[0]} of {origin})"
    note = f"Raised in {node} by {where}."
    if isinstance(error, StopIteration):  # It would end the loop over the dataset as if all were well.
        cause, error = error, RuntimeError("The function raised StopIteration.")
        error.__cause__ = cause
    if sys.version_info >= (3, 11):
        error.add_note(note)
    elif error.args and isinstance(error.args[0], str):
        error.args = (f"{error.args[0]}\n{note}", *error.args[1:])
    else:
        error.args += (note,)
    return error


class Outcome:
    """What a task gave: its results, up to the element that failed."""

    def __init__(self) -> None:
        self.results: list[Any] = []
        self.error: Exception | None = None
        self.origins: list[Any] = []
        self.seconds = 0.0


class EachElement:
    """The task that a worker runs for a plain `map`. `specs` are those of its input."""

    def __init__(self, function: Callable[..., Any], specs: Specs, one_example: bool) -> None:
        self.function, self.one_example = function, one_example
        self.json_paths = [path for path, spec in tree.leaves(specs) if is_json(spec)]
        self.watching, self.reuses = WATCHED, False
        self.last: list[Any] = []

    def one(self, element: Element, key: Any) -> Any:
        more = () if key is None else (order.generator(*key, one_example=self.one_example),)
        result = call(self.function, element, *more)
        return snapshot(result) if self.reuses else result

    def _watched(self, element: Element, key: Any, outcome: Outcome) -> Any:
        # Taken first: the function may change a dict in place.
        given = {id(leaf): list(path) for path, leaf in tree.leaves(element)}
        values = {path: tree.at(element, path) for path in self.json_paths}
        result = self.one(element, key)
        outcome.origins.append(origins_of(result, given, values, ()))
        own = [leaf for _, leaf in tree.leaves(result) if id(leaf) not in given]
        self.reuses |= any(map(_overlap, [result, *own], self.last))
        self.watching, self.last = self.watching - 1, [result, *own]
        return snapshot(result) if own else result

    def __call__(self, work: list[tuple[Any, Any]]) -> Outcome:
        outcome, began = Outcome(), time.perf_counter()
        try:
            for element, key in work:
                result = self._watched(element, key, outcome) if self.watching > 0 else self.one(element, key)
                outcome.results.append(result)
        except Exception as error:
            outcome.error = error
        outcome.seconds = time.perf_counter() - began
        return outcome


def origins_of(result: Any, given: dict[int, list[Any]], values: dict[tree.Path, Any], path: tree.Path) -> Any:
    """For each leaf that was handed through untouched, where in the input it came from. `values` are JSON leaves."""
    for origin, value in values.items():
        if result is value and (origin == path or isinstance(value, (dict, list))):
            return list(origin)
    if not isinstance(result, (Mapping, tuple)):
        found = given.get(id(result))
        return None if found is not None and tuple(found) in values else found
    children = [origins_of(child, given, values, (*path, key)) for key, (child,) in tree.children([result])]
    return tree.rebuild(result, children)


def feature_at(features: Any, paths: list[Any]) -> Any:
    """A field of a sequence of dicts is a sequence itself."""
    if paths[0] is None or any(path != paths[0] for path in paths):
        return None
    for place, key in enumerate(paths[0]):
        if hasattr(features, "feature"):
            rest = [paths[0][place:]]
            return features.with_children(lambda _, child: feature_at(child, rest))  # noqa: B023 - it is called at once
        features = tree.at(features, (key,))
    return features


def _overlap(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a.flags.writeable and np.may_share_memory(a, b)
    return a is b and isinstance(a, (dict, list))


def _agreed(known: Specs, seen: Specs) -> Any:
    """What two results both show. A gap says nothing."""
    if isinstance(known, (dict, tuple)) and type(known) is type(seen) and tree.outline(known) == tree.outline(seen):
        return tree.rebuild(known, [_agreed(*pair) for _, pair in tree.children([known, seen])])
    return known if not isinstance(known, Spec) or known == seen or known.optional else None


class WholeBlock:
    """The task that a worker runs for a vectorised `map`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, batch: Any) -> Outcome:
        outcome, size = Outcome(), columns.count(batch)
        try:
            given = {id(leaf): (list(path), leaf) for path, leaf in tree.leaves(batch)}
            result = call(self.function, batch)
            result = dict(result) if hasattr(result, "keys") else result
            outcome.origins.append(origins_of(result, {key: path for key, (path, _) in given.items()}, {}, ()))
            result = tree.map_leaves(_returned_column, result)
            for path, column in tree.leaves(result):
                if len(column) != size:
                    raise InvalidValueError(
                        f"A vectorized map was given {size} rows, but {tree.name(path)} has {len(column)}."
                    )
            outcome.results.append(Rows(result, size))
        except Exception as error:
            outcome.error = error
        return outcome


def _returned_column(value: Any) -> Any:
    """Lists of lists, as tokenisers give, are ragged even when they happen to be of one length."""
    is_nested = (
        isinstance(value, list) and value and isinstance(value[0], list) and all(row is not None for row in value)
    )
    if is_nested and type(next(itertools.chain.from_iterable(value), None)) is int:
        with contextlib.suppress(TypeError, OverflowError):  # The quick way, which takes nothing but whole numbers.
            offsets = offsets_of(list(map(len, value)))
            _rows.take_lists(value, ids := np.empty(offsets[-1], np.int64))
            return ragged_of(ids, offsets)
    return Ragged.from_rows(value) if is_nested else as_column(value)


class Map(Node):
    rowwise = True
    learns_spec = counts_elements = True
    resolves_lazily = False  # Whether its function knows what to do with deferred values.
    origins: Sequence[Any] = ()  # For the first results, where in the input each leaf came from.
    ragged: Collection[Any] | None = None
    _varying: dict[tree.Path, int] | None = None

    def __init__(
        self,
        parent: Node,
        function: Callable[..., Any],
        *,
        vectorized: bool = False,
        num_workers: int = 0,
        processes: bool = False,
        randomness: Randomness | None = None,
        ragged: Any = None,
    ) -> None:
        super().__init__(parent)
        self.function, self.randomness, self.processes = function, randomness, processes
        self.workers = whole_number("num_workers", num_workers, 1 if processes else 0)
        self.vectorized = vectorized and not parent.batched  # A batch is whole columns already.
        self.ragged = [ragged] if isinstance(ragged, (str, int)) else ragged
        name = name_of(function)
        self.label = f"random_map({name}, seed={randomness.seed})" if randomness else f"map({name})"
        # Two random maps with one seed must not draw the same numbers.
        self.depth = sum(isinstance(node, Map) and node.randomness is not None for node in parent.walk())
        self._spec: Specs = None
        self.origins = []
        # What a queue has given must not wait for what it has yet to give.
        self.live = parent.is_live

    @property
    def spec(self) -> Specs:
        """Learnt from the first result, since finding it out earlier would run the function."""
        return self._spec

    @property
    def features(self) -> Any:
        """Those of the leaves that the function has so far always handed through."""
        known = self.parent.features
        if known is None or not self.origins or len(set(map(tree.outline, self.origins))) > 1:
            return None
        with contextlib.suppress(InvalidValueError):
            return tree.map_across(lambda _, paths: feature_at(known, paths), list(self.origins))
        return None

    def _note(self, outcome: Outcome) -> None:
        if isinstance(self.origins, list) and len(self.origins) < WATCHED:
            self.origins += outcome.origins

    def _declares(self, path: tree.Path) -> bool:
        return self.ragged is not None and (path[0] if path else 0) in self.ragged

    def varies(self, path: tree.Path) -> int:
        """Unless the user or the spec says, the function is tried on two rows, so that no batch or resume decides."""
        if isinstance(spec := tree.at(self.spec, path), Spec):
            return max(varying_axes(spec.shape), self._declares(path))
        if self.ragged is not None:
            return int(self._declares(path))
        if self._varying is None:
            self._varying = varying_leaves(self)
        return self._varying.get(path, 0)

    def samples(self) -> list[Any]:
        given = super().samples()
        if self.vectorized:
            return list(WholeBlock(self.function)(self.parent.join([given])).results[0]) if given else []
        task = self._task()
        return [snapshot(task.one(sample, self.randomness and (0,))) for sample in given]

    def _task(self) -> EachElement:
        is_row = not self.parent.batched and self.can_seek
        return EachElement(self.function, self.parent.spec, is_row)

    def trace(self, request: Request, run: Pass) -> tuple[Node, Request]:
        return self.parent.trace(request, run)

    def random_steps(self, passes: int = 1) -> Iterator[tuple[Randomness, int]]:
        """Keys hold the epoch of the stored row, so one pass uses up an epoch for each lap of a `repeat` beneath."""
        laps, node = 1, self.parent
        while self._by_stored_row and (node.rowwise or isinstance(node, Reindex)):
            laps, node = laps * node.stride, node.parent
        if self.randomness:
            yield self.randomness, passes * laps
        yield from self.parent.random_steps(passes)

    @property
    def _by_stored_row(self) -> bool:
        """Not over a source that needs counting, whose draws must be the same before and after."""
        return self.length is not None and not (self.randomness and any(node.may_be_stream for node in self.walk()))

    def _keys(self, request: Request, run: Pass) -> Iterator[Any]:
        """Keys by stored row, so that a row's draw does not depend on the order, the shard or the rank it is in."""
        if self.randomness is None:
            return itertools.repeat(None)
        origin, found = self.parent.trace(request, run) if self._by_stored_row else (self.parent, request)
        ranks = [node.rank for node in origin.walk() if node.rank]
        return ((*run.key(self.randomness, epoch), row, self.depth, *ranks) for row, epoch in found.places())

    def read(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        requests, seen = with_history(requests)
        blocks = run.read(self.parent, requests)
        if self.vectorized:
            places = itertools.chain.from_iterable(request.places() for request in seen)
            runs = ((block, list(itertools.islice(places, len(block)))) for block in in_columns_or_lists(blocks))
            tasks = ((block, own[0], None) for block, own in runs)
            return (rows for rows, _ in self._by_block(tasks, run))
        labels = (pair for request in seen for pair in zip(request.places(), self._keys(request, run), strict=False))
        elements = itertools.chain.from_iterable(blocks)
        items = ((element, place, key, None) for element, (place, key) in zip(elements, labels, strict=False))
        return ([result] for result, _ in self._by_element(items, run))

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        done, inner = cursor or (0, None)
        numbered = enumerate(run.scan(self.parent, inner, epoch), done)

        def key_of(place: int) -> Any:
            return self.randomness and next(self._keys(Request(np.array([place]), epoch), run))

        items = ((element, (place, epoch), key_of(place), (place + 1, after)) for place, (element, after) in numbered)
        if not self.vectorized:
            return self._by_element(items, run)
        groups = chunks(items, lambda: 1 if run.serial or self.live else MAX_TASK)
        tasks = (([item[0] for item in group], group[0][1], [item[3] for item in group]) for group in groups)
        return (pair for rows, cursors in self._by_block(tasks, run) for pair in zip(rows, cursors, strict=True))

    def _outcomes(self, task: Any, work: Iterable[tuple[Any, Any]], run: Pass) -> Iterator[tuple[Outcome, Any]]:
        """Runs `task` on the first of each pair, in order. The second stays in this process."""
        if not self.workers or run.serial:
            return ((task(argument), kept) for argument, kept in work)
        from nock.pipeline import workers

        if self.processes:
            from nock.pipeline.processes import Processes

            task = run.hold((self, "processes"), lambda: Processes(task, str(self)))
        return (workers.as_they_come if self.live else workers.in_order)(
            lambda pair: (task(pair[0]), pair[1]), work, run, self, self.workers
        )

    def _by_element(self, items: Iterator[Item], run: Pass) -> Scan:
        task, size = self._task(), 1
        in_place = not self.workers or run.serial
        work = (([(item[0], item[2]) for item in group], group) for group in chunks(items, lambda: size))
        for outcome, group in self._outcomes(task, work, run):
            self._note(outcome)
            for origins in outcome.origins:
                seen = tree.map_leaves(lambda path: None if path is None else tree.at(self.parent.spec, path), origins)
                self._spec = seen if self._spec is None else _agreed(self._spec, seen)
            yield from zip(outcome.results, [item[3] for item in group], strict=False)
            if outcome.error is not None:
                raise with_origin(outcome.error, self, group[len(outcome.results)][1], run)
            if in_place and task.watching <= 0:
                break
            if not self.live and not in_place:
                size = max(1, min(2 * size, MAX_TASK, int(TASK_SECONDS * len(group) / max(outcome.seconds, 1e-9))))
        else:
            return
        # Without workers, only the first elements need a task around them.
        for element, place, key, after in items:
            try:
                result = task.one(element, key)
            except Exception as error:
                raise with_origin(error, self, place, run)  # noqa: B904 - it is the same exception
            yield result, after

    def _by_block(self, tasks: Iterable[tuple[Block, Any, Any]], run: Pass) -> Iterator[tuple[Rows, Any]]:
        work = ((self.parent.join([block]), (place, len(block), cursors)) for block, place, cursors in tasks)
        for outcome, (place, count, cursors) in self._outcomes(WholeBlock(self.function), work, run):
            if outcome.error is not None:
                raise with_origin(outcome.error, self, place, run, count)
            rows = outcome.results[0]
            self._note(outcome)
            if self.ragged:
                rows.columns = tree.map_across(self._as_declared, [rows.columns])
            if self._spec is None:
                self._spec = tree.map_across(self._spec_of, [rows.columns])
            yield rows, cursors

    def _as_declared(self, path: tree.Path, found: list[Any]) -> Any:
        is_dense = isinstance(found[0], np.ndarray) and found[0].ndim > 1
        return Ragged.from_rows(found[0]) if is_dense and self._declares(path) else found[0]

    def _spec_of(self, path: tree.Path, found: list[Any]) -> Spec:
        before = tree.at(self.parent.spec, path)
        is_kept = is_deferred(found[0]) or (is_json(before) and found[0].dtype.hasobject)
        return before if is_kept else Spec.of_rows(found[0])


def varying_leaves(node: Node) -> dict[tree.Path, int]:
    """How many leading axes of each leaf differ among the node's samples."""
    shapes: dict[tree.Path, set[tuple[int, ...]]] = {}
    with contextlib.suppress(Exception):
        for found, leaf in itertools.chain.from_iterable(map(tree.leaves, node.samples())):
            shapes.setdefault(found, set()).add((len(leaf),) if isinstance(leaf, Ragged) else np.shape(leaf))
    return {
        found: varying_axes(tuple(None if len(set(sizes)) > 1 else 1 for sizes in zip(*seen, strict=False)))
        for found, seen in shapes.items()
    }


def in_columns_or_lists(blocks: Iterator[Block]) -> Iterator[Block]:
    """Joins elements that come one at a time."""
    for columnar, group in itertools.groupby(blocks, lambda block: isinstance(block, Rows)):
        if columnar:
            yield from group
        else:
            yield from chunks(itertools.chain.from_iterable(group), lambda: MAX_TASK)


class Filter(Node):
    rowwise = counts_elements = keeps_columns = True
    vectorized = False

    def __init__(self, parent: Node, predicate: Callable[..., Any], vectorized: bool = False) -> None:
        super().__init__(parent)
        self.label, self.function, self.length = f"filter({name_of(predicate)})", predicate, None
        if vectorized and parent.batched:
            raise InvalidValueError("A vectorized filter chooses among rows. Put it before batch.")
        self.vectorized = vectorized

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        seen, inner = cursor or (0, None)
        if self.vectorized:
            yield from self._by_block(seen, inner, epoch, run)
            return
        defers = any(getattr(node, "defers", False) for node in self.walk())
        for place, (element, after) in enumerate(run.scan(self.parent, inner, epoch), seen):
            try:
                keep = bool(call(self.function, lazily(element) if defers else element))
            except Exception as error:
                raise with_origin(error, self, (place, epoch), run)  # noqa: B904 - it is the same exception
            if keep:
                yield element, (place + 1, after)

    def _by_block(self, seen: int, inner: Any, epoch: int, run: Pass) -> Scan:
        for block, cursors in blocks_from(self.parent, inner, epoch, run):
            batch = self.parent.join([block])
            try:
                marks = np.asarray(call(self.function, lazily(copy.copy(batch))))
                if marks.dtype != bool or marks.shape != (len(block),):
                    raise InvalidValueError(
                        f"A vectorized filter must give {len(block)} booleans, not {marks.dtype} of shape "
                        f"{marks.shape}."
                    )
            except Exception as error:
                raise with_origin(error, self, (seen, epoch), run, len(block))  # noqa: B904 - it is the same exception
            places = ((seen + place + 1, cursors[place]) for place in np.flatnonzero(marks).tolist())
            yield from zip(itertools.compress(block, marks.tolist()), places, strict=True)
            seen += len(block)


def blocks_from(node: Node, cursor: Any, epoch: int, run: Pass) -> Iterator[tuple[Block, Sequence[Any]]]:
    """Blocks of elements, each with the cursor after each of them."""
    if node.length is None:
        is_live = run.serial or node.is_live
        for group in chunks(run.scan(node, cursor, epoch), lambda: 1 if is_live else MAX_TASK):
            yield [element for element, _ in group], [after for _, after in group]
        return
    done = cursor or 0
    for block in in_columns_or_lists(
        run.read(node, consecutive(done, node.length, epoch, 1 if run.serial else MAX_TASK))
    ):
        yield block, range(done + 1, (done := done + len(block)) + 1)
