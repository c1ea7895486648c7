"""One pass over a dataset, and its state."""

from __future__ import annotations

import functools
import itertools
import json
import os
import re
import threading
import warnings
import weakref
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from nock.errors import InvalidTypeError, InvalidValueError, brief
from nock.pipeline.node import ENDLESS, Node, Pass, Scan, as_uncounted
from nock.pipeline.order import Randomness
from nock.pipeline.reindex import Slice
from nock.pipeline.sources import Feed, Source
from nock.system.heap import keep_freed_blocks

STATE_VERSION = 1
_MORE = ("uncounted", "planned", "lanes", "changed", "loose")  # Keys that a state has only where they apply.
_DONE: Scan = iter(())


def draws_of(node: Node) -> dict[Randomness, tuple[int, int]]:
    """The seed and count of each random operation, as they stand."""
    return {each.randomness: (each.randomness.seed, each.randomness.passes) for each in node.walk() if each.randomness}


def advance(node: Node, draws: dict[Randomness, tuple[int, int]]) -> None:
    """Counts a finished pass that began at `draws`."""
    last = node
    while last.rowwise:
        last = last.parent
    # `take(1)` is how people look at a batch. If it counted, one rank could get an epoch ahead of the others.
    if isinstance(last, Slice) and last.stop == 1:
        return
    for randomness, passes in sorted(node.random_steps(), key=lambda pair: pair[1]):
        randomness.passes = draws[randomness][1] + passes


class Progress:
    """How many elements a pass has given."""

    def __init__(self, node: Node) -> None:
        self.given, self.length = 0, ENDLESS if node.length is None else node.length

    def is_far(self) -> bool:
        """Whether that is more than a look at the first few, and less than all."""
        return max(2, min(4, self.length / 2), min(32, self.length / 10)) <= self.given < self.length


