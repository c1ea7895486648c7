"""A pipeline as a PyTorch `IterableDataset`."""

from __future__ import annotations

import collections
import itertools
import pickle
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nock.columns import tree
from nock.columns.ragged import Ragged
from nock.columns.tree import Element
from nock.errors import InvalidValueError, require, whole_number
from nock.pipeline.iterator import DatasetIterator, advance, draws_of
from nock.pipeline.node import ENDLESS, Apply, Node
from nock.pipeline.reindex import Slice
from nock.system import providers

torch = require("torch", "to_torch")
MOST_WORKERS = 1024
_SHARERS = ("DataLoaderDispatcher", "IterableDatasetShard")


def _tensor(leaf: Any) -> Any:
    if isinstance(leaf, Ragged):
        return [_tensor(row) for row in leaf]
    if not isinstance(leaf, (np.ndarray, np.generic)):
        return leaf
    if leaf.dtype.kind not in "biuf":
        return leaf.tolist()
    if leaf.dtype.kind == "u" and leaf.dtype.itemsize in (2, 4):  # PyTorch can do next to nothing with these.
        return torch.from_numpy(np.array(leaf, np.int64))
    # A tensor is always writable, so it must not share stored memory.
    return torch.from_numpy(np.require(np.asarray(leaf), requirements=["C", "W"]))


def _tensors(element: Element) -> Any:
    return tree.map_leaves(_tensor, element)


class TorchDataset(torch.utils.data.IterableDataset):  # type: ignore[misc,name-defined]
    """Worker `i` of `n` gives every `n`-th element, so with `batch_size=None` the order is that of the dataset."""

    def __init__(self, node: Node) -> None:
        self._node = node
        # Workers are processes. The epoch counts, and each worker's note of the pass it has ended, are shared.
        for randomness in draws_of(node):
            if isinstance(randomness.cell, list):
                randomness.cell = torch.tensor(randomness.cell).share_memory_()
        self._ended = torch.zeros(MOST_WORKERS, dtype=torch.int64).share_memory_()
        self._own_passes = 0

    def __getstate__(self) -> dict[str, Any]:
        """A worker that is not forked gets functions by value, so lambdas work, and the shared counts as they are."""
        import cloudpickle

        cells = [randomness.cell for randomness in draws_of(self._node)]
        return vars(self) | {"_node": cloudpickle.dumps(self._node), "cells": cells}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "cells" in state:
            self._node = pickle.loads(state["_node"])
            for randomness, cell in zip(draws_of(self._node), self.__dict__.pop("cells"), strict=True):
                randomness.cell = cell

    def __len__(self) -> int:
        return self._node.finite_length("len()")

    @property
    def features(self) -> Any:
        return providers.call("features", self._node)

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass that of this epoch, however many have ended. Accelerate and `Trainer` call it."""
        self._refuse_second_sharing()
        for randomness, passes in sorted(self._node.random_steps(), key=lambda pair: pair[1]):
            randomness.passes = whole_number("epoch", epoch, 0) * passes

    def _refuse_second_sharing(self) -> None:
        if not any(getattr(node, "world_size", 1) > 1 for node in self._node.walk()):
            return
        callers = (
            frame
            for frame, _ in traceback.walk_stack(None)
            if frame.f_globals.get("__name__") == "accelerate.data_loader"
        )
        if any(type(frame.f_locals.get("self")).__name__ in _SHARERS for frame in callers):
            raise InvalidValueError(
                "Accelerate would share out again what distributed_batch has shared out, and drop most of it. Do not "
                "pass this loader to accelerator.prepare, or use batch in place of distributed_batch."
            )

    def __iter__(self) -> Iterator[Any]:
        self._refuse_second_sharing()
        worker = torch.utils.data.get_worker_info()
        if worker is None:
            return _Share(self._node, 0, 1, lambda: True)
        if worker.num_workers > MOST_WORKERS:
            raise InvalidValueError(f"At most {MOST_WORKERS} workers can share a dataset.")
        self._own_passes += 1
        # A loader gives each pass's workers consecutive seeds, or keeps its workers, which then count the passes.
        this_pass = (worker.seed - worker.id + self._own_passes) % 2**62 + 1

        def is_last_to_end() -> bool:
            self._ended[worker.id] = this_pass
            if is_last := bool((self._ended[: worker.num_workers] == this_pass).all()):
                self._ended[: worker.num_workers] = 0
            return is_last

        return _Share(self._node, worker.id, worker.num_workers, is_last_to_end)


class _Share:
    """One worker's elements. torchdata's `StatefulDataLoader` saves and restores it."""

    def __init__(self, whole: Node, index: int, count: int, is_last_to_end: Callable[[], bool]) -> None:
        self._whole, self._is_last_to_end, self._has_ended, self._given = whole, is_last_to_end, False, 0
        self._seeks = whole.can_seek
        node = whole
        if count > 1 and self._seeks:
            node = Slice(whole, "", start=index, step=count)
        elif index:  # A generator may give each process something else, so only one reads it.
            node = Slice(whole, "", stop=0)
        self._length = node.length if count == 1 else None
        self._draws, self._run = (
            draws_of(whole),
            DatasetIterator(Apply(node, "", _tensors), counts=False, warns=count == 1),
        )

    def __iter__(self) -> _Share:
        return self

    def __next__(self) -> Any:
        try:
            element = next(self._run)
        except StopIteration:
            self._end()
            raise
        self._given += 1
        if self._given == self._length:  # A loop may ask for exactly `len(dataset)` elements.
            self._end()
        return element

    def _end(self) -> None:
        if not self._has_ended and self._is_last_to_end():
            advance(self._whole, self._draws)
        self._has_ended = True

    def close(self) -> None:
        self._run.close()

    def state_dict(self) -> dict[str, Any]:
        return (self._run.state_dict() if self._seeks else {}) | {"given": self._given, "ended": self._has_ended}

    def load_state_dict(self, state: Any, strict: bool = True) -> None:
        own = state[0] if isinstance(state, (list, tuple)) else state
        if self._seeks:
            self._run.load_state_dict(state, strict)
        else:
            collections.deque(itertools.islice(self._run, own["given"]), 0)
        self._draws, self._given, self._has_ended = (
            draws_of(self._whole),
            own.get("given", 0) if strict else -ENDLESS,
            False,
        )
        if own.get("ended") and strict:  # Otherwise the pass may have been made longer.
            self._end()
