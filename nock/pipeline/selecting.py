"""Keeps some columns, as near to the source as it can, so that the others are never read or decoded."""

from __future__ import annotations

import copy
import functools
from collections.abc import Mapping
from typing import Any

from nock.columns import tree
from nock.columns.spec import Specs
from nock.columns.tree import Element
from nock.errors import InvalidTypeError, unknown
from nock.pipeline.batching import Batch
from nock.pipeline.combining import Interleave
from nock.pipeline.node import Apply, Node
from nock.pipeline.reindex import Pin, Reindex
from nock.pipeline.sources import Source


def select(node: Node, names: list[str]) -> Node:
    if isinstance(node, Source):
        _pick(names, node.spec)
        return type(node)(node.table.select(names))
    if isinstance(node, (Reindex, Pin, Interleave)) or type(node) is Batch:
        other = copy.copy(node)
        other.parents = tuple(select(parent, names) for parent in node.parents)
        return other
    return _Select(node, names)


class _Select(Apply):
    function: functools.partial[Any]

    def __init__(self, parent: Node, names: list[str]) -> None:
        super().__init__(parent, f"select({', '.join(map(repr, names))})", functools.partial(_pick, names))
        self.spec  # noqa: B018 - a wrong name fails now, where the columns are known

    @property
    def spec(self) -> Specs:
        known = self.parent.spec
        return None if known is None else self.function(known)

    @property
    def features(self) -> Any:
        known = self.parent.features
        return {name: tree.at(known, (name,)) for name in self.function.args[0]} if known else None


def _pick(names: list[str], element: Element) -> dict[str, Any]:
    if not isinstance(element, Mapping):
        raise InvalidTypeError(f"select needs elements that are dicts, not {tree.outline(element)}.")
    for name in names:
        if name not in element:
            raise unknown("column", name, element)
    return {name: element[name] for name in names}


def as_pairs(node: Node) -> Node:
    """`(features, labels)`: a pair as it is, and a dict by its dataset's supervised keys or else its `label`."""
    keys = next((each.table.supervised_keys for each in node.walk() if isinstance(each, Source)), None)
    return Apply(node, "as_pairs()", functools.partial(_pair, keys))


def _pair(keys: Any, batch: Any) -> tuple[Any, Any]:
    if isinstance(batch, tuple) and len(batch) == 2:
        return batch
    if isinstance(batch, Mapping) and keys and all(name in batch for _, name in tree.leaves(keys[:2])):
        return tree.map_leaves(batch.__getitem__, keys[:2])  # type: ignore[no-any-return]
    if isinstance(batch, Mapping) and "label" in batch and len(batch) > 1:
        rest = {name: column for name, column in batch.items() if name != "label"}
        return (rest if len(rest) > 1 else rest.popitem()[1]), batch["label"]
    raise InvalidTypeError(
        f"iter_batched needs pairs, supervised keys or a 'label' column, and has {tree.outline(batch)}."
    )
