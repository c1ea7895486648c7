"""Where `Dataset.cache` keeps its rows: shards and a manifest, as for a prepared dataset."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from nock import columns
from nock.columns import tree
from nock.columns.ragged import Ragged
from nock.columns.spec import Spec
from nock.core.prepare.fingerprint import Fingerprint
from nock.errors import DamagedDataError, InvalidTypeError, InvalidValueError, NockError
from nock.features import serial
from nock.features.feature import Feature
from nock.features.types.containers import FeaturesDict, Optional, Sequence
from nock.features.types.tensor import Tensor
from nock.pipeline.iterator import DatasetIterator
from nock.pipeline.node import Node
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
            table = _table(folder, _write(folder, node, ""), node)
        except BaseException:
            shutil.rmtree(folder.location, ignore_errors=True)
            raise
        weakref.finalize(folder, _discard, folder.location, os.getpid())
        return table
    folder, key = Folder(os.path.abspath(os.path.expanduser(path))), _key(node)
    with contextlib.suppress(DamagedDataError):
        if (stored := manifest.read(folder)) and stored.get("cache") == key:
            return _table(folder, stored, node)
    with locks.hold(folder.location, folder.location):
        with contextlib.suppress(DamagedDataError):
            if (stored := manifest.read(folder)) and stored.get("cache") == key:
                return _table(folder, stored, node)
        if b'"cache"' not in (folder.read("manifest.json") or b'"cache"')[:200]:
            raise InvalidValueError(
                f"{folder} holds a manifest.json that is no cache's. Give cache a folder of its own."
            )
        return _table(folder, _write(folder, node, key), node)


def _temporary() -> str:
    """Beside the data if that can be written, since the system's temporary folder is often in memory."""
    parent = os.path.join(settings.local_dir(settings.data_dir()), ".caches")
    with contextlib.suppress(NockError), writing(parent):
        return tempfile.mkdtemp(dir=parent)
    return tempfile.mkdtemp(prefix="nock-cache-")


def _discard(location: str, pid: int) -> None:
    if os.getpid() == pid:
        shutil.rmtree(location, ignore_errors=True)


def _key(node: Node) -> str:
    code = Fingerprint()
    for index, step in enumerate(node.walk()):
        features = getattr(step.table, "_features", None) if isinstance(step, Source) else None
        source = getattr(step.produce, "source", None) if isinstance(step, Feed) else None
        function = getattr(step, "function", None)
        own = getattr(function, "__self__", None) is step
        code.add(
            str(index), (step.label, str(step), step.rank, step.length, features, source, None if own else function)
        )
    return str(code)


def _feature(values: list[Any], declared: Spec | None) -> Feature:
    """An axis is fixed only if the pipeline says so. `_Stacked` finds out whether the others ever vary."""
    first = next((value for value in values if value is not None), None)
    if isinstance(first, Ragged) and not declared:
        declared = Spec.of(first)
    spec = declared or Spec.of(first)
    if not declared and (dtype := _common_dtype(values)) is not None and not isinstance(first, Ragged):
        spec = Spec(spec.shape, dtype)
    if spec.optional and spec.shape and any(_has_gaps(value, spec) for value in values):
        items: Any = Optional(spec.dtype)
        for _ in spec.shape:
            items = Sequence(items)
        return Optional(items) if any(value is None for value in values) else items
    shape = spec.shape if declared else (None,) * len(spec.shape)
    feature: Any = Tensor(shape=shape[isinstance(first, Ragged) :], dtype=spec.dtype)
    feature = Sequence(feature) if isinstance(first, Ragged) else feature
    return Optional(feature) if spec.optional or any(value is None for value in values) else feature


def _common_dtype(values: list[Any]) -> np.dtype | None:
    """What holds all these numbers. An empty list has no say, though NumPy calls it float64."""
    arrays = (np.asarray(value) for value in values if isinstance(value, (int, float, list, np.ndarray, np.generic)))
    try:
        kinds = {array.dtype for array in arrays if array.size}
    except ValueError:
        return None
    return np.result_type(*kinds) if kinds and all(kind.kind in "biuf" for kind in kinds) else None


def _check_precision(feature: Any, values: list[Any]) -> None:
    kept = getattr(feature, "feature", feature).dtype
    if kept in (np.float16, np.float32) and (seen := _common_dtype(values)) and not np.can_cast(seen, kept):
        raise InvalidTypeError(f"{seen} would be rounded to {kept}.")


