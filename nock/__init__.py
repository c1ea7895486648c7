"""nock: datasets as checked Arrow shards, read at the speed of memory."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from nock.system.lazy import exports as _exports

__version__ = "0.1.0"

if TYPE_CHECKING:
    from nock import (
        audio,
        autodiff,
        core,
        decode,
        deprecated,
        download,
        features,
        image,
        image_classification,
        queues,
        structured,
        testing,
        text,
        transforms,
    )
    from nock.columns.ragged import Ragged
    from nock.errors import NockError
    from nock.loading import as_numpy, builder, list_builders, load
    from nock.pipeline.dataset import Dataset
    from nock.store.splits import ReadInstruction, Split, even_splits

__all__ = [
    "Dataset",
    "NockError",
    "Ragged",
    "ReadInstruction",
    "Split",
    "as_numpy",
    "audio",
    "autodiff",
    "builder",
    "core",
    "decode",
    "deprecated",
    "download",
    "even_splits",
    "features",
    "image",
    "image_classification",
    "list_builders",
    "load",
    "queues",
    "structured",
    "testing",
    "text",
    "transforms",
]

__getattr__, __dir__ = _exports(
    __name__,
    {
        "nock.store.splits": "ReadInstruction Split even_splits",
        "nock.errors": "NockError",
        "nock.loading": "as_numpy builder list_builders load",
        "nock.pipeline.dataset": "Dataset",
        "nock.columns.ragged": "Ragged",
    },
)


def _cache_store(node: Any, path: Any) -> Any:
    """Where `Dataset.cache` writes. It is joined up here, so that `pipeline` knows nothing of files."""
    return importlib.import_module("nock.core.cache").store(node, path)


def _display() -> Any:
    """What renders datasets in a notebook."""
    return importlib.import_module("nock.reports.html")
