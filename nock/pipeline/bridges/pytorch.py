"""A pipeline as a PyTorch `IterableDataset`."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np

from nock.columns import tree
from nock.columns.ragged import Ragged
from nock.columns.tree import Element
from nock.errors import InvalidValueError, require
from nock.pipeline.iterator import DatasetIterator, advance, draws_of
from nock.pipeline.node import Apply, Node
from nock.pipeline.reindex import Slice
from nock.pipeline.sources import Feed

torch = require("torch", "to_torch")
MOST_WORKERS = 1024


def _tensor(leaf: Any) -> Any:
    if isinstance(leaf, Ragged):
        return [_tensor(row) for row in leaf]
    if not isinstance(leaf, (np.ndarray, np.generic)):
        return leaf
    if leaf.dtype.kind not in "biuf":
        return leaf.tolist()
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

    def __iter__(self) -> Iterator[Any]:
        worker = torch.utils.data.get_worker_info()
        if worker is None:
            return DatasetIterator(Apply(self._node, "", _tensors))
        if worker.num_workers > MOST_WORKERS:
            raise InvalidValueError(f"At most {MOST_WORKERS} workers can share a dataset.")
        self._own_passes += 1
        # A loader gives each pass's workers consecutive seeds, or keeps its workers, which then count the passes.
        return self._share(worker.id, worker.num_workers, (worker.seed - worker.id + self._own_passes) % 2**62 + 1)

    def _share(self, index: int, count: int, this_pass: int) -> Iterator[Any]:
        node, draws = self._node, draws_of(self._node)
        if not any(isinstance(each, Feed) for each in node.walk()):
            node = Slice(node, "", start=index, step=count)
        elif index:  # A generator may give each process something else, so only one reads it.
            node = Slice(node, "", stop=0)
        yield from DatasetIterator(Apply(node, "", _tensors), counts=False)
        self._ended[index] = this_pass
        if bool((self._ended[:count] == this_pass).all()):
            self._ended[:count] = 0
            advance(self._node, draws)
