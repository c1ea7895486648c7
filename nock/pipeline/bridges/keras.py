"""A pipeline of batches as what Keras's `fit` takes."""

from __future__ import annotations

from typing import Any

import numpy as np

from nock.errors import require
from nock.pipeline.node import Node

keras = require("keras", "to_keras")


class KerasDataset(keras.utils.PyDataset):  # type: ignore[misc,name-defined]
    def __init__(self, node: Node, epoch: int) -> None:
        super().__init__()
        self._node, self._length, self._epoch, self._given = node, node.finite_length("to_keras"), epoch, set[int]()

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Any:
        self._given.add(index)
        return next(iter(self._node.read_now(np.array([index]), self._epoch)[0]))

    def on_epoch_end(self) -> None:
        """Keras also calls it after it has only looked at the first two batches for their shapes."""
        self._epoch += len(self._given) > 2 or len(self._given) == self._length
        self._given = set()
