"""Columns, and what is done to many rows at once: cut, join, gather, stack.

A column is an array whose first axis is the row, a `Ragged`, or a tree of columns. On disk there are three more
kinds, which features decode before a user sees them: `Blobs`, `Bits` and `Nullable`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from nock import kernel
from nock.columns import tree
from nock.columns.ragged import Ragged, as_array, offsets_of
from nock.errors import InvalidValueError

_rows = kernel.load("rows")
_Blobs = TypeVar("_Blobs", bound="Blobs")

Gatherer = Callable[[np.ndarray | None, np.ndarray], Any]


class Blobs(Ragged):
    """Byte strings."""

    __slots__ = ()

    @classmethod
    def join(cls: type[_Blobs], items: Sequence[bytes]) -> _Blobs:
        return cls._of(np.frombuffer(b"".join(items), np.uint8), offsets_of(list(map(len, items))))

    def views(self) -> Iterator[memoryview]:
        bounds = self.offsets.tolist()
        return map(memoryview(self.values).__getitem__, map(slice, bounds, bounds[1:]))

    def decode(self) -> np.ndarray:
        return objects(map(bytes, self.views()), len(self))


class Strings(Blobs):
    """UTF-8 text."""

    __slots__ = ()

    def decode(self) -> np.ndarray:
        return objects(map(str, self.views(), itertools.repeat("utf-8")), len(self))


class Bits:
    """Booleans packed as Arrow packs them. Reading rows unpacks just those."""

    def __init__(self, packed: np.ndarray, shape: tuple[int, ...], skip: int = 0) -> None:
        self.packed, self.shape, self.skip = packed, shape, skip

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(len(self))
        first, last = (self.skip + row * math.prod(self.shape[1:]) for row in (start, stop))
        bits = np.unpackbits(self.packed[first // 8 : -(-last // 8)], bitorder="little")
        return bits[first % 8 :][: last - first].view(bool).reshape(stop - start, *self.shape[1:])


class Nullable:
    """A column with gaps: `values[i]` means nothing where `valid[i]` is false."""

    def __init__(self, values: Any, valid: Any) -> None:
        self.values, self.valid = values, valid

    def __len__(self) -> int:
        return len(self.valid)

    def __getitem__(self, rows: slice) -> Nullable:
        return Nullable(cut(self.values, rows.start, rows.stop), self.valid[rows])

    @staticmethod
    def of(column: Any) -> Nullable:
        if isinstance(column, Nullable):
            return column
        return Nullable(column, np.broadcast_to(np.True_, count(column)))


def objects(items: Iterable[Any], length: int) -> np.ndarray:
    """A 1-D object array, whatever the items are."""
    return np.fromiter(items, object, length)


def count(column: Any) -> int:
    while isinstance(column, (dict, tuple)):
        column = next(iter(column.values())) if isinstance(column, dict) else column[0]
    return len(column)


def cut(column: Any, start: int, stop: int) -> Any:
    """Consecutive rows, without a copy."""
    return tree.map_leaves(lambda leaf: leaf[start:stop], column)


def freeze(column: Any) -> Any:
    """Makes a column read-only, in place."""
    if isinstance(column, np.ndarray):
        column.setflags(write=False)
    elif isinstance(column, Ragged):
        freeze((column.values, column.offsets, column.shapes))
    elif isinstance(column, (dict, tuple)):
        for child in column.values() if isinstance(column, dict) else column:
            freeze(child)
    return column


def row_bytes(column: Any) -> np.ndarray:
    """The room that each row takes in a shard."""
    if isinstance(column, (dict, tuple)):
        return np.asarray(np.sum([row_bytes(leaf) for _, leaf in tree.leaves(column)], axis=0, dtype=np.int64))
    if isinstance(column, Nullable):
        return row_bytes(column.values)
    if isinstance(column, Ragged):
        if isinstance(column.values, np.ndarray):
            return np.diff(column.offsets) * _item_bytes(column.values) + 8  # type: ignore[no-any-return]
        return np.diff(offsets_of(row_bytes(column.values))[column.offsets]) + 8  # type: ignore[no-any-return]
    return np.full(len(column), _item_bytes(column), np.int64)


def _item_bytes(array: Any) -> int:
    return int(getattr(array, "itemsize", 1) * math.prod(array.shape[1:]))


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
        joined = first._of(concatenate([part.values for part in parts]), offsets, shapes)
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


def unstack(column: Any) -> Iterator[Any]:
    """The rows of a column, one at a time."""
    return _across(column, iter)


def split(column: Any, size: int, pieces: int, *, pad: bool = False, value: Any = None) -> Iterator[Any]:
    """A column of `size * pieces` rows as that many batches: without a copy, or each padded with `value`."""

    def pieces_of(leaf: Any) -> Iterator[Any]:
        if isinstance(leaf, np.ndarray):
            return iter(leaf.reshape(pieces, size, *leaf.shape[1:]))
        if pad and isinstance(leaf, Ragged):
            return leaf._padded_batches(size, value)
        if type(leaf) is Ragged and leaf.shapes is None and pieces > 1:
            cuts, offsets = leaf.offsets[::size], np.zeros((pieces, size + 1), np.int64)
            np.subtract(leaf.offsets[1:].reshape(pieces, size), cuts[:-1, None], out=offsets[:, 1:])
            return map(Ragged._of, Ragged._of(leaf.values, cuts), freeze(offsets))
        return (leaf[start : start + size] for start in range(0, size * pieces, size))

    return _across(column, pieces_of)


def _across(column: Any, iterate: Callable[[Any], Iterator[Any]]) -> Iterator[Any]:
    # Built from `map` and `zip`, so that no Python frame runs for a row.
    if isinstance(column, dict):
        values = zip(*[_across(child, iterate) for child in column.values()], strict=False)
        return map(dict, map(zip, itertools.repeat(list(column)), values))
    if isinstance(column, tuple):
        values = zip(*[_across(child, iterate) for child in column], strict=False)
        return map(column._make, values) if hasattr(column, "_make") else values
    return iterate(column)


def locate(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
    """Each row's part and its place there, as a gatherer takes them."""
    if len(starts) <= 2:
        return None, rows
    which, local = np.empty_like(rows), np.empty_like(rows)
    _rows.locate(starts, rows, which, local)
    return which, local


