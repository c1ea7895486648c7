"""`Dataset`: the public face of a pipeline. Each method checks its arguments and adds a node."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nock.columns import tree
from nock.errors import InvalidTypeError, InvalidValueError, OutOfBoundsError, brief, whole_number
from nock.pipeline.batching import Batch, DistributedBatch, Unbatch
from nock.pipeline.iterator import DatasetIterator
from nock.pipeline.node import ENDLESS, Apply, Node
from nock.pipeline.order import Randomness
from nock.pipeline.reindex import Pin, Repeat, Shuffle, Slice
from nock.pipeline.sources import ArrayTable, Feed, Restartable, Source
from nock.system import providers
from nock.system.unsupported import missing

if TYPE_CHECKING:
    import os

    from nock.pipeline.profiling import Stage

Function = Callable[..., Any]
Names = str | int | Sequence[str | int]


class Dataset:
    """A lazy sequence of examples. Operations return new datasets.

    >>> ds = Dataset.from_arrays({"x": np.arange(5)})
    >>> [batch["x"].tolist() for batch in ds.skip(1).batch(3)]
    [[1, 2, 3], [4]]
    """

    def __init__(self, node: Node) -> None:
        if not isinstance(node, Node):
            raise InvalidTypeError(
                "Make a Dataset with nock.load, or with Dataset.from_arrays, from_arrow or from_generator."
            )
        self._node = node

    # Sources

    @staticmethod
    def from_arrays(arrays: Any = None, /, **named: Any) -> Dataset:
        """Rows of arrays or lists: one, or a dict or tuple of them. Arrays are not copied."""
        if arrays is not None and named:
            raise InvalidTypeError("from_arrays takes one argument or keywords, not both.")
        return Dataset(Source(ArrayTable(named if arrays is None else arrays, "arrays")))

    @staticmethod
    def from_arrow(table: Any) -> Dataset:
        """Rows of a pyarrow table, a Hugging Face dataset, or an Arrow stream such as a Polars frame."""
        from nock.pipeline.bridges import arrow

        return Dataset(Source(arrow.as_table(table)))

    @staticmethod
    def from_generator(generator: Callable[[], Iterable[Any]] | Iterable[Any]) -> Dataset:
        """The elements of a generator function, which is called for each pass, or of an iterable such as a queue."""
        if hasattr(generator, "as_dataset"):
            return generator.as_dataset()  # type: ignore[no-any-return]
        return Dataset(Feed("from_generator()", Restartable(generator)))

    # Reading

    def __len__(self) -> int:
        return self._node.finite_length("len()")

    def __bool__(self) -> bool:
        return self._node.length != 0

    def __iter__(self) -> DatasetIterator:
        return DatasetIterator(self._node)

    def as_numpy_iterator(self) -> DatasetIterator:
        """`iter(dataset)`, under tf.data's name."""
        return iter(self)

    def __getitem__(self, index: Any) -> Any:
        """An element for an integer, and a batch for a slice, a list of rows or a mask. It reads epoch 0."""
        node = self._node
        rows, single = _rows(index, ENDLESS if node.length == ENDLESS else node.finite_length("Indexing"))
        if not len(rows):
            if any(spec is None for _, spec in tree.leaves(node.spec)):
                raise InvalidValueError("No rows were chosen, and the shapes that map gives are not known without one.")
            return tree.map_leaves(lambda spec: spec.empty(), node.spec)
        blocks = node.read_now(rows, serial=single)
        return next(iter(blocks[0])) if single else node.join(blocks)

    def __getitems__(self, rows: Sequence[int]) -> list[Any]:
        """The elements at these rows, from one gather. A PyTorch `DataLoader` asks for a batch this way."""
        chosen = _rows(list(rows), self._node.finite_length("Indexing"))[0]
        return [each for block in self._node.read_now(chosen) for each in block] if len(chosen) else []

    @property
    def element_spec(self) -> Any:
        """The shape and dtype of each leaf of an element. What a `map` makes is None."""
        return self._node.spec

    @property
    def features(self) -> Any:
        """What each column means, such as its class names: a `FeaturesDict`, or a tuple for elements that are tuples.

        After a function of your own, nock runs it on the first rows to see which columns it hands through, and what
        the new ones hold. It is None over a generator or a queue, which cannot be looked at.
        """
        return providers.call("features", self._node)

    def __repr__(self) -> str:
        length = {None: "unknown", ENDLESS: "endless"}.get(self._node.length, self._node.length)
        element = tree.map_leaves(lambda spec: _Unknown() if spec is None else spec, self._node.spec)
        return f"Dataset({describe(self._node)}, length={length}, element={element})"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise missing("nock.Dataset", name)

    def _repr_html_(self) -> str | None:
        return providers.call("dataset card", self)  # type: ignore[no-any-return]

    # Order

    def shuffle(
        self,
        buffer_size: int | None = None,
        *,
        seed: int | None = None,
        reshuffle_each_iteration: bool = True,
        shard_window: int | None = None,
    ) -> Dataset:
        """A full shuffle, new for each pass. `buffer_size` matters only where rows cannot be indexed.

        For data larger than memory or the shard cache, `shard_window` mixes that many shards at a time.
        Data that is streamed gets a window unasked.
        """
        if buffer_size is not None:
            buffer_size = whole_number("buffer_size", buffer_size, 1)
        randomness = Randomness(seed, reorders=True, each_epoch=reshuffle_each_iteration)
        options = f"seed={seed}{'' if reshuffle_each_iteration else ', reshuffle_each_iteration=False'}"
        kind: Callable[..., Node] = Shuffle
        if shard_window is not None:
            shard_window = whole_number("shard_window", shard_window, 1)
        if any(isinstance(node, Source) and node.table.is_streamed for node in self._node.walk()):
            from nock.pipeline import streamed

            return Dataset(streamed.shuffle(self._node, options, randomness, buffer_size, shard_window))
        if shard_window is not None:
            from nock.pipeline.windowed import WindowShuffle

            kind = functools.partial(WindowShuffle, window=shard_window)
            options += f", shard_window={shard_window}"
        keeps_buffer = buffer_size and any(node.was_stream for node in self._node.walk())
        if not keeps_buffer and (
            node := _beneath(self._node, lambda parent: kind(parent, f"shuffle({options})", randomness))
        ):
            return Dataset(node)
        if buffer_size is None:
            raise InvalidValueError("These rows cannot be indexed, so shuffle needs a buffer_size. Or shuffle earlier.")
        from nock.pipeline.regrouping import BufferShuffle

        return Dataset(BufferShuffle(self._node, f"shuffle({buffer_size}, {options})", buffer_size, randomness))

    def epoch(self, number: int) -> Dataset:
        """This dataset as pass `number` gives it, however many passes have been made."""
        return Dataset(Pin(self._node, whole_number("epoch", number, 0)))

    def repeat(self, count: int | None = None) -> Dataset:
        """`count` passes, or passes without end."""
        for node in self._node.walk():
            is_part = isinstance(node, Slice) and node.stop < (node.parent.length or ENDLESS)
            if (
                is_part
                and count != 1
                and node.parent.length != ENDLESS
                and _reshuffles(node)
                and _reshuffles(self._node)
            ):
                warnings.warn(
                    "take follows a shuffle that changes each epoch, so each pass of repeat sees other rows. For a "
                    "fixed subset, shuffle with reshuffle_each_iteration=False, or use train_test_split.",
                    stacklevel=2,
                )
                break
        return Dataset(Repeat(self._node, None if count in (None, -1) else whole_number("count", count, 0)))

    def take(self, count: int) -> Dataset:
        """The first `count` elements, or all for -1."""
        count = whole_number("count", count, -1)
        return self if count < 0 else Dataset(Slice(self._node, f"take({count})", stop=min(count, ENDLESS)))

    def skip(self, count: int) -> Dataset:
        """All but the first `count` elements."""
        count = whole_number("count", count, 0)
        if _reshuffles(self._node):
            warnings.warn(
                "skip follows a shuffle that changes each epoch, so parts made with take and skip will overlap. "
                "Use train_test_split.",
                stacklevel=2,
            )
        return Dataset(Slice(self._node, f"skip({count})", start=count))

    def shard(self, num_shards: int, index: int) -> Dataset:
        """Every `num_shards`-th element, starting at `index`. For training on ranks, see `distributed_batch`."""
        self._check_share("shard", "num_shards", num_shards, "index", index)
        return Dataset(Slice(self._node, f"shard({num_shards}, {index})", start=int(index), step=int(num_shards)))

    def _check_share(self, operation: str, count_name: str, count: int, index_name: str, index: int) -> None:
        if whole_number(index_name, index, 0) >= whole_number(count_name, count, 1):
            raise InvalidValueError(f"{index_name} must be below {count_name}, {count}, but is {index}.")
        if any(node.randomness and not node.randomness.seeded for node in self._node.walk()):
            raise InvalidValueError(
                f"{operation} follows a shuffle with no seed, so each process would cut up a different order. "
                "Give shuffle a seed."
            )

    def train_test_split(
        self, test_size: float = 0.2, *, seed: int = 0, stratify: Any = None, group: Any = None, key: Any = None
    ) -> tuple[Dataset, Dataset]:
        """Two parts that never overlap, each in this dataset's order. `test_size` is a fraction or a count.

        `stratify` names a column whose classes keep their shares. `group` names one whose equal values stay together.
        With `key`, a hash of that column picks each row's side, so that no row changes sides as the data grows.
        """
        from nock.pipeline import holdout, plans

        if key is not None:
            if stratify is not None or group is not None:
                raise InvalidValueError("key decides each row by itself, so it takes neither stratify nor group.")
            train, test = plans.split_by_key(self._node, key, test_size, whole_number("seed", seed))
            return Dataset(train), Dataset(test)

        self._node.finite_length("train_test_split")
        held = Dataset(holdout.hold_order(self._node))
        strata, groups = (None if name is None else _column(held, name) for name in (stratify, group))
        train, test = holdout.split(node_of(held), test_size, whole_number("seed", seed), strata, groups)
        return Dataset(train), Dataset(test)

    # Elements

    def map(
        self,
        function: Function,
        *,
        vectorized: bool = False,
        num_workers: int = 0,
        processes: bool = False,
        ragged: Names | None = None,
    ) -> Dataset:
        """`function` of each element, in order, on `num_workers` threads or `processes`.

        With `vectorized`, it takes and returns the columns of many rows at once, and must treat each row alone.
        `ragged` names the columns, or the places in a tuple, that always batch as a `Ragged`.
        """
        from nock.pipeline.mapping import Map

        return Dataset(
            Map(
                self._node, function, vectorized=vectorized, num_workers=num_workers, processes=processes, ragged=ragged
            )
        )

    def random_map(
        self,
        function: Function,
        *,
        seed: int = 0,
        num_workers: int = 0,
        processes: bool = False,
        ragged: Names | None = None,
    ) -> Dataset:
        """`function(element, rng)`, with a NumPy generator keyed by the seed, the epoch and the row."""
        from nock.pipeline.mapping import Map

        randomness = Randomness(whole_number("seed", seed), reorders=False)
        return Dataset(
            Map(
                self._node, function, num_workers=num_workers, processes=processes, randomness=randomness, ragged=ragged
            )
        )

    def flat_map(self, function: Function) -> Dataset:
        """The rows of the list or generator that `function` gives for each element. The length is then unknown."""
        from nock.pipeline.deriving import FlatMap

        return Dataset(FlatMap(self._node, function))

    def filter(self, predicate: Function, *, vectorized: bool = False) -> Dataset:
        """The elements for which `predicate` is true. The length is then unknown.

        With `vectorized`, it takes the columns of many rows at once, and returns a boolean for each row.
        """
        from nock.pipeline.mapping import Filter

        return Dataset(Filter(self._node, predicate, vectorized))

    def sort(self, key: Any, descending: bool = False) -> Dataset:
        """In the order of a column, a list of columns or a function of the row. Ties keep their order; gaps go last."""
        from nock.pipeline import plans

        return Dataset(plans.sort(self._node, key, descending))

    def unique(self, key: Any) -> Dataset:
        """The first row with each value of a column, a list of columns or a function of the row."""
        from nock.pipeline import plans

        return Dataset(plans.unique(self._node, key))

    # Columns

    def rename(self, names: Mapping[str, str] | None = None, /, **more: str) -> Dataset:
        """`rename(old="new")`, or `rename({"old name": "new"})`."""
        from nock.pipeline.deriving import Rename

        return Dataset(Rename(self._node, {**(names or {}), **more}))

    def drop(self, *names: str | Sequence[str]) -> Dataset:
        """All but these columns, which are not read."""
        from nock.pipeline.deriving import drop

        return Dataset(drop(self._node, _names("drop", names)))

    def assign(self, columns: Mapping[str, Any] | None = None, /, *, vectorized: bool = False, **more: Any) -> Dataset:
        """Adds or replaces columns, in turn. Each is a function of the row, a value for each row, or one for all.

        A column that neither a function nor a later step needs is not read. With `vectorized`, a function takes the
        columns of many rows at once.
        """
        from nock.pipeline.deriving import assign

        node = self._node
        for name, given in {**(columns or {}), **more}.items():
            node = assign(node, name, given, vectorized)
        return Dataset(node)

    def select(self, *names: str | Sequence[str]) -> Dataset:
        """Only these columns. The others are not read."""
        from nock.pipeline.selecting import select

        return Dataset(select(self._node, _names("select", names)))

    # Batches

    def batch(self, batch_size: int, drop_remainder: bool = False) -> Dataset:
        """Stacks consecutive elements. A column of variable length becomes a `Ragged`."""
        return Dataset(Batch(self._node, whole_number("batch_size", batch_size, 1), drop_remainder))

    def padded_batch(
        self,
        batch_size: int,
        *,
        drop_remainder: bool = False,
        pad_value: Any = None,
        length: int | dict[Any, int] | None = None,
        truncate: bool = False,
        multiple: int = 1,
        lengths: bool = False,
        mask: bool = False,
        columns: Sequence[Any] | None = None,
    ) -> Dataset:
        """Batches with each sequence padded to the longest, or to `length`, rounded up to a `multiple`.

        `pad_value` and `length` may be dicts by column. `lengths` adds `<column>_length` and `mask` adds
        `<column>_mask`; a tuple gets them at its end. `columns` limits the padding to those named.
        """
        from nock.pipeline.padding import Pad

        batches = self.batch(batch_size, drop_remainder)
        options = {"truncate": truncate, "multiple": multiple, "lengths": lengths, "mask": mask, "columns": columns}
        return Dataset(Pad(node_of(batches), pad_value=pad_value, length=length, **options))  # type: ignore[arg-type]

    def iter_batched(self, batch_size: int, *, drop_remainder: bool | None = None) -> Iterator[tuple[Any, Any]]:
        """Consecutive `(features, labels)` pairs. From stored data they are views of the file, not copies.

        A size that does not divide the length is refused, unless `drop_remainder` says what to do with the rest.
        """
        from nock.pipeline.selecting import as_pairs

        batches, total = self.batch(batch_size, bool(drop_remainder)), self._node.finite_length("iter_batched")
        if drop_remainder is None and total % batch_size:
            raise InvalidValueError(
                f"A batch size of {batch_size} does not divide {total} examples. Pass drop_remainder=True to leave "
                f"out the last {total % batch_size}, or drop_remainder=False for a short last batch."
            )
        return DatasetIterator(as_pairs(node_of(batches)))

    def bucket_by_length(
        self,
        boundaries: Sequence[int],
        batch_size: int | Sequence[int],
        *,
        column: Any = None,
        drop_remainder: bool = False,
        **padding: Any,
    ) -> Dataset:
        """Padded batches of similar lengths. Bucket `i` holds lengths from `boundaries[i - 1]` up to `boundaries[i]`.

        `column` names the sequence to measure, or is a function that gives an element's length. `batch_size` may be
        one for each bucket. Other keywords are those of `padded_batch`.
        """
        from nock.pipeline.padding import Pad
        from nock.pipeline.regrouping import BucketByLength

        return Dataset(Pad(BucketByLength(self._node, boundaries, batch_size, column, drop_remainder), **padding))

    def pack(
        self,
        length: int,
        *,
        column: Any = None,
        split: bool = True,
        separator: int | Mapping[str, int] | None = None,
        pad_value: int | Mapping[str, Any] = 0,
        columns: Sequence[str] | None = None,
        best_fit: bool = False,
    ) -> Dataset:
        """Sequences end to end in rows of `length`: `tokens`, `segment_ids` (from 1; 0 is padding) and `positions`.

        `columns` packs several, each under its own name. `separator` is added after each sequence, and like `pad_value`
        may be a dict by column. With `split=False` no sequence is divided between rows, and `best_fit` also reorders
        them to leave next to no padding. Rows that can be indexed, and are the same in each epoch, are read once now,
        and the result has a length.
        """
        from nock.pipeline.packing import Pack

        return Dataset(Pack(self._node, length, column, split, separator, pad_value, columns, best_fit))

    def distributed_batch(
        self, global_size: int, world_size: int, rank: int, *, drop_remainder: bool = False, lanes: int | None = None
    ) -> Dataset:
        """This rank's share of each global batch, with a `valid` mask that is false for padding.

        Every rank takes the same number of steps, and the ranks together see each example once. With `lanes`, an epoch
        is cut into that many stretches and each rank reads only its own, on any world size that divides them.
        """
        self._check_share("distributed_batch", "world_size", world_size, "rank", rank)
        if whole_number("global_size", global_size, 1) % world_size:
            raise InvalidValueError(f"global_size, {global_size}, must be a multiple of world_size, {world_size}.")
        if lanes is not None:
            from nock.pipeline.lanes import lane_batch

            if whole_number("lanes", lanes, 1) % world_size or global_size % lanes:
                raise InvalidValueError(
                    f"lanes, {lanes}, must be a multiple of world_size, {world_size}, and divide global_size, "
                    f"{global_size}."
                )
            return Dataset(
                lane_batch(self._node, int(global_size), int(world_size), int(rank), drop_remainder, int(lanes))
            )
        return Dataset(DistributedBatch(self._node, int(global_size), int(world_size), int(rank), drop_remainder))

    def unbatch(self) -> Dataset:
        """The rows of each element, one at a time."""
        return Dataset(Unbatch(self._node))

    # Several datasets

    def concatenate(self, *others: Dataset) -> Dataset:
        """This dataset, then the others."""
        from nock.pipeline.combining import Concatenate

        return Dataset(Concatenate(*_nodes((self, *others))))

    def zip(self: Dataset | Sequence[Dataset], *others: Dataset) -> Dataset:
        """Tuples of matching elements: `a.zip(b)`, `Dataset.zip(a, b)` or `Dataset.zip((a, b))`."""
        from nock.pipeline.combining import Zip

        return Dataset(Zip(*_nodes((self, *others) if isinstance(self, Dataset) else (*self, *others))))

    @staticmethod
    def mix(datasets: Sequence[Dataset], weights: Sequence[float] | None = None) -> Dataset:
        """Elements of each dataset in proportion to its weight, spread evenly. It ends when one runs out."""
        from nock.pipeline.combining import Mix

        nodes = _nodes(datasets)
        return Dataset(Mix(nodes, [1] * len(nodes) if weights is None else list(weights)))

    # Speed

    def prefetch(self, depth: int = -1) -> Dataset:
        """Prepares at least `depth` elements ahead on a thread. With -1, nock chooses."""
        from nock.pipeline.prefetch import Prefetch

        return Dataset(Prefetch(self._node, whole_number("depth", depth, -1)))

    def cache(self, path: str | os.PathLike[str] | None = None) -> Dataset:
        """Runs the pipeline so far once, now, into Arrow files. The result has a length and can be indexed.

        Without `path` the files last as long as the dataset. With one, later runs reuse them until the data, the
        pipeline or the code of its functions changes.
        """
        if self._node.length == ENDLESS:
            self._node.finite_length("cache")
        if any(randomness.each_epoch for randomness, _ in self._node.random_steps()):
            warnings.warn("cache keeps one epoch of the random steps before it. Put them after it.", stacklevel=2)
        return Dataset(Source(providers.call("cache", self._node, path)))

    def profile(self, limit: int = 1000) -> list[Stage]:
        """Reads up to `limit` elements, and prints the time and throughput of each step."""
        from nock.pipeline import profiling

        stages = profiling.profile(self._node, whole_number("limit", limit, 1))
        print(profiling.table(stages))
        return stages

    # Other libraries

    def as_tensors(self) -> Dataset:
        """Arrays as `nock.autodiff` tensors, without a copy."""
        return Dataset(Apply(self._node, "as_tensors()", functools.partial(tree.map_leaves, _tensor)))

    def to_torch(self) -> Any:
        """A `torch.utils.data.IterableDataset` of tensors. Workers of a `DataLoader` share its elements out."""
        from nock.pipeline.bridges.pytorch import TorchDataset

        return TorchDataset(self._node)

    def to_keras(self, initial_epoch: int = 0) -> Any:
        """A `keras.utils.PyDataset` of these batches, for `fit` on any backend. Each epoch gets its own order."""
        from nock.pipeline.bridges.keras import KerasDataset

        return KerasDataset(self._node, whole_number("initial_epoch", initial_epoch, 0))

    def to_tf(self, element_spec: Any = None) -> Any:
        """A `tf.data.Dataset`. Shapes that a `map` makes are taken from the first elements, unless given."""
        from nock.pipeline.bridges.tensorflow import to_tf

        return to_tf(self._node, element_spec)

    def to_arrow(self) -> Any:
        """A `pyarrow.Table` with a row for each element of epoch 0."""
        from nock.pipeline.bridges import arrow

        return arrow.to_table(self._node)

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame` with a row for each element of epoch 0."""
        from nock.pipeline.bridges import arrow

        return arrow.to_pandas(self._node)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        from nock.pipeline.bridges import arrow

        return arrow.to_reader(self._node).__arrow_c_stream__(requested_schema)


def node_of(dataset: Dataset) -> Node:
    return dataset._node  # noqa: SLF001


def _names(operation: str, given: Iterable[str | Sequence[str]]) -> list[str]:
    if names := [name for each in given for name in ([each] if isinstance(each, str) else each)]:
        return names
    raise InvalidValueError(f"{operation} needs at least one column.")


def _reshuffles(node: Node) -> bool:
    return any(randomness.reorders and randomness.each_epoch for randomness, _ in node.random_steps())


def _column(dataset: Dataset, name: str | int) -> Any:
    if not isinstance(name, str) and not (isinstance(first := dataset[0], tuple) and name in range(len(first))):
        raise InvalidValueError(f"Name a column, or a position in a tuple. The elements have no {name!r}.")
    narrow = dataset.select(name) if isinstance(name, str) else dataset.map(lambda *items: {name: items[name]})
    return narrow[:][name]


class _Unknown:
    def __repr__(self) -> str:
        return "?"


def describe(node: Node) -> str:
    if len(node.parents) > 1:
        return f"({', '.join(map(describe, node.parents))}) -> {node}"
    return f"{describe(node.parent)} -> {node}" if node.parents else repr(node)


def _nodes(datasets: Iterable[Dataset]) -> list[Node]:
    given = list(datasets)
    if not given or not all(isinstance(dataset, Dataset) for dataset in given):
        raise InvalidTypeError(f"Expected one or more datasets, not {brief(given)}.")
    return list(map(node_of, given))


def _beneath(node: Node, shuffled: Callable[[Node], Node]) -> Node | None:
    """Puts a shuffle under the steps that it commutes with, so that `filter(f).shuffle()` is a full one as well."""
    if node.length is not None and node.length != ENDLESS:
        return shuffled(node)
    if node.rowwise or (isinstance(node, Repeat) and node.count == ENDLESS):
        parent = _beneath(node.parent, shuffled)
        return node.over(parent) if parent else None
    return None


def _rows(index: Any, length: int) -> tuple[np.ndarray, bool]:
    """The rows that an index means, and whether it means just one."""
    if isinstance(index, slice):
        chosen = range(length)[index]
        if length == ENDLESS and chosen and max(chosen[0], chosen[-1]) > ENDLESS // 2:
            raise InvalidValueError("This dataset repeats forever, so a slice of it needs an end.")
        return np.arange(chosen.start, chosen.stop, chosen.step, dtype=np.int64), False
    if isinstance(index, str):
        raise InvalidTypeError(
            f"A dataset is indexed by row. For a whole column, write ds.select({index!r})[:][{index!r}]."
        )
    rows = np.asarray(index)
    if rows.dtype == bool and rows.shape == (length,):
        return np.flatnonzero(rows), False
    if (
        rows.ndim > 1
        or (rows.size and rows.dtype.kind not in "iu" and not isinstance(index, int))
        or rows.dtype == bool
    ):
        raise InvalidTypeError(f"An index is an integer, a slice, a list of integers or a mask, not {brief(index)}.")
    outside = (rows >= length) | (rows < (0 if length == ENDLESS else -length))
    if np.any(outside):
        raise OutOfBoundsError(f"Row {rows[outside].flat[0]} is out of range for {length} elements.")
    return rows.astype(np.int64).reshape(-1) % max(1, length), rows.ndim == 0


def _tensor(leaf: Any) -> Any:
    from nock.autodiff import Tensor
    from nock.columns.ragged import Ragged

    if isinstance(leaf, Ragged) and len({row.shape for row in leaf}) > 1:
        raise InvalidTypeError("A tensor is dense, and these rows differ in length. Use padded_batch instead of batch.")
    return Tensor(leaf)
