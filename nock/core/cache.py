"""Where `Dataset.cache` keeps its rows: shards and a manifest, as for a prepared dataset."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from nock import columns
from nock.columns import tree
from nock.columns.ragged import Ragged, ragged_of
from nock.columns.spec import Spec, is_json
from nock.core.cache_types import Kinds
from nock.core.prepare.fingerprint import PYTHON, Fingerprint
from nock.core.prepare.tasks import read_shard
from nock.errors import DamagedDataError, InvalidTypeError, InvalidValueError, NockError
from nock.features import serial
from nock.features.feature import Feature
from nock.features.types.containers import FeaturesDict
from nock.features.types.tensor import Tensor
from nock.pipeline.iterator import draws_of
from nock.pipeline.node import REQUEST_ROWS, Block, Node, Pass, Request, Rows, as_uncounted
from nock.pipeline.sources import Feed, Source
from nock.store import files, manifest
from nock.store.reading import StoredTable
from nock.store.splits import Shard
from nock.store.writing import SHARD_BYTES, Background, ShardWriter
from nock.system import locks, settings
from nock.system.folders import Folder, writing

_CHUNK_BYTES = 8 << 20


def store(node: Node, path: str | os.PathLike[str] | None) -> StoredTable:
    if path is None:
        folder = Folder(_temporary())
        try:
            table = _table(folder, _write(folder, node, {"cache": ""}), node)
        except BaseException:
            shutil.rmtree(folder.location, ignore_errors=True)
            raise
        weakref.finalize(folder, _discard, folder.location, os.getpid())
        return table
    folder, code = Folder(os.path.abspath(os.path.expanduser(path))), _code(node)
    code.warn_if_blind("This cache")

    def current() -> StoredTable | None:
        with contextlib.suppress(DamagedDataError):
            stored = manifest.read(folder) or {}
            is_other_python = stored.get("python", PYTHON) != PYTHON
            if stored.get("cache") == str(code) or (is_other_python and stored["portable"] == str(_code(node, True))):
                return _table(folder, stored, node)
        return None

    if found := current():
        return found
    with locks.hold(folder.location, folder.location):
        if found := current():
            return found
        if b'"cache"' not in (folder.read("manifest.json") or b'"cache"')[:200]:
            raise InvalidValueError(
                f"{folder} holds a manifest.json that is no cache's. Give cache a folder of its own."
            )
        keys = {"cache": str(code), "python": PYTHON, "portable": str(_code(node, True))}
        return _table(folder, _write(folder, node, keys), node)


def _temporary() -> str:
    """Beside the data if that can be written, since the system's temporary folder is often in memory."""
    parent = os.path.join(settings.local_dir(settings.data_dir()), ".caches")
    with contextlib.suppress(NockError), writing(parent):
        return tempfile.mkdtemp(dir=parent)
    return tempfile.mkdtemp(prefix="nock-cache-")


def _discard(location: str, pid: int) -> None:
    if os.getpid() == pid:
        shutil.rmtree(location, ignore_errors=True)


def _code(node: Node, portable: bool = False) -> Fingerprint:
    code = Fingerprint(portable=portable)
    # A key does not depend on whether a length has been found since.
    unplanned = as_uncounted(node, [step for step in node.walk() if step.may_be_stream])
    for index, (step, twin) in enumerate(zip(node.walk(), unplanned.walk(), strict=True)):
        features = getattr(step.table, "_features", None) if isinstance(step, Source) else None
        source = getattr(step.produce, "source", None) if isinstance(step, Feed) else None
        function = getattr(step, "function", None)
        own = getattr(function, "__self__", None) is step
        code.add(
            str(index), (step.label, str(step), step.rank, twin.length, features, source, None if own else function)
        )
    return code


