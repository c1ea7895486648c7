"""The numeric columns of a wide table as one vector for each row, with NaN in the gaps."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import pyarrow as pa

from nock.columns import arrow, arrow_types
from nock.errors import InvalidValueError
from nock.importing import cells
from nock.system.messages import some

_FLOAT = np.dtype(np.float64)


def name_of(option: bool | str) -> str:
    return option if isinstance(option, str) else "features"


def _floats(columns: list[pa.Array], is_text: bool, decimal_mark: str | None) -> pa.Array | None:
    """The columns end to end, converted in one step. None unless all are numbers that a float holds exactly."""
    if is_text:
        joined = cells.as_declared(pa.concat_arrays([each.cast(cells.TEXT) for each in columns]), _FLOAT, decimal_mark)
        return joined if joined.type == pa.float64() else None
    kinds = {each.type for each in columns} - {pa.null()}
    try:
        are_numbers = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds)
        return pa.concat_arrays([each.cast(pa.float64()) for each in columns]) if are_numbers else None
    except pa.ArrowInvalid:
        return None


def folded(table: pa.Table, reader: Any) -> pa.Table:
    """The first block with rows decides which columns go in. The label and declared columns stay out."""
    own = {name: column.combine_chunks() for name, _, column in arrow_types.columns_of(table)}
    names, mark = reader.findings.matrix, getattr(getattr(reader, "dialect", None), "decimal_mark", None)
    if not names and not len(table):
        return pa.table({})
    if not names:
        kept = {name.casefold() for name in (*reader.options.features, reader.options.label or "")}
        seen = dict(own)
        # A record may leave a field out, so the first block need not show them all.
        for block in () if reader.fixed_columns else copy.copy(reader).blocks(None, pa.schema([])):
            seen |= {
                name: column.combine_chunks()
                for name, _, column in arrow_types.columns_of(block)
                if column.null_count < len(column)
            }
        found = [name for name in seen if name.casefold() not in kept]
        if not found or _floats([seen[name] for name in found], reader.untyped, mark) is None:
            found = [name for name in found if _floats([seen[name]], reader.untyped, mark) is not None]
        if not found or name_of(reader.options.matrix) in own.keys() - set(found):
            raise InvalidValueError(f"{reader.entry} has no numeric columns, or another column has the matrix's name.")
        names[:] = found
    if (absent := [name for name in names if name not in own]) and reader.fixed_columns:
        raise InvalidValueError(f"{reader.entry} lacks {some(absent)}, which the matrix has.")
    columns = [own.pop(name, None) or pa.nulls(len(table)) for name in names]
    if (values := _floats(columns, reader.untyped, mark)) is None:
        odd = [name for name, each in zip(names, columns, strict=True) if _floats([each], reader.untyped, mark) is None]
        raise InvalidValueError(
            f"In {reader.entry}, {some(odd)} has values that are no floats.",
            advice="To keep a column out of the matrix, declare it in {}.",
            options=[("features", ...)],
        )
    rows = arrow.from_array(values.fill_null(np.nan)).reshape(len(names), len(table)).T
    return pa.table({name_of(reader.options.matrix): arrow.to_array(np.ascontiguousarray(rows)), **own})
