"""TFDS's names for types, as builders write them in annotations."""

import os
from collections.abc import Iterator
from typing import Any

from nock.features.feature import Feature

__all__ = ["Example", "FeatureConnectorArg", "FeatureSpecs", "Json", "Key", "PathLike", "SplitGenerator"]

PathLike = str | os.PathLike[str]
Json = dict[str, Any] | list[Any] | str | float | bool | None
Key = str | int | bytes
Example = dict[str, Any]
SplitGenerator = Iterator[tuple[Key, Example]]
FeatureConnectorArg = Feature | dict[str, Any] | type
FeatureSpecs = dict[str, Any]
