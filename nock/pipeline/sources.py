"""Where a pipeline starts: a table whose rows can be gathered, or an iterable that cannot seek."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import numpy as np

from nock import columns, kernel
from nock.columns import Column, tree
from nock.columns.ragged import Ragged, as_array, ragged_of
from nock.columns.spec import Spec, Specs
from nock.errors import InvalidTypeError, InvalidValueError
from nock.pipeline.node import Block, Node, Pass, Request, Rows, Scan

# A block is read again soon after it is gathered, so it should fit the processor's cache. The first ones are smaller.
BLOCK_BYTES, FIRST_BLOCK_BYTES = 2 << 20, 256 << 10
SAMPLED_BYTES = 16 << 20
BLOCK_ROWS = 4096


class Table(Protocol):
    """Stored rows, as a pipeline sees them. `store` provides the one over prepared shards."""

    name: str
    starts: np.ndarray  # The first row of each shard, then the number of rows.
    spec: Any
    row_bytes: int
    supervised_keys: Any = None
    features: Any = None  # What each leaf means, where that is known.
    credits: Any = None  # The name, licence and so on of the dataset that it is part of.
    batched: bool = False
    is_remote: bool = False
    is_streamed: bool = False  # Whether it is a `PieceTable`.
    decode_rows: int = 0  # If decoding is worth doing on several cores: how many rows make one task.

    @property
    def identity(self) -> str:
        """Changes when the data does."""

    def gather(self, rows: np.ndarray, as_spans: bool = False) -> Column:
        """A read-only copy of these rows, decoded. With `as_spans`, a ragged column may be left as `Spans`."""

    def view(self, start: int, stop: int) -> Column:
        """Consecutive rows of one shard, without a copy where the stored form allows."""

    def select(self, names: list[str]) -> Table:
        """The same rows, with only these columns."""

    def deferring(self, decodes_ahead: bool) -> Table:
        """The same rows, with each picture, recording or video as a `Deferred` that keeps its stored form."""
        return self

    def stored_form(self) -> Any:
        """What two tables share if one gather can read both. None if its rows are not all at hand."""
        return None

    def stored_parts(self) -> tuple[list[Any], Callable[[Any], Column]]:
        """The stored columns of each shard, and what decodes rows of them."""
        return [], columns.freeze

    def may_have_been(self, identity: str) -> bool:
        """Whether an earlier release, which stored the same rows differently, may have given them this identity."""
        return False

    def expect(self, shards: Iterable[int]) -> None:
        """A hint that these shards will be read soon."""
        return None


class PieceTable(Table, Protocol):
    """A table whose shards are pieces of other files. Until it is counted, only reading a piece shows its length."""

    sizes: list[int]  # About how many bytes each piece takes.
    is_mapped: bool  # Whether any row is as near at hand as any other.
    needs_counting: bool
    is_counted: bool

    def lengths(self, pieces: list[int]) -> np.ndarray:
        """Reads these pieces."""

    def gather_from(self, which: np.ndarray, local: np.ndarray) -> Column:
        """Row `local[i]` of piece `which[i]`, for each i."""

    def view_of(self, piece: int, start: int, stop: int) -> Column:
        """Consecutive rows of a piece."""

    def with_pieces(self, pieces: Iterable[int]) -> PieceTable:
        """A table of only these."""

    def hold(self, count: int) -> None:
        """Says that a pass begins which reads this many pieces at a time."""

    def difference(self, identity: str) -> str:
        """How its files differ from those of another identity."""


class ArrayTable(Table):
    """Columns in memory. They are not copied."""

    def __init__(self, arrays: Any, name: str, decode: Callable[[Any], Any] | None = None) -> None:
        self.name, self.decode = name, decode
        self.arrays = arrays if decode else tree.map_leaves(_read_only, arrays)
        lengths = {path: len(column) for path, column in tree.leaves(self.arrays)}
        if len(set(lengths.values())) != 1:
            found = ", ".join(f"{tree.name(path)} has {length}" for path, length in lengths.items())
            raise InvalidValueError(f"Columns must have one number of rows, but {found or 'there are no columns'}.")
        self.starts = np.array([0, columns.count(self.arrays)], np.int64)
        head = columns.cut(self.arrays, 0, min(64, self.starts[1]))
        self.spec = tree.map_leaves(Spec.of_rows, self._decoded(head))
        texts = (
            each
            for _, leaf in tree.leaves(head)
            if isinstance(leaf, np.ndarray) and leaf.dtype.hasobject
            for each in leaf.flat
        )
        text_bytes = sum(len(each) for each in texts if isinstance(each, (str, bytes))) // max(1, columns.count(head))
        self.row_bytes = int(columns.row_bytes(head).max(initial=1)) + text_bytes

    def _decoded(self, stored: Any) -> Column:
        return columns.freeze(self.decode(stored) if self.decode else stored)  # type: ignore[no-any-return]

    @functools.cached_property
    def _gather(self) -> columns.Gatherer:
        return columns.gatherer([self.arrays])

    @functools.cached_property
    def _gather_spans(self) -> columns.Gatherer:
        return columns.span_gatherer([self.arrays])

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("_gather", "_gather_spans", "identity")}

    @functools.cached_property
    def identity(self) -> str:
        """Saved states hold it, so it must not depend on how the rows are cut into blocks."""
        import zlib

        # Arrays over files are known by where they lie, since reading them would take as long as an epoch.
        if not self.decode and all(places := [_place_in_file(leaf) for _, leaf in tree.leaves(self.arrays)]):
            return f"file{zlib.crc32(ascii(places).encode()):08x}"
        return self.content_identity()

    def may_have_been(self, identity: str) -> bool:
        """An array over a file was once known by its content."""
        return (
            self.identity.startswith("file") and not identity.startswith("file") and identity == self.content_identity()
        )

    def content_identity(self) -> str:
        import zlib

        length, checksums = int(self.starts[1]), dict[Any, int]()
        if all(isinstance(leaf, np.ndarray) and not leaf.strides[0] for _, leaf in tree.leaves(self.arrays)):
            length = min(length, 1)  # One row, broadcast.
        size = max(1, BLOCK_BYTES // self.row_bytes)
        for start in range(0, length, size):
            for path, leaf in tree.leaves(self.gather(np.arange(start, min(start + size, length)))):
                for depth, content in enumerate(_contents(leaf)):
                    checksums[path, depth] = zlib.crc32(content, checksums.get((path, depth), 0))
        return f"{zlib.crc32(str(list(checksums.values())).encode()):08x}"

    def gather(self, rows: np.ndarray, as_spans: bool = False) -> Column:
        return self._decoded((self._gather_spans if as_spans and not self.decode else self._gather)(None, rows))

    def view(self, start: int, stop: int) -> Column:
        return self._decoded(columns.cut(self.arrays, start, stop))

    def stored_form(self) -> Any:
        leaves = [leaf for _, leaf in tree.leaves(self.arrays)]
        is_plain = all(
            type(leaf) is np.ndarray or (type(leaf) is Ragged and type(leaf.values) is np.ndarray) for leaf in leaves
        )
        return (
            (repr(self.spec), self.decode, [(leaf.dtype, leaf.shape[1:], type(leaf)) for leaf in leaves])
            if is_plain
            else None
        )

    def stored_parts(self) -> tuple[list[Any], Callable[[Any], Column]]:
        return [self.arrays], self._decoded

    def select(self, names: list[str]) -> Table:
        other = copy.copy(self)
        other.arrays, other.spec = ({name: whole[name] for name in names} for whole in (self.arrays, self.spec))
        other.features = self.features and {name: self.features[name] for name in names}
        return other


def _place_in_file(leaf: Any) -> Any:
    """For an array over a read-only map: the file's size and time, and which of its bytes the array takes."""
    mapped = leaf
    while isinstance(getattr(mapped, "base", None), np.ndarray):
        mapped = mapped.base
    if (
        not isinstance(mapped, np.memmap)
        or mapped.mode == "c"
        or not mapped.filename
        or not os.path.exists(mapped.filename)
    ):
        return None
    status = os.stat(mapped.filename)
    start = mapped.offset + leaf.ctypes.data - mapped.ctypes.data
    return status.st_size, status.st_mtime_ns, start, leaf.shape, leaf.strides


