"""Operations that move values without changing them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from nock.autodiff.engine import Gradient, operation, primitive
from nock.autodiff.tensor import Tensor, alike, as_tensor
from nock.errors import InvalidValueError


@primitive(lambda g, out, x, shape: reshape(g, x.shape))
def reshape(x: Any, shape: Any) -> Any:
    """The same values in another shape. One size may be -1."""
    return np.asarray(x).reshape(shape)


@primitive(lambda g, out, x, axes=None: transpose(g, None if axes is None else np.argsort(np.mod(axes, x.ndim))))
def transpose(x: Any, axes: Any = None) -> Any:
    """The axes in the given order, or reversed."""
    return np.transpose(x, axes)


@primitive(lambda g, out, x, shape: g)
def broadcast_to(x: Any, shape: Any) -> Any:
    """`x` repeated to fill a shape, without a copy."""
    return np.broadcast_to(x, shape)


def index(x: Tensor, where: Any) -> Tensor:
    parts = where if isinstance(where, tuple) else (where,)
    return _index(x, where=tuple(np.asarray(part) if isinstance(part, Tensor) else part for part in parts))


@primitive(lambda g, out, x, where: _scatter(g, where=where, shape=x.shape))
def _index(x: np.ndarray, *, where: tuple[Any, ...]) -> Any:
    if _is_rows(where):
        return x.take(where[0], axis=0)
    return np.asarray(x[where], x.dtype)


@primitive(lambda g, out, x, where, shape: _index(g, where=where))
def _scatter(x: np.ndarray, *, where: tuple[Any, ...], shape: tuple[int, ...]) -> Any:
    """Zeros, with `x` added at `where`. A place that is named twice receives both."""
    out = np.zeros(shape, x.dtype)
    if _is_rows(where):
        # `add.at` is many times faster on one axis.
        width = math.prod(shape[1:])
        np.add.at(
            out.reshape(-1),
            (where[0].reshape(-1, 1).astype(np.intp) * width + np.arange(width)).reshape(-1),
            x.reshape(-1),
        )
    elif any(isinstance(part, (np.ndarray, list, tuple)) for part in where):
        np.add.at(out, where, x)
    else:
        out[where] = x
    return out


def _is_rows(where: tuple[Any, ...]) -> bool:
    return len(where) == 1 and isinstance(where[0], np.ndarray) and where[0].dtype.kind in "iu"


class _Slices:
    """The gradients of `concatenate`, one for each of any number of arguments."""

    def __getitem__(self, place: int) -> Gradient:
        return lambda g, out, *parts, axis, ends: g[
            (slice(None),) * (axis % g.ndim) + (slice(ends[place], ends[place + 1]),)
        ]


def _concatenate(*parts: np.ndarray, axis: int, ends: list[int]) -> Any:
    ends += np.cumsum([0, *[part.shape[axis] for part in parts]]).tolist()
    return np.concatenate(parts, axis)


def concatenate(tensors: Iterable[Any], axis: int = 0) -> Tensor:
    """Tensors joined along an axis that they have."""
    return operation(_concatenate, _Slices())(*map(as_tensor, alike(*tensors)), axis=axis, ends=[])


def stack(tensors: Iterable[Any], axis: int = 0) -> Tensor:
    """Tensors of one shape joined along a new axis."""
    parts = [as_tensor(part) for part in alike(*tensors)]
    shapes = list(dict.fromkeys(part.shape for part in parts))
    if len(shapes) != 1 or not -len(shapes[0]) - 1 <= axis <= len(shapes[0]):
        raise InvalidValueError(f"stack cannot take {' and '.join(map(str, shapes)) or 'nothing'} along axis {axis}.")
    place = axis % (len(shapes[0]) + 1)
    return concatenate([part.reshape((*part.shape[:place], 1, *part.shape[place:])) for part in parts], place)
