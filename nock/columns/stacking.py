"""Joins elements or columns into one column, and takes one apart again."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from nock.columns import tree
from nock.columns.kinds import Bits, Column, Nullable, freeze, objects
from nock.columns.ragged import Ragged, as_array, offsets_of, padded_batches, ragged_of
from nock.errors import InvalidValueError

__all__ = ["concatenate", "split", "stack", "unstack"]


def concatenate(parts: Sequence[Any]) -> Any:
    """The rows of several columns of one structure, in turn."""
    return parts[0] if len(parts) == 1 else tree.map_across(_concatenate_leaves, parts)


def _concatenate_leaves(path: tree.Path, parts: list[Any]) -> Any:
    if any(isinstance(part, Nullable) for part in parts):
        gaps = [Nullable.of(part) for part in parts]
        return Nullable(concatenate([gap.values for gap in gaps]), concatenate([gap.valid for gap in gaps]))
    parts = [part[:] if isinstance(part, Bits) else part for part in parts]
    first = parts[0]
    joined: Any
    if len(set(map(_form, parts))) > 1:
        return _stack_leaves(path, list(itertools.chain(*parts)), True)
    if isinstance(first, Ragged):
        offsets = offsets_of(np.concatenate([np.diff(part.offsets) for part in parts]))
        shapes = None if first.shapes is None else np.concatenate([part.shapes for part in parts])
        joined = ragged_of(concatenate([part.values for part in parts]), offsets, shapes, type(first))
    else:
        joined = np.concatenate(parts)
    stored = not any(getattr(part, "offsets", part).flags.writeable for part in parts if not isinstance(part, Ragged))
    return freeze(joined) if stored else joined


def _form(column: Any) -> Any:
    """What columns must share to be joined without looking at each row."""
    if isinstance(column, Ragged):
        inner = column.values.shape[1:] if isinstance(column.values, np.ndarray) else ()
        return type(column), inner, None if column.shapes is None else column.shapes.shape[1]
    return type(column), column.shape[1:]


def stack(elements: Sequence[Any], is_ragged: Callable[[tree.Path, Any], bool]) -> Any:
    """Elements as one batch. A leaf becomes a `Ragged` if its rows differ in shape or `is_ragged(path, first)`."""
    return tree.map_across(lambda path, rows: _stack_leaves(path, rows, is_ragged(path, rows[0])), elements)


def _stack_leaves(path: tree.Path, rows: list[Any], ragged: bool) -> Any:
    first = rows[0]
    try:
        if isinstance(first, (str, bytes)) or any(row is None for row in rows):
            return objects(rows, len(rows))
        if not np.isscalar(first):
            if any(isinstance(row, Ragged) for row in rows):
                return Ragged.from_rows(rows)
            arrays = rows if type(first) is np.ndarray else [as_array(row) for row in rows]
            if arrays[0].ndim and (ragged or len({np.shape(array) for array in arrays}) > 1):
                joined = Ragged.from_rows(rows)
            else:
                joined = np.array(arrays)  # type: ignore[assignment]
            return joined if arrays[0].flags.writeable else freeze(joined)
        column = np.array(rows)
        return objects(rows, len(rows)) if column.dtype.kind in "US" else column
    except ValueError as error:
        raise InvalidValueError(f"Cannot batch {tree.name(path)}: {error}") from None


def unstack(column: Column) -> Iterator[Any]:
    """The rows of a column, one at a time."""
    return _across(column, iter)


def split(column: Column, size: int, pieces: int, *, pad: bool = False, value: Any = None) -> Iterator[Any]:
    """A column of `size * pieces` rows as that many batches: without a copy, or each padded with `value`."""

    def pieces_of(leaf: Any) -> Iterator[Any]:
        if isinstance(leaf, np.ndarray):
            return iter(leaf.reshape(pieces, size, *leaf.shape[1:]))
        if pad and isinstance(leaf, Ragged):
            return padded_batches(leaf, size, value)
        if type(leaf) is Ragged and leaf.shapes is None and pieces > 1:
            cuts, offsets = leaf.offsets[::size], np.zeros((pieces, size + 1), np.int64)
            np.subtract(leaf.offsets[1:].reshape(pieces, size), cuts[:-1, None], out=offsets[:, 1:])
            return map(ragged_of, ragged_of(leaf.values, cuts), freeze(offsets))
        return (leaf[start : start + size] for start in range(0, size * pieces, size))

    return _across(column, pieces_of)


def _across(column: Column, iterate: Callable[[Any], Iterator[Any]]) -> Iterator[Any]:
    # Built from `map` and `zip`, so that no Python frame runs for a row.
    if isinstance(column, dict):
        values = zip(*[_across(child, iterate) for child in column.values()], strict=False)
        return map(dict, map(zip, itertools.repeat(list(column)), values))
    if isinstance(column, tuple):
        values = zip(*[_across(child, iterate) for child in column], strict=False)
        return map(column._make, values) if hasattr(column, "_make") else values
    return iterate(column)
