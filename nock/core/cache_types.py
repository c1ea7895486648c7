"""The features that `cache` stores elements with, as the elements themselves show them."""

from __future__ import annotations

from typing import Any

import numpy as np

from nock.columns.ragged import Ragged
from nock.columns.spec import Spec, is_json
from nock.errors import InvalidTypeError, brief
from nock.features.feature import Feature
from nock.features.types.containers import Optional, Sequence
from nock.features.types.json_value import Json
from nock.features.types.tensor import Tensor


class Kinds:
    """One value of each kind that a column has held. Its feature is the narrowest that holds them all."""

    def __init__(self, declared: Spec | None) -> None:
        self.declared, self._examples = declared, dict[Any, Any]()
        self.is_narrowed, self._range = False, (0, 0)  # Sequences of int64 are stored in as few bytes as hold them.

    def _narrowest(self, values: Any) -> Any:
        ids = (
            values.values
            if isinstance(values, Ragged)
            else np.concatenate([np.zeros(0, np.int64), *filter(len, values)])
        )
        self._range = min(self._range[0], int(ids.min(initial=0))), max(self._range[1], int(ids.max(initial=0)))
        fitting = (
            each
            for each in ("uint16", "int16", "int32")
            if np.iinfo(each).min <= self._range[0] and self._range[1] <= np.iinfo(each).max
        )
        return next(fitting, "int64")

    def is_blank(self) -> bool:
        return all(value is None for value in self._examples.values())

    def feature(self, values: list[Any]) -> Feature:
        """An axis is fixed only if the pipeline says so."""
        declared, self.is_narrowed = self.declared, False
        if declared is None or declared.optional or not self._examples:
            self._examples |= {_kind(value): value for value in values}
        seen = list(self._examples.values())
        present = [value for value in seen if value is not None]
        is_nested = any(isinstance(value, Ragged) for value in present)
        spec = declared or _spec(present, is_nested)
        has_gaps = len(present) < len(seen)
        items: Any = Json() if is_json(spec) else Optional(spec.dtype)
        if is_json(spec) or (spec.optional and spec.shape and any(map(_has_gaps, present))):
            for _ in spec.shape:
                items = Sequence(items)
            return Optional(items) if has_gaps and spec.shape else items
        self.is_narrowed = (
            spec.shape == (None,) and spec.dtype == np.int64 and not (spec.optional or has_gaps or is_nested)
        )
        if self.is_narrowed:
            return Tensor(shape=spec.shape, dtype=self._narrowest(values))
        feature: Any = Tensor(shape=spec.shape[is_nested:], dtype=spec.dtype)
        feature = Sequence(feature) if is_nested else feature
        return Optional(feature) if spec.optional or has_gaps else feature


def _kind(value: Any) -> Any:
    if isinstance(value, list):
        kinds = set(map(type, value))
        return list, frozenset(map(_kind, value) if kinds & {list, np.ndarray} else kinds), _is_regular(value)
    if isinstance(value, (np.ndarray, Ragged)):
        return type(value), value.dtype, len(value.shape), value.dtype.hasobject and (_has_gaps(value), _dtype(value))
    return type(value)


def _is_regular(value: list[Any]) -> bool:
    try:
        return np.ndim(value) > 0 if value and not np.isscalar(value[0]) else True
    except ValueError:
        return False


def _items(value: Any) -> np.ndarray:
    while isinstance(value, Ragged):
        value = value.values
    return np.asarray(value, object if isinstance(value, list) else None).reshape(-1)


def _has_gaps(value: Any) -> bool:
    """Whether its items, and not only the whole of it, may be None."""
    return (items := _items(value)).dtype.hasobject and any(item is None for item in items)


def _dtype(value: Any) -> frozenset[Any]:
    """The types of its items. An empty list has no say, though NumPy calls it float64."""
    items = _items(value)
    if not items.dtype.hasobject:
        return frozenset([{"U": str, "S": bytes}.get(items.dtype.kind, items.dtype)])
    examples = {type(item): item for item in items if item is not None}.values()
    return frozenset(Spec.of(item).dtype if np.isscalar(item) else object for item in examples)


def _spec(values: list[Any], is_nested: bool) -> Spec:
    """Numbers widen, as they do in an import. Lists that make no array are kept as JSON."""
    if not all(_is_regular(value) for value in values if isinstance(value, list)):
        return Spec((), object)
    dtypes = list(frozenset().union(*map(_dtype, values))) or [np.dtype(np.float64) if values else str]
    ranks = {len(getattr(value, "shape", None) or np.shape(value)) for value in values if not _is_empty_list(value)}
    numeric = all(isinstance(dtype, np.dtype) for dtype in dtypes)
    if len(ranks) > 1 or (len(dtypes) > 1 and not numeric) or any(dtype is object for dtype in dtypes):
        if not all(isinstance(value, (str, int, float, list)) for value in values):
            raise InvalidTypeError(f"no one type holds {' and '.join(map(brief, values[:4]))}.")
        return Spec((), object)
    rank = max(ranks, default=int(bool(values)))
    shape = next((Spec.of(value).shape for value in values if isinstance(value, Ragged)), (None,) * rank)
    shape = (None, *shape[1:]) if is_nested else shape
    return Spec(shape, np.result_type(*dtypes) if numeric else dtypes[0], any(map(_has_gaps, values)))


def _is_empty_list(value: Any) -> bool:
    return isinstance(value, list) and not value
