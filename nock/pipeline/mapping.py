"""A user's function over elements: `map`, `random_map` and `filter`."""

from __future__ import annotations

import itertools
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from nock import columns
from nock.columns import tree
from nock.columns.ragged import Ragged
from nock.columns.spec import Spec, Specs
from nock.columns.tree import Element
from nock.errors import InvalidTypeError, InvalidValueError, whole_number
from nock.pipeline import order
from nock.pipeline.node import Block, Node, Pass, Request, Rows, Scan, chunks, with_history
from nock.pipeline.order import Randomness
from nock.pipeline.reindex import Reindex
from nock.pipeline.sources import Feed, as_column

TASK_SECONDS = 0.01  # Long enough to hide the hand-over to a worker, and short enough to stop promptly.
MAX_TASK = 256

# An element, its position and epoch, the key of its generator, and the cursor after it.
Item = tuple[Any, tuple[int, int], Any, Any]


def _name(function: Any) -> str:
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
        self.origins: Any = None
        self.seconds = 0.0


class EachElement:
    """The task that a worker runs for a plain `map`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def one(self, element: Element, key: Any) -> Any:
        return call(self.function, element) if key is None else call(self.function, element, order.generator(*key))

    def __call__(self, work: list[tuple[Any, Any]]) -> Outcome:
        outcome, began = Outcome(), time.perf_counter()
        given = list(tree.leaves(work[0][0]))  # Taken first: the function may change a dict in place.
        try:
            for element, key in work:
                outcome.results.append(self.one(element, key))
        except Exception as error:
            outcome.error = error
        if outcome.results:
            # For each leaf that was handed through untouched, where in the input it came from.
            paths = {id(leaf): list(path) for path, leaf in given}
            outcome.origins = tree.map_leaves(lambda leaf: paths.get(id(leaf)), outcome.results[0])
        outcome.seconds = time.perf_counter() - began
        return outcome


class WholeBlock:
    """The task that a worker runs for a vectorised `map`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, batch: Any) -> Outcome:
        outcome, size = Outcome(), columns.count(batch)
        try:
            result = call(self.function, batch)
            result = tree.map_leaves(_returned_column, dict(result) if hasattr(result, "keys") else result)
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
    is_nested = isinstance(value, list) and value and isinstance(value[0], list)
    return Ragged.from_rows(value) if is_nested else as_column(value)


class Map(Node):
    rowwise = True

    def __init__(
        self,
        parent: Node,
        function: Callable[..., Any],
        *,
        vectorized: bool = False,
        num_workers: int = 0,
        processes: bool = False,
        randomness: Randomness | None = None,
    ) -> None:
        super().__init__(parent)
        self.function, self.randomness, self.processes = function, randomness, processes
        self.workers = whole_number("num_workers", num_workers, 1 if processes else 0)
        self.vectorized = vectorized and not parent.batched  # A batch is whole columns already.
        name = _name(function)
        self.label = f"random_map({name}, seed={randomness.seed})" if randomness else f"map({name})"
        # Two random maps with one seed must not draw the same numbers.
        self.depth = sum(isinstance(node, Map) and node.randomness is not None for node in parent.walk())
        self._spec: Specs = None
        # What a queue has given must not wait for what it has yet to give.
        self.live = any(isinstance(node, Feed) and node.live for node in parent.walk())

    @property
    def spec(self) -> Specs:
        """Learnt from the first result, since finding it out earlier would run the function."""
        return self._spec

    def trace(self, request: Request, run: Pass) -> tuple[Node, Request]:
        return self.parent.trace(request, run)

    def random_steps(self, passes: int = 1) -> Iterator[tuple[Randomness, int]]:
        """Keys hold the epoch of the stored row, so one pass uses up an epoch for each lap of a `repeat` beneath."""
        laps, node = 1, self.parent
        while self.length is not None and (node.rowwise or isinstance(node, Reindex)):
            laps, node = laps * node.stride, node.parent
        if self.randomness:
            yield self.randomness, passes * laps
        yield from self.parent.random_steps(passes)

    def _keys(self, request: Request, run: Pass) -> Iterator[Any]:
        """Keys by stored row, so that a row's draw does not depend on the order, the shard or the rank it is in."""
        if self.randomness is None:
            return itertools.repeat(None)
        origin, found = self.parent.trace(request, run) if self.length is not None else (self.parent, request)
        ranks = [node.rank for node in origin.walk() if node.rank]
        return ((*run.key(self.randomness, epoch), row, self.depth, *ranks) for row, epoch in found.places())

    def read(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        requests, seen = with_history(requests)
        blocks = run.read(self.parent, requests)
        if self.vectorized:
            places = itertools.chain.from_iterable(request.places() for request in seen)
            runs = ((block, list(itertools.islice(places, len(block)))) for block in _widened(blocks))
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
        task, size = EachElement(self.function), 1
        in_place = not self.workers or run.serial
        work = (([(item[0], item[2]) for item in group], group) for group in chunks(items, lambda: size))
        for outcome, group in self._outcomes(task, work, run):
            if self._spec is None and outcome.results:
                self._spec = tree.map_leaves(
                    lambda path: None if path is None else tree.at(self.parent.spec, path), outcome.origins
                )
            yield from zip(outcome.results, [item[3] for item in group], strict=False)
            if outcome.error is not None:
                raise with_origin(outcome.error, self, group[len(outcome.results)][1], run)
            if in_place:
                break
            if not self.live:
                size = max(1, min(2 * size, MAX_TASK, int(TASK_SECONDS * len(group) / max(outcome.seconds, 1e-9))))
        else:
            return
        # Without workers, only the first element needs a task around it.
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
            if self._spec is None:
                self._spec = tree.map_leaves(Spec.of_rows, outcome.results[0].columns)
            yield outcome.results[0], cursors


def _widened(blocks: Iterator[Block]) -> Iterator[Block]:
    """Joins elements that come one at a time."""
    for columnar, group in itertools.groupby(blocks, lambda block: isinstance(block, Rows)):
        if columnar:
            yield from group
        else:
            yield from chunks(itertools.chain.from_iterable(group), lambda: MAX_TASK)


class Filter(Node):
    rowwise = True

    def __init__(self, parent: Node, predicate: Callable[..., Any]) -> None:
        super().__init__(parent)
        self.label, self.function, self.length = f"filter({_name(predicate)})", predicate, None

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        seen, inner = cursor or (0, None)
        for place, (element, after) in enumerate(run.scan(self.parent, inner, epoch), seen):
            try:
                keep = bool(call(self.function, element))
            except Exception as error:
                raise with_origin(error, self, (place, epoch), run)  # noqa: B904 - it is the same exception
            if keep:
                yield element, (place + 1, after)
