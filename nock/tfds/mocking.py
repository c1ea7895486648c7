"""`nock.testing.mock_data`."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

from nock import features
from nock.core.builder import DatasetBuilder


@contextlib.contextmanager
def mock_data(num_examples: int = 1, *, data_dir: Any = None) -> Iterator[None]:
    """Within it, every builder makes random examples of its features in a temporary folder, and downloads nothing."""
    start = DatasetBuilder.__init__

    def started(builder: DatasetBuilder, **options: Any) -> None:
        options.update(data_dir=root, max_examples=num_examples)
        start(builder, **options)

    def generated(builder: DatasetBuilder, dl_manager: Any) -> Any:
        info, rng = builder.info, np.random.default_rng(0)
        splits = list(info.splits) or ["train", "validation", "test"]
        return {split: [(key, _random(info.features, rng)) for key in range(num_examples)] for split in splits}

    with (
        tempfile.TemporaryDirectory(prefix="nock-mock-", ignore_cleanup_errors=True) as root,
        mock.patch.multiple(DatasetBuilder, __init__=started, _examples_by_split=generated),
    ):
        yield


def _random(feature: Any, rng: np.random.Generator) -> Any:
    if isinstance(feature, features.FeaturesDict):
        return {name: _random(child, rng) for name, child in feature.items()}
    if isinstance(feature, features.Sequence):
        return [_random(feature.feature, rng) for _ in range(feature.length or rng.integers(1, 4))]
    if isinstance(feature, features.Optional):
        return _random(feature.feature, rng)
    if isinstance(feature, features.BBoxFeature):
        return np.sort(rng.random((2, 2)), 0).reshape(4)
    shape = [] if isinstance(feature, features.Text) else [size or rng.integers(16, 33) for size in feature.shape]
    if isinstance(feature, features.Text) or not isinstance(feature.dtype, np.dtype):
        return np.char.add("word ", rng.integers(1000, size=shape).astype(str)).tolist()
    if feature.dtype.kind == "f":
        return rng.random(shape).astype(feature.dtype)
    most = getattr(feature, "num_classes", None) or {"b": 2, "u": 256}.get(feature.dtype.kind, 100)
    return rng.integers(most, size=shape).astype(feature.dtype)
