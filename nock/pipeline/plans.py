"""`sort`, `unique` and a split by key: each reads one column once, and from then on only moves indices."""

from __future__ import annotations

import functools
import hashlib
import itertools
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from nock import columns
from nock.columns.ragged import Ragged
from nock.errors import InvalidTypeError, InvalidValueError, brief, unknown
from nock.pipeline import holdout
from nock.pipeline.deriving import Assign
from nock.pipeline.mapping import Filter, Map, name_of
from nock.pipeline.node import ENDLESS, Node, Pass, Rows, Scan, chunks, consecutive
from nock.pipeline.reindex import Subset
from nock.pipeline.selecting import select

_KEY = "the key"


def _keys(node: Node, key: Any) -> Iterator[Any]:
    """Arrays or lists of the values of a column, of a tuple's position or of a function, in order."""
    if isinstance(key, (list, tuple)) and key and all(isinstance(name, str) for name in key):
        narrow, name = Map(select(node, list(key)), lambda row: {_KEY: tuple(row.values())}), _KEY
    elif isinstance(key, str):
        narrow, name = select(node, [key]), key  # type: ignore[assignment]
    elif callable(key) and isinstance(node.spec, dict):
        narrow, name = select(Assign(node, _KEY, key, False), [_KEY]), _KEY  # type: ignore[assignment]
    elif callable(key) or isinstance(key, int):
        narrow, name = Map(node, lambda *items: {_KEY: key(*items) if callable(key) else items[key]}), _KEY
    else:
        raise InvalidTypeError(f"A key is a column's name or a function of the row, not {brief(key)}.")
    with Pass({}) as run:
        blocks: Any
        if narrow.length is None:
            blocks = chunks((row for row, _ in run.scan(narrow, None, 0)), lambda: 256)
        else:
            blocks = run.read(narrow, consecutive(0, narrow.length, 0))
        for block in blocks:
            held = block.columns[name] if isinstance(block, Rows) else [row[name] for row in block]
            yield held if isinstance(held, (list, np.ndarray)) else list(columns.unstack(held))


def _label(operation: str, key: Any, rows: np.ndarray) -> str:
    return f"{operation}({name_of(key) if callable(key) else repr(key)}, rows {zlib.crc32(rows.tobytes()):08x})"


def sort(node: Node, key: Any, descending: bool) -> Node:
    """Equal values keep their order. None and NaN come last."""
    node.finite_length("sort")
    node = holdout.hold_order(node)
    parts = list(_keys(node, key))
    if parts and all(
        isinstance(part, np.ndarray) and part.ndim == 1 and part.dtype == parts[0].dtype != object for part in parts
    ):
        values = np.concatenate(parts)
    else:
        values = columns.objects((_comparable(each, descending) for part in parts for each in part), node.length or 0)
    is_gap = (
        np.array([each is None or each != each for each in values], bool)
        if values.dtype.hasobject
        else values != values
    )
    present = np.flatnonzero(~is_gap)[:: -1 if descending else 1]
    try:
        ranked = present[values[present].argsort(kind="stable")][:: -1 if descending else 1]
    except TypeError as error:
        raise InvalidTypeError(f"sort needs values that can be compared: {error}.") from None
    rows = np.concatenate([ranked, np.flatnonzero(is_gap)])
    return Subset(node, _label("sort", key, rows), rows)


def _comparable(value: Any, descending: bool) -> Any:
    """Each item of a list or a tuple gets a rank before it, which puts gaps last."""
    if not isinstance(value, (list, tuple, np.ndarray, Ragged)):
        return value
    items = (_comparable(item, descending) for item in value)
    return [(-1 if descending else 1,) if item is None or item != item else (0, item) for item in items]


def spelt(value: Any) -> bytes:
    """Bytes that two values share only if they are equal. A number counts by its value, and every NaN is the same."""
    if isinstance(value, str):
        return b"s" + value.encode("utf-8", "surrogatepass")
    if isinstance(value, bytes):
        return b"b" + value
    if isinstance(value, np.datetime64):
        return f"t{np.datetime_as_string(value, 'auto')}".encode()
    if isinstance(value, np.timedelta64):
        unit, step = np.datetime_data(value.dtype)
        if unit in ("Y", "M", "generic") or np.isnat(value):
            return f"t{value}".encode()
        return f"t{int(value.astype(np.int64)) * int(np.timedelta64(step, unit) // np.timedelta64(1, 'ns'))}".encode()  # type: ignore[call-overload]
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "biuf":
        return f"a{value.dtype}{value.shape}".encode() + (value + 0 if value.dtype.kind == "f" else value).tobytes()
    if isinstance(value, Mapping):
        return b"d" + b"".join(sorted(_digest(item) for item in value.items()))
    if isinstance(value, (list, tuple, Ragged)) or np.ndim(value):
        return b"l" + b"".join(map(_digest, value))
    value = value.item() if isinstance(value, (np.generic, np.ndarray)) else value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is not None and not isinstance(value, (int, float)):
        raise InvalidTypeError(f"A key is made of numbers, text, bytes and lists of them, not {brief(value)}.")
    return f"n{value!r}".encode()


