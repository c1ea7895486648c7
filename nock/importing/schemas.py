"""Arrow types as they widen over the blocks of a table, and the features that they end as.

Here a field is nullable only if a gap has been seen in it.
"""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from nock import features
from nock.columns import arrow
from nock.errors import InvalidValueError
from nock.features.feature import Feature
from nock.importing.cells import TEXT

MOST_DEPTH = 30  # Arrow's readers stop at 64 levels, and a stored list can take two.
MOST_FIELDS = 10_000
_is = pa.types


def _plain(kind: pa.DataType, depth: int) -> pa.DataType:
    """The type that stands for several with the same values. Decimals and times of day are kept exactly, as text."""
    if depth > MOST_DEPTH:
        raise InvalidValueError(f"it is nested past the limit of {MOST_DEPTH}")
    if _is.is_dictionary(kind):
        return _plain(kind.value_type, depth)
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(kind.storage_type, depth)
    if _is.is_struct(kind):
        return pa.struct([(field.name, _plain(field.type, depth + 1)) for field in kind])
    if _is.is_map(kind):
        return pa.large_list(_plain(pa.struct([("key", kind.key_type), ("value", kind.item_type)]), depth + 1))
    if _is.is_fixed_size_list(kind):
        return pa.list_(_plain(kind.value_type, depth + 1), kind.list_size)
    if hasattr(kind, "value_type"):
        return pa.large_list(_plain(kind.value_type, depth + 1))
    if "string" in str(kind) or _is.is_decimal(kind) or _is.is_time(kind):
        return TEXT
    return pa.large_binary() if "binary" in str(kind) else pa.timestamp(kind.unit) if _is.is_timestamp(kind) else kind


def normalised(column: pa.ChunkedArray) -> pa.Array:
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind = _plain(array.type, 0)
    if _is.is_dictionary(array.type):
        return array.dictionary.cast(kind).take(array.indices)
    return array if array.type == kind else array.cast(kind)


def observed(name: str, array: pa.Array) -> pa.Field:
    kind, present = array.type, array.drop_null() if array.null_count and _is.is_nested(array.type) else array
    if _is.is_struct(kind):
        kind = pa.struct([observed(field.name, child) for field, child in zip(kind, present.flatten(), strict=True)])
    elif _is.is_nested(kind):
        item = observed("item", present.flatten())
        kind = pa.list_(item, kind.list_size) if _is.is_fixed_size_list(kind) else pa.large_list(item)
    return pa.field(name, kind).with_nullable(array.null_count > 0)


def widened(known: pa.Field, seen: pa.Field) -> pa.Field:
    a, b = known.type, seen.type
    if a == b or _is.is_null(b):
        kind = a
    elif _is.is_null(a):
        kind = b
    elif _is.is_struct(a) and _is.is_struct(b):
        ours, theirs = ({field.name: field for field in each} for each in (a, b))
        absent = {name: pa.field(name, pa.null()) for name in ours | theirs}
        kind = pa.struct([widened(ours.get(name, gap), theirs.get(name, gap)) for name, gap in absent.items()])
    elif hasattr(a, "value_type") and hasattr(b, "value_type"):
        item, sizes = widened(a.value_field, b.value_field), {getattr(each, "list_size", None) for each in (a, b)}
        kind = pa.large_list(item) if len(sizes) > 1 or None in sizes else pa.list_(item, a.list_size)
    elif _is.is_nested(a) or _is.is_nested(b):
        raise InvalidValueError(f"it holds {b} here, and {a} elsewhere")
    else:
        try:
            kind = pa.unify_schemas([pa.schema([("", a)]), pa.schema([("", b)])], promote_options="permissive")[0].type
        except pa.ArrowException:
            kind = TEXT
    return pa.field(known.name, kind).with_nullable(known.nullable or seen.nullable)


def conformed(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """The array in a type that is at least as wide as its own."""
    kind = _plain(kind, 0)
    if array.type == kind:
        return array
    if _is.is_null(array.type):
        return pa.nulls(len(array), kind)
    if _is.is_struct(kind):
        own = dict(zip([field.name for field in array.type], array.flatten(), strict=True))
        children = [conformed(own.get(field.name, pa.nulls(len(array))), field.type) for field in kind]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=array.is_null())
    return pa.array(array.to_pylist(), kind) if _is.is_nested(kind) else array.cast(kind)


def feature_of(field: pa.Field) -> Feature:
    kind = field.type
    shape: list[int] = []
    while _is.is_fixed_size_list(kind) and not kind.value_field.nullable:
        kind, shape = kind.value_type, [*shape, kind.list_size]
    feature: Any
    if shape and _is.is_primitive(kind) and all(shape) and not _is.is_null(kind):
        feature = features.Tensor(shape=shape, dtype=arrow.numpy_dtype(kind))
    elif _is.is_struct(field.type):
        feature = features.FeaturesDict({child.name: feature_of(child) for child in field.type})
    elif _is.is_nested(field.type):
        feature = features.Sequence(feature_of(field.type.value_field))
    elif kind == TEXT or _is.is_null(kind):
        feature = features.Text()
    else:
        feature = features.Scalar(bytes if _is.is_large_binary(kind) else arrow.numpy_dtype(kind))
    return features.Optional(feature) if field.nullable else feature
