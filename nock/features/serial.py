"""Features as JSON, so that stored data opens without its builder's code."""

from __future__ import annotations

import functools
from typing import Any

from nock import features
from nock.features.feature import Feature


def to_json(value: Any, *, vocabularies: bool = False) -> Any:
    if isinstance(value, dict):
        return {name: to_json(child, vocabularies=vocabularies) for name, child in value.items()}
    if not isinstance(value, Feature):
        return list(value) if isinstance(value, tuple) else value
    given = {"type": value._kind, **value._arguments(), "doc": None if value.doc is None else str(value.doc)}
    if vocabularies and value._kind == "Text":
        given["vocabulary"] = value._vocabulary()  # type: ignore[attr-defined]
    return to_json({name: item for name, item in given.items() if item is not None}, vocabularies=vocabularies)


def from_json(data: dict[str, Any]) -> Any:
    arguments = dict(data)
    kind = arguments.pop("type")
    if "encoder" in arguments:
        described, files = arguments["encoder"], arguments.get("vocabulary")
        fetch = functools.partial(_encoder, described["class"], files) if files else None
        text = features.Text._deferred(described["class"], described["vocab_size"], fetch)
        text.doc = arguments.get("doc")
        return text
    if "feature" in arguments:
        arguments["feature"] = from_json(arguments["feature"])
    if "feature_dict" in arguments:
        arguments["feature_dict"] = {name: from_json(child) for name, child in arguments["feature_dict"].items()}
    if kind not in features.__all__:
        raise ValueError(f"the feature type {kind!r} is unknown")
    return getattr(features, kind)(**arguments)


def _encoder(kind: str, files: dict[str, str]) -> Any:
    from nock import encoders

    return getattr(encoders, kind)._from_files(files)