def take(column: Any, rows: np.ndarray) -> Any:
    return gatherer([column])(None, np.ascontiguousarray(rows, np.int64))


def gatherer(parts: list[Any]) -> Gatherer:
    """A function `(which, local)` that copies row `local[i]` of `parts[which[i]]`, for each i, into one column."""
    first = parts[0]
    if any(isinstance(part, Nullable) for part in parts):
        gaps = [Nullable.of(part) for part in parts]
        values, valid = gatherer([gap.values for gap in gaps]), gatherer([gap.valid for gap in gaps])
        return lambda which, local: Nullable(values(which, local), valid(which, local))
    if isinstance(first, dict):
        fields = [(key, gatherer([part[key] for part in parts])) for key in first]
        return lambda which, local: {key: gather(which, local) for key, gather in fields}
    if isinstance(first, tuple):
        items = [gatherer(list(group)) for group in zip(*parts, strict=True)]
        return lambda which, local: tree.rebuild(first, [gather(which, local) for gather in items])
    if isinstance(first, Ragged):
        return _ragged_gatherer(parts)
    if any(isinstance(part, Bits) for part in parts):
        return _bit_gatherer(parts)
    return _array_gatherer(parts)


def _copier(arrays: list[np.ndarray]) -> Any:
    """The kernel copies bytes, which suits neither objects nor strided arrays; its twin copies anything."""
    if all(array.flags.c_contiguous and not array.dtype.hasobject for array in arrays):
        return _rows
    from nock.kernel import rows

    return rows


def _array_gatherer(parts: list[np.ndarray]) -> Gatherer:
    copy, shape, dtype = _copier(parts).take, parts[0].shape[1:], parts[0].dtype

    def gather(which: np.ndarray | None, local: np.ndarray) -> np.ndarray:
        out = np.empty((len(local), *shape), dtype)
        copy(parts, which, local, out)
        return out

    return gather


def _bit_gatherer(parts: list[Any]) -> Gatherer:
    bits = [
        part if isinstance(part, Bits) else Bits(np.packbits(part, bitorder="little"), part.shape) for part in parts
    ]
    packed, skips = _array_gatherer([part.packed for part in bits]), np.array([part.skip for part in bits])
    shape = bits[0].shape[1:]
    width = math.prod(shape)

    def gather(which: np.ndarray | None, local: np.ndarray) -> np.ndarray:
        places = ((local * width + skips[0 if which is None else which])[:, None] + np.arange(width)).reshape(-1)
        found = packed(None if which is None else which.repeat(width), places >> 3)
        return ((found >> (places & 7)) & 1).astype(bool).reshape(len(local), *shape)  # type: ignore[no-any-return]

    return gather


def _ragged_gatherer(parts: list[Ragged]) -> Gatherer:
    values = [part.values for part in parts]
    begins, ends = (_array_gatherer([part.offsets[side] for part in parts]) for side in (slice(-1), slice(1, None)))
    shapes = None if parts[0].shapes is None else gatherer([part.shapes for part in parts])
    flat = all(isinstance(part, np.ndarray) for part in values)
    copy, inner = (_copier(values).take_spans, None) if flat else (None, gatherer(values))
    sizes, item_bytes = np.array([count(part) for part in values]), _item_bytes(values[0]) if flat else 0

    def gather(which: np.ndarray | None, local: np.ndarray) -> Ragged:
        begin, end = begins(which, local), ends(which, local)
        # Damaged offsets must not get as far as sizing the result.
        if ((begin < 0) | (end < begin) | (end > sizes[0 if which is None else which])).any():
            raise IndexError("offsets out of range")
        lengths = end - begin
        offsets = offsets_of(lengths)
        if copy is not None:
            out = np.empty((offsets[-1], *values[0].shape[1:]), values[0].dtype)
            copy(values, which, begin, end, item_bytes, out)
        elif inner is not None:
            places = np.arange(offsets[-1]) + (begin - offsets[:-1]).repeat(lengths)
            out = inner(None if which is None else which.repeat(lengths), places)
        return parts[0]._of(out, offsets, shapes(which, local) if shapes else None)

    return gather