def _contents(leaf: Any) -> Iterator[bytes]:
    while isinstance(leaf, Ragged):
        yield leaf.lengths.tobytes()
        leaf = leaf.values
    yield "".join(f"{item!a}," for item in leaf.reshape(-1)).encode() if leaf.dtype.hasobject else leaf.tobytes()


def as_column(value: Any) -> Any:
    """An array or a `Ragged` from what a user gave for a column."""
    if isinstance(value, Ragged):
        return value
    if isinstance(value, list) and value and not isinstance(value[0], dict):
        column = columns.stack([list(row) if isinstance(row, tuple) else row for row in value])
        is_rounded = getattr(column, "dtype", None) == np.float64 and any(
            type(row) is int and float(row) != row for row in value
        )
        return columns.objects(value, len(value)) if is_rounded else column
    if hasattr(value, "schema") or hasattr(value, "null_count"):
        value = np.asarray(value)
    array = as_array(value)
    if not array.ndim:
        raise InvalidValueError(f"A column needs one value for each row, but this is a single {type(value).__name__}.")
    return array


def _read_only(value: Any) -> Any:
    """A view, so that the caller's own array stays writable."""
    column = as_column(value)
    if isinstance(column, Ragged):
        shapes = None if column.shapes is None else column.shapes.view()
        return columns.freeze(ragged_of(_read_only(column.values), column.offsets.view(), shapes))
    return columns.freeze(column.view())


