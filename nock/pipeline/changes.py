"""A state under another batch size, `take(n)` or weights.

A pipeline with a length has one number for its cursor, which means something else once a size changes. So a state also
holds a loose form: each step's own count, as that step keeps it when it is a stream, and what each source of a mixture
has given. A pass that is restored from it runs those steps as streams until it ends.
"""

from __future__ import annotations

import copy
import re
from typing import Any

from nock.pipeline.batching import Batch
from nock.pipeline.combining import Mix
from nock.pipeline.node import ENDLESS, Node
from nock.pipeline.reindex import Pin, Repeat, Slice

_LOOSE = re.compile(r"^((?:distributed_)?batch|take|mix)\((?:\d+|weights=\[.*])(?:, drop_remainder=True)?")


def without_size(label: str | None) -> str | None:
    return label and _LOOSE.sub(r"\1(", label)


def _chain(node: Node) -> list[Node]:
    """The steps from the last one down, as far as each reads one parent in order."""
    chain = [node]
    while node.rowwise or isinstance(node, (Batch, Slice, Repeat, Pin)):
        chain.append(node := node.parent)
    return chain


def loosened(node: Node, cursor: Any) -> dict[str, Any]:
    """`position` is the cursor with the lowest batch as a stream, and `mix` the place of a mixture and its parents."""
    chain, found = _chain(node), dict[str, Any]()
    lowest = max((place for place, each in enumerate(chain) if isinstance(each, Batch)), default=-1)
    is_needed = lowest >= 0 and chain[lowest].parent.length is not None and not chain[lowest].has_lane_cursors
    if is_needed:
        found["position"] = _as_stream(chain[: lowest + 1], cursor)
    for each in chain[:-1]:
        if each.has_lane_cursors or isinstance(each, Repeat):
            return found
        cursor = _parents_cursor(each, cursor)
    if isinstance(mix := chain[-1], Mix) and mix.length is not None:
        lanes = next((getattr(each, "lanes", 1) for each in chain if isinstance(each, Batch)), 1)
        if lanes == 1 or chain[lowest].parent.length == ENDLESS:
            position = min((cursor or 0) // lanes, mix.length)
            found["mix"] = [position, mix.taken(position)]
    return found


def _parents_cursor(node: Node, cursor: Any) -> Any:
    if node.length is None:
        return cursor and (cursor[1] if _counts_its_own(node) else cursor)
    count = cursor or 0
    if isinstance(node, Batch):
        return node.elements_in(count)
    if isinstance(node, Slice):
        return count and node.start + (count - 1) * node.step + 1
    return count % max(1, node.parent.length or 1) if isinstance(node, Repeat) else count


def _counts_its_own(node: Node) -> bool:
    """Whether its cursor as a stream is a count with its parent's cursor, and not just its parent's."""
    return isinstance(node, (Slice, Repeat)) or node.counts_elements


def _as_stream(chain: list[Node], cursor: Any) -> Any:
    if not chain or cursor is None:
        return cursor
    node, below = chain[0], _parents_cursor(chain[0], cursor)
    inner = _as_stream(chain[1:], below)
    if not _counts_its_own(node):
        return inner
    if node.length is None:
        return cursor[0], inner
    return (cursor // max(1, node.parent.length or 1) if isinstance(node, Repeat) else below), inner


def is_stream(node: Node, step: Node) -> bool:
    """Whether a step runs with no length. In lanes over a source that needs counting it does, even once counted."""
    in_lanes = any(each.has_lane_cursors and step in each.walk() for each in node.walk())
    return step.length is None or (in_lanes and step.has_countable_source)


def can_change(node: Node, changed: Node, loose: dict[str, Any]) -> bool:
    """Not beneath a step that reorders or regroups, whose own place would lose its meaning."""
    return changed in _chain(node) and (not isinstance(changed, Mix) or is_stream(node, changed) or "mix" in loose)


def applied(node: Node, changes: dict[str, Any]) -> Node:
    """The pipeline that a loose cursor belongs to."""
    chain = _chain(node)
    lowest = max((place for place, each in enumerate(chain) if isinstance(each, Batch)), default=-1)
    made: Any = chain[-1]
    if "mix" in changes:
        made = made.starting_at(*changes["mix"])
    for place in reversed(range(len(chain) - 1)):
        step, parent = chain[place], made
        made = copy.copy(step)
        made.parents = (parent,)
        if isinstance(step, Slice) and parent.length is not None:
            made.length = Slice(parent, "", step.start, step.stop, step.step).length
        elif step.length is not None and (step.rowwise or isinstance(step, Pin)):
            made.length = parent.length
        if hasattr(made, "total") and parent.length is not None:
            made.total = parent.length
        if parent.length is None or (place == lowest and changes.get("batch")):
            made.length = None
    return made  # type: ignore[no-any-return]
