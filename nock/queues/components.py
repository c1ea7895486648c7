"""The dtypes and shapes of a queue's elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from nock.columns.ragged import as_array
from nock.errors import InvalidValueError, brief, whole_number


def declared(dtypes: Any, shapes: Any) -> tuple[list[np.dtype], list[tuple[int | None, ...]] | None]:
    """One dtype with no shape is a scalar. A list of dtypes with none may hold any shapes."""
    single = not isinstance(dtypes, (list, tuple))
    kinds = [
        np.dtype("U" if isinstance(each, str) and each == "string" else getattr(each, "as_numpy_dtype", each))
        for each in ([dtypes] if single else dtypes)
    ]
    if not kinds:
        raise InvalidValueError("A queue needs at least one dtype.")
    kinds = [np.dtype(object) if kind.kind in "US" else kind for kind in kinds]
    if shapes is None:
        return kinds, [()] if single else None
    bare = len(kinds) == 1 and all(size is None or isinstance(size, (int, np.integer)) for size in shapes)
    listed = [
        tuple(None if size in (None, -1) else whole_number("A size", size, 0) for size in shape)
        for shape in ([shapes] if bare else shapes)
    ]
    if len(listed) != len(kinds):
        raise InvalidValueError(f"There are {len(kinds)} dtypes and {len(listed)} shapes.")
    return kinds, listed


def cast(value: Any, dtype: np.dtype) -> np.ndarray:
    """A copy. A float may be rounded to a narrower float; any other change of value is refused."""
    try:
        given = as_array(value)
    except ValueError:
        raise InvalidValueError(f"The rows of {brief(value)} differ in shape.") from None
    if dtype.hasobject:
        if all(isinstance(item, (str, bytes)) for item in given.flat):
            return given.astype(object)
    elif given.dtype.kind in "biuf" or given.dtype == dtype:
        with np.errstate(all="ignore"):
            result = given.astype(dtype)
        if (
            given.dtype == dtype
            or (np.isinf(result) == np.isinf(given) if dtype.kind == "f" else result == given).all()
        ):
            return result
    raise InvalidValueError(f"{brief(value)} does not fit the dtype {'str' if dtype.hasobject else dtype}.")
