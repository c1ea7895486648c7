"""nock: datasets as checked Arrow shards, read at the speed of memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nock.system import moved as _moved
from nock.system.lazy import exports as _exports
from nock.system.providers import PROVIDERS as _PROVIDERS
from nock.system.release import __version__ as __version__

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


_PROVIDERS["cache"] = "nock.core.cache:store"
_PROVIDERS["dataset card"] = "nock.reports.html:dataset_card"
_PROVIDERS["info card"] = "nock.reports.html:info_card"
_moved.install()