class DatasetIterator:
    """What `iter(dataset)` gives. Dropping it, or `close()`, stops its threads and processes.

    Threads may share it, and each element then goes to one of them.
    """

    def __init__(self, node: Node, *, counts: bool = True, warns: bool = False, make_pass: Any = Pass) -> None:
        self._node, self._counts, self._make_pass = node, counts, make_pass
        self._whole, self._draws = node, draws_of(node)
        self._end = -1 if node.length is None else node.length
        self._cursor: Any = None
        self._changed: dict[str, Any] = {}  # What `changes.applied` has made of the pipeline.
        self._finished = False
        self._scan: Scan | None = None
        self._release: Any = None
        self._run: Pass | None = None
        self._lock, self._progress, self._is_fresh = threading.RLock(), Progress(node), counts or warns

    def __iter__(self) -> DatasetIterator:
        return self

    def __next__(self) -> Any:
        with self._lock:
            try:
                element, self._cursor = next(self._scan or self._start())
            except StopIteration:
                self._finish()
                raise
            except BaseException:
                self.close()
                raise
            self._progress.given += 1
            # A loop that asks for exactly `len(dataset)` elements has made a whole pass too.
            if self._cursor == self._end:
                self._finish()
            return element

    def _start(self) -> Scan:
        if self._finished:
            return _DONE
        keep_freed_blocks()
        if self._is_fresh:
            self._is_fresh = False
            self._note_start()
        run: Pass = self._make_pass(self._draws)
        self._run = run
        _running.add(self)
        self._release = weakref.finalize(self, _close, run, os.getpid())
        self._scan = run.scan(self._node, self._cursor, 0)
        return self._scan

    def _note_start(self) -> None:
        for randomness in {each for each, _ in self._node.random_steps() if each.reorders and each.each_epoch}:
            epoch, (before, progress) = self._draws[randomness], randomness.begun or (None, self._progress)
            randomness.begun = epoch, self._progress
            if before == epoch and progress.is_far() and not randomness.warned:
                randomness.warned = True
                warnings.warn(
                    f"A loop left this shuffle after {progress.given:,} elements, and this one starts with the same "
                    "ones: an epoch counts only if it runs to its end. For a new order, loop over dataset.epoch(n).",
                    stacklevel=4,
                )

    def after_fork(self) -> None:
        """A forked child has none of the pass's threads, so it starts its own from the same place."""
        self._lock = threading.RLock()
        if self._scan and self._run and self._run.held:
            _inherited.append((self._scan, self._run))
            self._scan = None if self._node.can_seek else map(_refuse_fork, itertools.repeat(None))

    def _finish(self) -> None:
        if self._counts and not self._finished:
            advance(self._node, self._draws)
        self._finished = True
        self.close()

    def close(self) -> None:
        """Stops all background work. Asking for another element starts it again, from the same place."""
        if self._release:
            self._release()
        self._scan = self._run = None

    def _pipeline(self) -> list[str]:
        for node in self._node.walk():
            if isinstance(node, Feed):
                raise InvalidTypeError(
                    f"{node} cannot seek, so it has no state. Store its elements with .cache() first."
                )
        return [node.label for node in self._node.walk() if node.label]

    def state_dict(self) -> dict[str, Any]:
        """Where this pass stands, after the last element delivered, as plain JSON values."""
        from nock.pipeline import changes

        pipeline, cursor = self._pipeline(), self._cursor
        more = {
            "uncounted": [place for place, node in enumerate(_countable(self._node)) if node.length is None],
            "planned": any(node.was_stream and node.length is not None for node in self._node.walk()),
            "lanes": _lanes(self._node),
            "changed": self._changed,
            "loose": changes.loosened(self._node, cursor),
        }
        place = {
            "random": list(self._draws.values()),
            "position": cursor,
            **{key: more[key] for key in _MORE if more[key]},
        }
        place = json.loads(json.dumps(place))
        return {"version": STATE_VERSION, "pipeline": pipeline, **place, **_checksums(place)}

    def _is_older(self, saved: str | None, own: str | None) -> bool:
        sources = (node for node in self._node.walk() if isinstance(node, Source) and node.label == own)
        return any(source.had_label(str(saved)) for source in sources)

    def _difference(self, saved: str | None, own: str | None) -> str:
        """Files that are read in place can say which of them has changed."""
        node: Any = next((node for node in self._node.walk() if node.label == own), None)
        identity = re.search(r"data (\w+)\)$", str(saved))
        is_streamed = isinstance(node, Source) and node.table.is_streamed
        return f" {node.table.difference(identity[1])}".rstrip() if identity and is_streamed else ""

    def _as_it_was(self, state: Mapping[str, Any]) -> Node:
        """A pass goes on as it began, though its sources may have been counted or planned since."""
        sources, uncounted = _countable(self._whole), state.get("uncounted", [])
        for place, source in enumerate(sources):
            if place not in uncounted and not state.get("lanes"):
                source.finite_length("This state")
        streams = [sources[place] for place in uncounted]
        streams += [node for node in self._whole.walk() if node.was_stream and not state.get("planned")]
        return as_uncounted(self._whole, streams) if streams else self._whole

    def _checked(self, state: Any, strict: bool) -> list[int]:
        """Gives the places of the steps whose size or weights differ."""
        from nock.pipeline.changes import without_size

        if not isinstance(state, Mapping) or "version" not in state:
            raise InvalidValueError(f"This is not the state of a nock iterator: {brief(state)}.")
        if state["version"] != STATE_VERSION:
            raise InvalidValueError(
                f"This state has format version {state['version']!r}, and this nock reads {STATE_VERSION}. Upgrade "
                "nock."
            )
        differing = []
        for place, (saved, own) in enumerate(itertools.zip_longest(state.get("pipeline") or (), self._pipeline())):
            if _without_name(saved) != _without_name(own) and not self._is_older(saved, own):
                is_loose = without_size(saved) == without_size(own)
                if strict or not is_loose:
                    raise InvalidValueError(
                        f"This state is from another pipeline or other data. At step {place + 1} "
                        f"it has {saved or 'nothing'}, where this dataset has {own or 'nothing'}."
                        + (
                            " To go on with that change, pass strict=False."
                            if is_loose
                            else self._difference(saved, own)
                        )
                    )
                differing.append(place)
        if any(state.get(key) != value for key, value in _checksums(state).items()):
            raise InvalidValueError("This state was changed or damaged after it was saved.")
        if len(state["random"]) != len(self._draws):
            raise InvalidValueError("This state is from a pipeline that shares its random operations differently.")
        return differing

    def load_state_dict(self, state: Mapping[str, Any] | Sequence[Mapping[str, Any]], strict: bool = True) -> None:
        """Seeks to a saved state, and sets the dataset's epoch to the one it was saved in.

        Lanes with no known length need the list of all ranks' states, if the world size has changed. With
        `strict=False`, the batch size, `take(n)` and the weights of a mixture may differ from the saved ones.
        """
        from nock.pipeline import changes

        states: list[Any] = list(state) if isinstance(state, (list, tuple)) and state else [state]
        differing = max(self._checked(each, strict) for each in states)
        saved: Any = states[0]
        cursor = functools.reduce(_merged, [each["position"] for each in states])
        if absent := set(_lanes(self._whole)).difference(*[each.get("lanes", ()) for each in states]) if cursor else ():
            raise InvalidValueError(f"This state lacks lane {min(absent)}. Give the list of all ranks' states.")
        node, changed, loose = self._as_it_was(saved), saved.get("changed", {}), saved.get("loose", {})
        steps = [each for each in node.walk() if each.label]
        for step in (steps[place] for place in differing):
            needs_loose = not changes.is_stream(node, step) and not step.label.startswith("take")
            if not changes.can_change(node, step, loose) or (needs_loose and not loose):
                raise InvalidValueError(
                    f"A pass cannot go on with {step}: a shuffle, pack or other regrouping follows it, lanes "
                    "divide a mixture that ends, or the state is from a release that did not record enough."
                )
            if needs_loose:
                changed = (
                    changed
                    | {"batch": "position" in loose}
                    | ({"mix": loose["mix"]} if step.label.startswith("mix") else {})
                )
                cursor = loose.get("position", cursor)
        self.close()
        self._node, self._changed = changes.applied(node, changed) if changed else node, changed
        self._end = -1 if self._node.length is None else self._node.length
        self._draws = {each: (seed, passes) for each, (seed, passes) in zip(self._draws, saved["random"], strict=True)}
        for randomness, (seed, passes) in self._draws.items():
            randomness.seed, randomness.passes = seed, passes
        self._cursor, self._finished, self._is_fresh = cursor, False, False


