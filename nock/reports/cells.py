"""An example's values, each with the way that it is best shown."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nock.columns import tree
from nock.columns.ragged import Ragged
from nock.errors import NockError
from nock.features.types.containers import Optional, Wrapper

MOST_CHARACTERS = 1200
MOST_TOKENS = 200


class Cell(NamedTuple):
    """`kind` is image (pixels), audio (samples and a rate), tokens (a list of texts), label, text or value."""

    name: str
    kind: str
    content: Any


def of(example: Any, features: Any, path: tree.Path = ()) -> Iterator[Cell]:
    if isinstance(example, (dict, tuple)):
        for key, child in example.items() if isinstance(example, dict) else enumerate(example):
            known = features is not None and not isinstance(features, Wrapper)
            yield from of(child, features[key] if known else None, (*path, key))
    else:
        feature = features.feature if isinstance(features, Optional) else features
        yield Cell("/".join(map(str, path)) or "value", *_shown(example, feature))


def _shown(value: Any, feature: Any) -> tuple[str, Any]:
    kind = None if value is None else getattr(getattr(feature, "image", feature), "_kind", None)
    if kind == "Image" and isinstance(value, np.ndarray):
        return "image", value if value.dtype == np.uint8 else (value >> 8).astype(np.uint8)
    if kind == "Audio" and feature.sample_rate:
        return "audio", (value, feature.sample_rate)
    if kind == "ClassLabel":
        return "label", "no label" if value < 0 else feature.int2str(value)
    if kind == "Text" and not isinstance(value, str) and (tokens := _tokens(value, feature)) is not None:
        return "tokens", tokens
    if isinstance(value, str):
        return "text", _cut(value)
    if isinstance(value, bytes):
        return "value", f"{len(value):,} bytes"
    if isinstance(value, Ragged) or np.ndim(value) > 1:
        return "value", f"{value.dtype} of shape {value.shape}"
    if isinstance(value, np.ndarray):
        return "value", _cut(np.array2string(value, sys.maxsize, 4, threshold=16, edgeitems=6, separator=", "))
    return "value", _cut(str(value))


def _cut(text: str) -> str:
    return text if len(text) <= MOST_CHARACTERS else f"{text[:MOST_CHARACTERS]}… ({len(text):,} characters)"


def _tokens(ids: np.ndarray, feature: Any) -> list[str] | None:
    """The text that each id adds. A character that spans several ids goes with the last of them."""
    try:
        encoder = feature.encoder
        prefixes = [encoder.decode(ids[:stop]).rstrip("\ufffd") for stop in range(min(len(ids), MOST_TOKENS) + 1)]
    except NockError:
        return None
    pieces = [after[len(before) :] for before, after in itertools.pairwise(prefixes)]
    return [*filter(None, pieces), *[f"… ({len(ids):,} tokens)"] * (len(ids) > MOST_TOKENS)]