def _digest(value: Any) -> bytes:
    return hashlib.sha256(spelt(value)).digest()[:16]


def _digests(node: Node, key: Any) -> np.ndarray:
    """Two words for each row. Among 10^12 unequal values, two share both with a chance of 10^-15."""
    found = bytearray()
    for part in _keys(node, key):
        found += b"".join(map(_digest, part))
    return np.frombuffer(found, "<u8").reshape(-1, 2)


def unique(node: Node, key: Any) -> Node:
    if node.length == ENDLESS:
        node.finite_length("unique")
    node = holdout.hold_order(node)
    digests = _digests(node, key)
    ranked = np.lexsort(digests.T)
    is_first = np.ones(len(ranked), bool)
    is_first[ranked[1:]] = (digests[ranked[1:]] != digests[ranked[:-1]]).any(axis=1)
    return Keep(node, _label("unique", key, np.flatnonzero(is_first)), is_first)


class Keep(Subset):
    """The elements whose places are marked. With a `predicate` that picks the same ones, it can run on any share."""

    def __init__(self, parent: Node, label: str, marks: np.ndarray, predicate: Any = None) -> None:
        super().__init__(parent, label, np.flatnonzero(marks))
        self.marks, self.predicate, self.needs_positions = marks, predicate, predicate is None
        self.length = None if parent.length is None else self.length

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        seen, inner = cursor or (0, None)
        for element, after in run.scan(self.parent, inner, epoch):
            if (seen := seen + 1) > len(self.marks):
                break
            if self.marks[seen - 1]:
                yield element, (seen, after)
        if seen != len(self.marks):
            raise InvalidValueError(f"There are other rows than when {self} made its plan. Call .cache() before it.")


def _as_text(value: Any) -> Any:
    """A column of numbers becomes text when a file with another kind of id is added, and its rows must stay put."""
    if isinstance(value, tuple):
        return tuple(map(_as_text, value))
    is_number = isinstance(value, (int, float, np.number)) and not isinstance(value, np.timedelta64)
    return spelt(value)[1:].decode() if is_number else value


def _is_test(salt: bytes, bound: int, value: Any) -> bool:
    return int.from_bytes(hashlib.sha256(salt + spelt(_as_text(value))).digest()[:8], "big") < bound


def _is_on_side(is_test: Callable[[Any], bool], key: Any, side: bool, *items: Any) -> bool:
    if callable(key) or isinstance(key, int):
        return is_test(key(*items) if callable(key) else items[key]) == side
    names = [key] if isinstance(key, str) else key
    if absent := [name for name in names if name not in items[0]]:
        raise unknown("column", absent[0], items[0])
    return is_test(items[0][key] if isinstance(key, str) else tuple(items[0][name] for name in names)) == side


def split_by_key(node: Node, key: Any, test_size: Any, seed: int) -> tuple[Node, Node]:
    if not isinstance(test_size, (float, np.floating)) or not 0 < test_size < 1:
        raise InvalidValueError(f"With key=, test_size is a fraction between 0 and 1, not {test_size!r}.")
    is_test = functools.partial(_is_test, f"{seed}:".encode(), int(float(test_size) * 2**64))
    labels = [
        f"train_test_split({side}, {test_size}, key={name_of(key) if callable(key) else key}, seed={seed})"
        for side in ("train", "test")
    ]
    in_train, in_test = (functools.partial(_is_on_side, is_test, key, side) for side in (False, True))
    if node.length in (None, ENDLESS):
        train, test = Filter(node, in_train), Filter(node, in_test)
        train.label, test.label = labels
        return train, test
    # Lanes read an uncounted source through the filters, and must go on doing so once it is counted.
    predicates = (in_train, in_test) if node.has_countable_source else (None, None)
    node = holdout.hold_order(node)
    chosen = np.fromiter(map(is_test, itertools.chain.from_iterable(_keys(node, key))), bool)
    return Keep(node, labels[0], ~chosen, predicates[0]), Keep(node, labels[1], chosen, predicates[1])