def _countable(node: Node) -> list[Node]:
    return [each for each in node.walk() if each.needs_counting]


def _lanes(node: Node) -> list[int]:
    return [lane for each in node.walk() if each.has_lane_cursors for lane in each.own]  # type: ignore[attr-defined]


def _merged(a: Any, b: Any) -> Any:
    """The cursors of two ranks as one. Each has -1 for the lanes of the other."""
    if a == b or -1 in (a, b):
        return b if a == -1 else a
    if not (isinstance(a, list) and isinstance(b, list) and len(a) == len(b)):
        raise InvalidValueError("These states were not all saved at the same step.")
    return list(map(_merged, a, b))


def _checksums(state: Mapping[str, Any]) -> dict[str, int]:
    """The loose form has its own, so that a release that does not know it can still check the rest."""
    place = {key: state.get(key) for key in ("random", "position", *(state.keys() & set(_MORE) - {"loose"}))}
    return {"checksum": _checksum(place), **({"loose_checksum": _checksum(state["loose"])} if "loose" in state else {})}


def _checksum(place: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(place, sort_keys=True, default=repr).encode())


def _close(run: Pass, pid: int) -> None:
    if os.getpid() == pid:  # A forked child has a copy of the pass, but none of its threads.
        run.close()


def _without_name(label: str | None) -> str | None:
    """Stored rows are known by their content. Their name holds the path of their source, which may move."""
    return label and re.sub(r"^[^(]*? (?=\(\d+ (rows|pieces) of .*, data \w+\)$)", "", str(label))


def _refuse_fork(_: object) -> Any:
    raise InvalidValueError(
        "This iterator reads a generator on a thread, and was started before a fork. Start another in this process."
    )


def _after_fork() -> None:
    for iterator in list(_running):
        iterator.after_fork()


_running: weakref.WeakSet[DatasetIterator] = weakref.WeakSet()
_inherited: list[Any] = []  # The parent's passes. They are kept, since cleaning up after them is the parent's business.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
