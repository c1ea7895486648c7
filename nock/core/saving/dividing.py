"""A pipeline as it is run for a save: in parts that workers can run, and with pictures left as their files."""

from __future__ import annotations

import copy
import itertools

from nock.pipeline.deferring import OnValues
from nock.pipeline.deriving import FlatMap
from nock.pipeline.mapping import Map
from nock.pipeline.node import Node
from nock.pipeline.reindex import Slice
from nock.pipeline.sources import Source
from nock.pipeline.streamed import StreamedSource

_LEAST_PARTS = 16
_LEAST_ROWS = 64


def deferring(node: Node, decodes_ahead: bool = False) -> Node:
    """A picture is then decoded only for a function that asks, and is saved as it was stored unless one changes it."""
    other = copy.copy(node)
    if isinstance(other, Source):
        other.defers = bool(other.table.decode_rows)
        other.table = other.table.deferring(decodes_ahead)
        return other
    is_function = isinstance(node, (Map, FlatMap)) and not getattr(node, "processes", False)
    if not (is_function or node.keeps_columns) or node.batched:
        return node
    needs_values = is_function and not getattr(node, "resolves_lazily", False)
    other.parents = tuple(deferring(parent, decodes_ahead or needs_values) for parent in node.parents)
    if not any(getattr(each, "defers", False) for each in other.walk()):
        return node
    if isinstance(other, (Map, FlatMap)):
        other.origins = []
        if needs_values:
            other.function = OnValues(other.function, isinstance(other, FlatMap))
    return other


def in_parts(node: Node, shard_bytes: int) -> list[Node]:
    """Pipelines whose rows, one after another, are those of this one."""
    if node.length is not None:
        size = max([each.table.row_bytes for each in node.walk() if isinstance(each, Source)], default=1) * node.length
        count = max(1, min(max(_LEAST_PARTS, size // shard_bytes), node.length // _LEAST_ROWS))
        bounds = [node.length * part // count for part in range(count + 1)]
        return [Slice(node, "", start, stop) for start, stop in itertools.pairwise(bounds)]
    if isinstance(node, StreamedSource):
        pieces = len(node.table.sizes)
        count = min(pieces, max(_LEAST_PARTS, sum(node.table.sizes) // shard_bytes))
        bounds = [pieces * part // count for part in range(count + 1)]
        parts = [copy.copy(node) for _ in range(count)]
        for part, span in zip(parts, itertools.pairwise(bounds), strict=True):
            part.table = node.table.with_pieces(range(*span))
        return list(parts)
    # In a stream, a random draw depends on how many elements came before.
    if (node.rowwise or isinstance(node, FlatMap)) and not node.randomness:
        return [node.over(part) for part in in_parts(node.parent, shard_bytes)]
    return [node]