def _has_gaps(sequence: Any, spec: Spec) -> bool:
    """Whether its items, and not only the whole of it, may be None."""
    while isinstance(sequence, Ragged):
        sequence = sequence.values
    if not isinstance(sequence, np.ndarray) or not sequence.dtype.hasobject:
        return False
    return spec.dtype not in (str, bytes) or None in sequence


def _chunks(node: Node) -> Iterator[list[Any]]:
    elements, most = DatasetIterator(node, counts=False), 16
    while chunk := list(itertools.islice(elements, most)):
        weight = sum(getattr(leaf, "nbytes", 64) for _, leaf in tree.leaves(chunk[0]))
        most = max(1, min(1024, _CHUNK_BYTES // max(1, weight)))
        yield chunk


def _write(folder: Folder, node: Node, key: str) -> dict[str, Any]:
    features: dict[str, Any] = {}
    shapes: dict[str, set[Any]] = {}
    like: Any = None
    with Background() as background:
        writer = ShardWriter(folder, "cache-00000", SHARD_BYTES, background)
        for chunk in _chunks(node):
            like = chunk[0] if like is None else like
            stored: dict[str, Any] = {}

            def encode(path: tree.Path, values: list[Any], stored: dict[str, Any] = stored) -> str:
                name, values, declared = str(len(stored)), values[1:], tree.at(node.spec, path)
                try:
                    if name not in features:
                        features[name], shapes[name] = _feature(values, declared), set()
                    if declared is None and len(shapes[name]) < 2:
                        shapes[name] |= {getattr(value, "shape", None) for value in values}
                    if declared is None:
                        _check_precision(features[name], values)
                    stored[name] = features[name].encode_column(values)
                except NockError as error:
                    advice = "Its type comes from the first elements, so give them all one." if name in features else ""
                    raise InvalidTypeError(
                        error.problem, place=f"Cannot cache {tree.name(path)}", advice=advice
                    ) from None
                return name

            layout = tree.map_across(encode, [like, *chunk])
            writer.add(stored)
        shards = writer.finish()
    if like is None:
        raise InvalidValueError("There is nothing to cache: this dataset is empty.")
    fixed = {name: seen.pop() for name, seen in shapes.items() if len(seen) == 1 and type(features[name]) is Tensor}
    facts = {
        "cache": key,
        "layout": _layout_json(layout),
        "fixed": {name: shape for name, shape in fixed.items() if shape and all(shape)},
        "features": serial.to_json(FeaturesDict(features)),
        "splits": {"cache": {"shards": [shard._asdict() for shard in shards]}},
    }
    files.publish(folder, manifest.encode(facts))
    files.sweep(folder, {shard.file for shard in shards})
    return facts


def _layout_json(layout: Any) -> Any:
    if isinstance(layout, dict):
        return {"dict": [[name, _layout_json(child)] for name, child in layout.items()]}
    return [_layout_json(child) for child in layout] if isinstance(layout, tuple) else layout


def _layout(saved: Any) -> Any:
    if isinstance(saved, dict):
        return {name: _layout(child) for name, child in saved["dict"]}
    return tuple(map(_layout, saved)) if isinstance(saved, list) else saved


class _Stacked(Tensor):
    """Rows that were stored as if they varied in shape, and turned out not to."""

    def decode_column(self, stored: Any) -> Any:
        rows = stored["values"] if isinstance(stored, dict) else stored
        values = rows.values.decode() if isinstance(rows.values, columns.Blobs) else rows.values[:]
        return np.reshape(values, (len(rows), *self._shape))


class _CachedTable(StoredTable):
    layout: Any

    def _shaped(self, fields: dict[str, Any]) -> Any:
        return tree.map_leaves(fields.__getitem__, self.layout)

    def select(self, names: list[str]) -> Any:
        layout = {name: self.layout[name] for name in names}
        other: Any = super().select([column for _, column in tree.leaves(layout)])
        other.layout = layout
        return other


def _table(folder: Folder, stored: dict[str, Any], node: Node) -> StoredTable:
    features = dict(serial.from_json(stored["features"]))
    features |= {name: _Stacked(shape=shape, dtype=features[name].dtype) for name, shape in stored["fixed"].items()}
    shards: list[Shard] = manifest.shards_of(stored)
    keys = next((step.table.supervised_keys for step in node.walk() if isinstance(step, Source)), None)
    table = _CachedTable("cache()", folder, [(shard, 0, shard.rows) for shard in shards], FeaturesDict(features), keys)
    table.layout, table.batched = _layout(stored["layout"]), node.batched
    return table