class Source(Node):
    defers = False  # Some of its values are `Deferred`.

    def __init__(self, table: Table) -> None:
        super().__init__()
        self.table, self.length = table, int(table.starts[-1])

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"{self.table.name} ({self.length} rows of {self.table.spec}, data {self.table.identity})"

    def __repr__(self) -> str:
        return self.table.name

    def had_label(self, label: str) -> bool:
        """Whether an earlier release gave these rows this label."""
        before, _, identity = label.removesuffix(")").rpartition(" ")
        return self.label.startswith(before) and self.table.may_have_been(identity)

    @property
    def spec(self) -> Specs:
        return self.table.spec  # type: ignore[no-any-return]

    @property
    def batched(self) -> bool:
        return self.table.batched

    @property
    def features(self) -> Any:
        return self.table.features

    def samples(self) -> list[Any]:
        paths = [path for path, spec in tree.leaves(self.spec) if spec.variable]
        if not paths or self.length == 0 or self.batched:
            return []
        most = 16 if self.table.decode_rows else max(16, min(1024, SAMPLED_BYTES // max(1, self.table.row_bytes)))
        rows = self._first_rows(most)

        def size(row: Any) -> tuple[int, list[int]]:
            lengths = [0 if (leaf := tree.at(row, path)) is None else len(leaf) for path in paths]
            return sum(lengths), lengths

        return [min(rows, key=size), max(rows, key=size)]

    def _first_rows(self, most: int) -> list[Any]:
        return list(self._gather(np.arange(min(most, int(self.table.starts[self.table.starts > 0][0])))))

    def _announced(self, requests: Iterable[Request]) -> Iterator[Request]:
        """Tells the table which shards each request needs, one request ahead of reading it."""
        before = None
        for request in requests:
            self.table.expect(dict.fromkeys((self.table.starts.searchsorted(request.rows, "right") - 1).tolist()))
            if before:
                yield before
            before = request
        if before:
            yield before

    def read(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        if self.table.is_remote and not run.serial:
            requests = self._announced(requests)
        if not self.table.decode_rows:
            return self._blocks(requests, run)
        from nock.pipeline import workers

        size = self.table.decode_rows
        tasks = (request.rows[start : start + size] for request in requests for start in range(0, len(request), size))
        return workers.in_order(self._gather, tasks, run, self, kernel.cores())

    def _gather(self, rows: np.ndarray, as_spans: bool = False) -> Rows:
        return Rows(self.table.gather(rows, as_spans), len(rows))

    def _blocks(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        table, room, most = self.table, FIRST_BLOCK_BYTES, BLOCK_ROWS
        # A block should not need more shards at once than its rows' neighbours do.
        if table.is_remote or not getattr(table, "is_mapped", True):
            most = min(most, int(table.starts[-1]) // len(table.starts))
        for request in requests:
            rows, start = request.rows, 0
            first = int(rows[0])
            consecutive = rows[-1] - first + 1 == len(rows) and bool((rows[1:] > rows[:-1]).all())
            while start < len(rows):
                run.check()
                fitting = min(most, room // max(1, table.row_bytes))
                stop = min(len(rows), start + max(1, fitting // request.unit) * request.unit)
                if consecutive:
                    yield from self._views(first + start, first + stop)
                else:
                    yield self._gather(rows[start:stop], run.takes_spans)
                start, room = stop, min(BLOCK_BYTES, 4 * room)

    def _views(self, start: int, stop: int) -> Iterator[Block]:
        starts = self.table.starts
        while start < stop:
            end = min(stop, int(starts[starts.searchsorted(start, "right")]))
            yield Rows(self.table.view(start, end), end - start)
            start = end


class Feed(Node):
    """Elements from outside: `produce(run)` is called for each pass. A `live` one may wait for its reader."""

    is_feed = True

    def __init__(
        self, label: str, produce: Callable[[Pass], Iterable[Any]], spec: Specs = None, *, live: bool = False
    ) -> None:
        super().__init__()
        self.label, self.produce, self._spec, self.live = label, produce, spec, live

    @property
    def spec(self) -> Specs:
        return self._spec

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        for element in self.produce(run):
            run.check()
            yield element, None


class Restartable:
    """A user's generator function or iterable. An iterator serves one pass, and then says so instead of being empty."""

    def __init__(self, source: Callable[[], Iterable[Any]] | Iterable[Any]) -> None:
        if not callable(source) and not isinstance(source, Iterable):
            raise InvalidTypeError(f"from_generator takes a generator function or an iterable, not {source!r}.")
        self.source, self.used = source, False

    def __call__(self, run: Pass) -> Iterable[Any]:
        if callable(self.source):
            return map(snapshot, self.source())
        if self.used and isinstance(self.source, Iterator):
            raise InvalidValueError(
                "This generator has been read already. Give from_generator the function that makes it."
            )
        self.used = True
        return map(snapshot, self.source)


def snapshot(element: Any) -> Any:
    """An element as it is now, since the code that made it may fill the same arrays, lists and dicts again."""
    kind = type(element)
    if kind is dict:
        return {name: snapshot(child) for name, child in element.items()}
    if isinstance(element, np.ndarray):
        owner = element.base if isinstance(element.base, np.ndarray) else element
        return element.copy() if element.flags.writeable or owner.flags.writeable else element
    if kind is list:
        return list(map(snapshot, element)) if element and not np.isscalar(element[0]) else element.copy()
    if kind is tuple or (isinstance(element, tuple) and hasattr(element, "_fields")):
        return tree.rebuild(element, list(map(snapshot, element)))
    return element.copy() if kind is bytearray else element