def _chunks(node: Node) -> Iterator[Block]:
    """Whole columns where the pipeline gives those, and otherwise lists of elements."""
    run, most = Pass(draws_of(node)), 16
    try:
        if node.length is None:
            blocks: Iterable[Block] = ([element] for element, _ in run.scan(node, None, 0))
        else:
            starts = range(0, node.length, REQUEST_ROWS)
            blocks = run.read(
                node, (Request(np.arange(start, min(start + REQUEST_ROWS, node.length)), 0) for start in starts)
            )
        for is_columnar, group in itertools.groupby(
            blocks, lambda block: isinstance(block, Rows) and _is_plain(block.columns)
        ):
            if is_columnar:
                yield from group
                continue
            elements = itertools.chain.from_iterable(group)
            while chunk := list(itertools.islice(elements, most)):
                weight = sum(getattr(leaf, "nbytes", 64) for _, leaf in tree.leaves(chunk[0]))
                most = max(1, min(1024, _CHUNK_BYTES // max(1, weight)))
                yield chunk
    finally:
        run.close()


def _is_plain(held: Any) -> bool:
    found: list[Any] = []
    tree.map_leaves(found.append, held)
    is_whole = len(found) == len(list(tree.leaves(held)))  # Records that may be missing have a leaf more.
    return is_whole and all(isinstance(getattr(leaf, "values", leaf), np.ndarray) for leaf in found)


class _Columns:
    """Takes elements apart into numbered columns. `layout` is an element with each column's name in its place."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.layout: Any = None
        self.were_present: set[str] = set()  # Marks of dicts that first went missing after some rows were written.
        self.names: dict[tree.Path, str] = {}
        self.kinds: dict[str, Kinds] = {}
        self.shapes: dict[str, set[Any]] = {}

    def of(self, elements: Any) -> dict[str, list[Any]]:
        held: dict[str, list[Any]] = {}
        self.specs = self.node.spec  # A map learns its own as it runs.
        if isinstance(elements, Rows) and all(spec is not None for _, spec in tree.leaves(self.specs)):
            self.layout = tree.map_across(
                lambda path, found: self._column(path, found[0], tree.at(self.specs, path), held), [elements.columns]
            )
        else:
            self.layout = self._apart(list(elements), self.layout, (), held)
        for name in self.kinds.keys() - held.keys():  # It was all gaps, and has turned out to be a dict.
            held[name] = [None] * len(elements)
        return held

    def _apart(self, values: list[Any], known: Any, path: tree.Path, held: dict[str, list[Any]]) -> Any:
        spec, first = tree.at(self.specs, path), next((value for value in values if value is not None), None)
        like = first if first is not None else spec if known is None else known
        if is_json(spec) or not isinstance(like, (Mapping, tuple)):
            if isinstance(known, (dict, tuple)):
                tree.children([known, first])
            return self._column(path, values, spec if isinstance(spec, Spec) else None, held)
        present = [value is not None for value in values]
        values = [dict.fromkeys(like) if value is None else value for value in values]
        if isinstance(known, str) and self.kinds[known].is_blank():
            known = tree.Records(dict.fromkeys(like), None)
        groups = tree.children([like if known is None else known, *values])
        made = tree.rebuild(
            like if known is None else known,
            [self._apart(group[1:], tree.at(known, (key,)), (*path, key), held) for key, group in groups],
        )
        if all(present) and type(known) is not tree.Records:
            return made
        if known is not None and type(known) is not tree.Records:
            self.were_present.add(str(len(self.names)))
        return tree.Records(made, self._column((*path, None), present, Spec((), np.dtype(bool)), held))

    def _column(self, path: tree.Path, values: list[Any], spec: Spec | None, held: dict[str, list[Any]]) -> str:
        name = self.names.setdefault(path, str(len(self.names)))
        self.kinds.setdefault(name, Kinds(spec))
        if spec is None and len(shapes := self.shapes.setdefault(name, set())) < 2:
            shapes |= {getattr(value, "shape", None) for value in values}
        held[name] = values
        return name


def _write(folder: Folder, node: Node, keys: dict[str, str]) -> dict[str, Any]:
    found, features = _Columns(node), dict[str, Any]()
    with Background() as background:
        writer, rounds = ShardWriter(folder, "cache-00000", SHARD_BYTES, background), itertools.count(1)
        for chunk in _chunks(node):
            held, before = found.of(chunk), features
            is_late = bool(before)
            features = {}
            for name in map(str, range(len(held))):
                with _naming(found, name):
                    gap = [None] * (is_late and name not in before and found.kinds[name].declared is None)
                    features[name] = found.kinds[name].feature([*held[name], *gap] if gap else held[name])
            if is_late and features != before:
                shards = writer.finish()
                writer = ShardWriter(folder, f"cache-{next(rounds):05}", SHARD_BYTES, background)
                for earlier in _read_back(folder, shards, before):
                    count = len(earlier["0"])
                    for name in features.keys() - before.keys():
                        is_flag = features[name].dtype == bool and found.kinds[name].declared is not None
                        earlier[name] = [name in found.were_present if is_flag else None] * count
                    writer.add(_encoded(found, features, earlier))
            writer.add(_encoded(found, features, held))
        shards = writer.finish()
    if not features:
        raise InvalidValueError("There is nothing to cache: this dataset is empty.")
    steady = {name: seen.pop() for name, seen in found.shapes.items() if len(seen) == 1}
    fixed = {name: shape for name, shape in steady.items() if type(features[name]) is Tensor and shape and all(shape)}
    facts = {
        **keys,
        "layout": _layout_json(found.layout),
        "fixed": {
            name: fixed[name] for path, name in found.names.items() if name in fixed and not _declared(node, path)
        },
        "widened": [name for name, kinds in found.kinds.items() if kinds.is_narrowed],
        "features": serial.to_json(FeaturesDict(features)),
        "splits": {"cache": {"shards": [shard._asdict() for shard in shards]}},
    }
    files.publish(folder, manifest.encode(facts))
    files.sweep(folder, {shard.file for shard in shards})
    return facts


def _declared(node: Node, path: tree.Path) -> bool:
    return bool(getattr(node, "ragged", None) and node.varies(path))


@contextlib.contextmanager
def _naming(found: _Columns, name: str) -> Iterator[None]:
    try:
        yield
    except NockError as error:
        place = f"Cannot cache {tree.name(list(found.names)[int(name)])}"
        raise InvalidTypeError(error.problem, place=place) from None


def _encoded(found: _Columns, features: dict[str, Any], held: dict[str, list[Any]]) -> dict[str, Any]:
    stored = {}
    for name, feature in features.items():
        with _naming(found, name):
            stored[name] = feature.encode_column(held[name])
    return stored


def _read_back(folder: Folder, shards: list[Shard], features: dict[str, Any]) -> Iterator[dict[str, list[Any]]]:
    """What was written before a column's type had to widen."""
    for shard in shards:
        stored = read_shard(folder, shard)
        for start in range(0, shard.rows, 1024):
            block = FeaturesDict(features).decode_column(columns.cut(stored, start, min(start + 1024, shard.rows)))
            yield {name: list(column) for name, column in block.items()}


def _layout_json(layout: Any) -> Any:
    if isinstance(layout, dict):
        gaps = {"valid": layout.valid} if type(layout) is tree.Records else {}
        return {"dict": [[name, _layout_json(child)] for name, child in layout.items()], **gaps}
    return [_layout_json(child) for child in layout] if isinstance(layout, tuple) else layout


def _layout(saved: Any) -> Any:
    if isinstance(saved, dict):
        fields = {name: _layout(child) for name, child in saved["dict"]}
        return tree.Records(fields, saved["valid"]) if "valid" in saved else fields
    return tuple(map(_layout, saved)) if isinstance(saved, list) else saved


class _Stacked(Tensor):
    """Rows that were stored as if they varied in shape, and turned out not to."""

    def decode_column(self, stored: Any) -> Any:
        rows = stored["values"] if isinstance(stored, dict) else stored
        values = rows.values.decode() if isinstance(rows.values, columns.Blobs) else rows.values[:]
        return np.reshape(values, (len(rows), *self._shape))


class _Widened(Feature):
    """Ids that were int64, and are stored in the narrowest type that holds them."""

    def __init__(self, stored: Feature) -> None:
        self.stored = stored

    @property
    def value_spec(self) -> Any:
        return Spec(self.stored.shape, np.dtype(np.int64))

    def decode_column(self, stored: Any) -> Any:
        rows: Any = self.stored.decode_column(stored)
        return (
            ragged_of(rows.values.astype(np.int64), rows.offsets) if isinstance(rows, Ragged) else rows.astype(np.int64)
        )


class _CachedTable(StoredTable):
    layout: Any

    def _shaped(self, fields: dict[str, Any]) -> Any:
        return tree.map_leaves(fields.__getitem__, self.layout)

    def select(self, names: list[str]) -> Any:
        layout = {name: self.layout[name] for name in names}
        needed: list[str] = []
        tree.map_leaves(needed.append, layout)
        other: Any = super().select(needed)
        other.layout = layout
        return other


def _table(folder: Folder, stored: dict[str, Any], node: Node) -> StoredTable:
    features = dict(serial.from_json(stored["features"]))
    features |= {name: _Stacked(shape=shape, dtype=features[name].dtype) for name, shape in stored["fixed"].items()}
    for name in stored.get("widened", ()):
        features[name] = _Widened(features[name])
    shards: list[Shard] = manifest.shards_of(stored)
    keys = next((step.table.supervised_keys for step in node.walk() if isinstance(step, Source)), None)
    table = _CachedTable("cache()", folder, [(shard, 0, shard.rows) for shard in shards], FeaturesDict(features), keys)
    table.layout, table.batched = _layout(stored["layout"]), node.batched
    return table
