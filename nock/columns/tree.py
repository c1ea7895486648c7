"""Elements and batches are trees: dicts and tuples are branches, and everything else is a leaf."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from nock.errors import InvalidValueError

Path = tuple[Any, ...]
Element = object  # A leaf is whatever a user's function returns, so nothing narrower is true of all.


def rebuild(like: Any, children: Sequence[Any]) -> Any:
    """A branch of the same kind as `like`."""
    if isinstance(like, dict):
        return dict(zip(like, children, strict=True))
    return type(like)(*children) if hasattr(like, "_fields") else tuple(children)


def map_leaves(function: Callable[[Any], Any], tree: Element) -> Any:
    if isinstance(tree, dict):
        return {key: map_leaves(function, child) for key, child in tree.items()}
    if isinstance(tree, tuple):
        return rebuild(tree, [map_leaves(function, child) for child in tree])
    return function(tree)


def map_across(function: Callable[[Path, list[Any]], Any], trees: Sequence[Any], path: Path = ()) -> Any:
    """Calls `function(path, leaves)` with the matching leaves of trees that have one structure."""
    first = trees[0]
    kind = dict if isinstance(first, dict) else tuple if isinstance(first, tuple) else None
    if kind is None:
        return function(path, list(trees))
    keys = list(first) if kind is dict else range(len(first))
    for tree in trees:
        if (
            not isinstance(tree, kind)
            or len(tree) != len(first)
            or (isinstance(tree, dict) and tree.keys() != first.keys())
        ):
            raise InvalidValueError(f"Elements differ in structure: {outline(first)} and {outline(tree)}.")
    return rebuild(first, [map_across(function, [tree[key] for tree in trees], (*path, key)) for key in keys])


def leaves(tree: Element, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(tree, (dict, tuple)):
        for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaves(child, (*path, key))
    else:
        yield path, tree


def at(tree: Element, path: Path) -> Any:
    """What lies at `path`, or None."""
    for key in path:
        if isinstance(tree, dict):
            tree = tree.get(key)
        elif isinstance(tree, tuple) and isinstance(key, int) and key < len(tree):
            tree = tree[key]
        else:
            return None
    return tree


def name(path: Path) -> str:
    return repr("/".join(map(str, path))) if path else "the element"


def outline(tree: Element) -> str:
    if isinstance(tree, dict):
        return f"a dict of {list(tree)}"
    return f"a tuple of {len(tree)}" if isinstance(tree, tuple) else f"a {type(tree).__name__}"
