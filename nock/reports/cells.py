"""An example's values, each with the way that it is best shown."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from nock.columns import tree
from nock.columns.ragged import Ragged
from nock.columns.spec import is_json
from nock.features.registry import FeatureType
from nock.features.types.containers import Optional, Wrapper

MOST_CHARACTERS = 1200


class Cell(NamedTuple):
    """`kind` is image (pixels), audio (samples and a rate), tokens (a list of texts), label, text or value."""

    name: str
    kind: str
    content: Any


def of(example: Any, features: Any, path: tree.Path = ()) -> Iterator[Cell]:
    if isinstance(example, (dict, tuple)) and not is_json(getattr(features, "value_spec", None)):
        for key, child in example.items() if isinstance(example, dict) else enumerate(example):
            known = features is not None and not isinstance(features, Wrapper)
            yield from of(child, features[key] if known else None, (*path, key))
    else:
        feature = features.feature if isinstance(features, Optional) else features
        yield Cell("/".join(map(str, path)) or "value", *_shown(example, feature))


def _shown(value: Any, feature: FeatureType | None) -> tuple[str, Any]:
    if isinstance(feature, Mapping):
        feature = None
    if isinstance(value, str):
        return "text", _cut(value)
    if value is not None and feature is not None and (shown := feature.shown_as(value)):
        return shown
    if isinstance(value, bytes):
        return "value", f"{len(value):,} bytes"
    if isinstance(value, Ragged) or np.ndim(value) > 1:
        return "value", f"{value.dtype} of shape {value.shape}"
    if isinstance(value, np.ndarray):
        return "value", _cut(np.array2string(value, sys.maxsize, 4, threshold=16, edgeitems=6, separator=", "))
    return "value", _cut(str(value))


def _cut(text: str) -> str:
    return text if len(text) <= MOST_CHARACTERS else f"{text[:MOST_CHARACTERS]}… ({len(text):,} characters)"
