"""Finishes the values whose decoding needs a random draw, such as a clip from a random place."""

from __future__ import annotations

import functools
from typing import Any

from nock import kernel
from nock.columns import tree
from nock.columns.spec import Specs
from nock.pipeline.mapping import Map
from nock.pipeline.node import Node
from nock.pipeline.order import Randomness
from nock.pipeline.selecting import select


def _drawn(is_tuple: bool, *given: Any) -> Any:
    def finished(leaf: Any) -> Any:
        return leaf(given[-1]) if callable(leaf) else leaf

    return tree.map_leaves(finished, given[:-1] if is_tuple else given[0])


class Draw(Map):
    learns_spec = False

    def __init__(self, parent: Node, seed: int, names: list[str]) -> None:
        function = functools.partial(_drawn, isinstance(parent.spec, tuple))
        super().__init__(parent, function, num_workers=kernel.cores(), randomness=Randomness(seed, reorders=False))
        self.label, self.names = f"decode(seed={seed})", names

    @property
    def spec(self) -> Specs:
        return self.parent.spec

    @property
    def features(self) -> Any:
        return self.parent.features

    def selected(self, names: list[str]) -> Node | None:
        narrow = select(self.parent, names)
        return self.over(narrow) if set(names) & set(self.names) else narrow
