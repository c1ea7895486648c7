"""Arrow tables in and out, and pandas through them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from nock import columns
from nock.columns import arrow, tree
from nock.errors import InvalidTypeError, brief, require
from nock.pipeline.iterator import DatasetIterator
from nock.pipeline.node import ENDLESS, Node
from nock.pipeline.reindex import Pin
from nock.pipeline.sources import ArrayTable, Table

BATCH_ROWS = 4096


def as_table(given: Any) -> Table:
    if not isinstance(given, (pa.Table, pa.RecordBatch)) and not hasattr(given, "__arrow_c_stream__"):
        raise InvalidTypeError(
            f"from_arrow takes an Arrow table, or an object with __arrow_c_stream__, not {brief(given)}."
        )
    table = pa.table(given)
    table.validate(full=True)
    held = {
        name: arrow.from_array(_whole(column)) for name, column in zip(table.column_names, table.columns, strict=True)
    }
    if len(held) < table.num_columns:
        raise InvalidTypeError(f"Two columns have the same name: {table.column_names}.")
    return ArrayTable(held, "arrow", arrow.plain)


def _whole(column: pa.ChunkedArray) -> pa.Array:
    if column.num_chunks == 1:
        return column.chunk(0)
    wide = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}.get(column.type, column.type)
    return column.cast(wide).combine_chunks()


def _record_batch(batch: Any) -> pa.RecordBatch:
    return arrow.to_batch(_named(batch if isinstance(batch, (dict, tuple)) else {"value": batch}))


def _named(column: Any) -> Any:
    """A tuple's items are named by their places."""
    if isinstance(column, (dict, tuple)):
        return {
            str(name): _named(child)
            for name, child in (column.items() if isinstance(column, dict) else enumerate(column))
        }
    return column


def _batches(node: Node) -> Iterator[pa.RecordBatch]:
    from nock.pipeline.batching import Batch

    if node.length == ENDLESS:
        node.finite_length("A table")
    pinned = Pin(node, 0)
    return map(_record_batch, DatasetIterator(pinned if node.batched else Batch(pinned, BATCH_ROWS, False)))


def _declared(spec: Any) -> pa.DataType | None:
    """The type of a column whose first values, being None or empty, may not show it."""
    if isinstance(spec, (dict, tuple)):
        fields = {name: _declared(child) for name, child in _named(spec).items()}
        return None if None in fields.values() else pa.struct(fields)
    if spec is None or (spec.shape and not spec.optional and spec.dtype not in (str, bytes)):
        return None
    kind = {str: pa.large_string(), bytes: pa.large_binary()}.get(spec.dtype) or pa.from_numpy_dtype(spec.dtype)
    for _ in spec.shape:
        kind = pa.large_list(kind)
    return kind


def _schema(node: Node, first: pa.RecordBatch) -> pa.Schema:
    specs = node.spec if isinstance(node.spec, (dict, tuple)) else {"value": node.spec}
    if node.batched:
        specs = tree.map_leaves(lambda spec: spec and spec.with_shape(spec.shape[1:]), specs)
    return pa.schema([(field.name, _declared(_named(specs).get(field.name)) or field.type) for field in first.schema])


def to_reader(node: Node) -> pa.RecordBatchReader:
    batches = _batches(node)
    first = next(batches, None)
    if first is None:
        known = node.spec is not None and all(spec is not None for _, spec in tree.leaves(node.spec))
        first = _record_batch(tree.map_leaves(lambda spec: spec.empty(), node.spec) if known else {})
    schema = _schema(node, first)
    return pa.RecordBatchReader.from_batches(
        schema, (batch.cast(schema) for batch in itertools.chain([first], batches))
    )


def to_table(node: Node) -> pa.Table:
    """Columns whose types the pipeline does not declare are widened to hold every batch."""
    tables = [pa.table(batch.cast(_schema(node, batch))) for batch in _batches(node)]
    return pa.concat_tables(tables, promote_options="permissive") if tables else to_reader(node).read_all()


def to_pandas(node: Node) -> Any:
    require("pandas", "to_pandas")
    table = to_table(node)
    # Arrow would make an array of arrays of each row of an image.
    dense = [field.name for field in table.schema if pa.types.is_fixed_size_list(field.type)]
    frame = table.drop_columns(dense).to_pandas(integer_object_nulls=True)
    for name in dense:
        rows = itertools.chain.from_iterable(
            np.asarray(arrow.plain(arrow.from_array(chunk))) for chunk in table[name].chunks
        )
        frame[name] = columns.objects(rows, len(table))
    return frame[table.column_names]
