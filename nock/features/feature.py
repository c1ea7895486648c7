"""The protocol that every feature follows.

Writing takes two steps. `encode_example` checks one value and takes its own copy at once, since a generator may reuse
its buffer or close its file. `_column` later joins many of those into a stored column. `_decode` reads one back.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from nock.columns import tree
from nock.errors import InvalidTypeError, InvalidValueError, NockError, UnsupportedError, brief, whole_number

Shape = tuple[int | None, ...]


class FeatureError(InvalidValueError):
    """A value that does not fit its feature. It gathers the feature's path and the row on its way up."""

    path: tuple[str, ...] = ()
    row: int | None = None
    file = ""  # The file that the value was read from.

    @staticmethod
    def of(error: NockError, name: str | None = None, row: int | None = None) -> FeatureError:
        path = (*([name] if name else []), *getattr(error, "path", ()))
        file = error.file if getattr(error, "path", ()) else error.place  # type: ignore[attr-defined]
        place = ", ".join(filter(None, [f"feature {tree.name(path)}" if path else "", file]))
        outer = FeatureError(error.problem, place=place, advice=error.advice, options=error.options)
        outer.path, outer.file, outer.row = path, file, getattr(error, "row", None) if row is None else row
        return outer


class Feature:
    doc: str | None = None
    _decode_rows = 0  # If decoding is worth doing on several cores: how many rows make one task.

    def __init_subclass__(cls) -> None:
        if "decode_example" in vars(cls):
            raise UnsupportedError(
                "Stored data opens without its builder's code, so a feature cannot define decode_example. Use map."
            )

    @property
    def _spec(self) -> Any:
        """A tree of `Spec` for one decoded example."""
        raise NotImplementedError

    @property
    def shape(self) -> Any:
        return tree.map_leaves(lambda spec: spec.shape, self._spec)

    @property
    def dtype(self) -> Any:
        """A NumPy dtype, or `str` or `bytes`."""
        return tree.map_leaves(lambda spec: spec.dtype, self._spec)

    @property
    def np_dtype(self) -> Any:
        return self.dtype

    def encode_example(self, value: Any) -> Any:
        """Checks one value. A subclass may convert its own kinds of value here, and pass them on."""
        raise NotImplementedError

    def before_build(self) -> None:
        """Fetches whatever encoding will need."""

    def _filler(self) -> Any:
        """An encoded value to stand under a gap."""
        raise NotImplementedError

    def _column(self, encoded: list[Any]) -> Any:
        raise NotImplementedError

    def _encode_column(self, values: Any) -> Any:
        """A stored column from many values at once."""
        encoded: list[Any] = []
        try:
            encoded.extend(map(self.encode_example, values.to_pylist() if is_arrow(values) else values))
        except NockError as error:
            raise FeatureError.of(error, row=len(encoded)) from None
        return self._column(encoded)

    def _decode(self, stored: Any) -> Any:
        return stored[:]

    def _arguments(self) -> dict[str, Any]:
        """The constructor's arguments, as JSON values and features."""
        raise NotImplementedError

    @property
    def _kind(self) -> str:
        return next(cls.__name__ for cls in type(self).__mro__ if cls.__module__.startswith("nock.features."))

    def __repr__(self) -> str:
        given = [f"{name}={value}" for name, value in self._arguments().items() if value is not None]
        return f"{self._kind}({', '.join(given)})"

    def __eq__(self, other: object) -> bool:
        from nock.features.serial import to_json

        return isinstance(other, Feature) and to_json(self) == to_json(other)


def is_arrow(values: Any) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(values, (arrow.Array, arrow.ChunkedArray))


def from_arrow(values: Any) -> Any:
    from nock.columns import arrow

    return arrow.from_array(values.combine_chunks() if hasattr(values, "chunks") else values)


def as_dtype(dtype: Any) -> Any:
    """`str`, `bytes` or a NumPy dtype, from any spelling: NumPy's, Python's or TensorFlow's."""
    if hasattr(dtype, "as_numpy_dtype"):
        dtype = dtype.as_numpy_dtype
    try:
        found = np.dtype("U" if isinstance(dtype, str) and dtype == "string" else "V" if dtype is None else dtype)
    except TypeError:
        found = np.dtype("V")
    if found.kind in "UOS":
        return bytes if found.kind == "S" else str
    timed = found.kind in "mM" and np.datetime_data(found)[0] in ("s", "ms", "us", "ns")
    if not (timed or found == "M8[D]" or (found.kind in "biuf" and found.itemsize <= 8)):
        raise InvalidTypeError(
            f"A dtype is a number type, bool, str, bytes or a datetime64 with a unit, not {brief(dtype)}."
        )
    return found.newbyteorder("=")


def dtype_name(dtype: Any) -> str:
    return str(getattr(dtype, "__name__", dtype))


def as_shape(shape: Any) -> Shape:
    if isinstance(shape, (int, str)) or shape is None:
        raise InvalidTypeError(f"A shape is a tuple, such as () or (None, 3), not {shape!r}.")
    return tuple(None if size is None else whole_number("A size in a shape", size, 1) for size in shape)


def check_shape(found: tuple[int, ...], declared: Shape) -> None:
    if found != declared and (
        len(found) != len(declared)
        or any(size not in (None, actual) for size, actual in zip(declared, found, strict=True))
    ):
        raise FeatureError(f"the shape is {found}, but {declared} was declared.")
