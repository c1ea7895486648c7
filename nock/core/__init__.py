"""Builders, and what they are described and prepared with."""

from typing import TYPE_CHECKING

from nock.system.lazy import exports as _exports

if TYPE_CHECKING:
    from nock.core.builder import BuilderConfig, DatasetBuilder, GeneratorBasedBuilder
    from nock.core.generation import Columns, Part, SplitGenerator
    from nock.store.info import DatasetInfo, MetadataDict
    from nock.store.splits import ReadInstruction, SplitInfo
    from nock.store.version import Version

__all__ = [
    "BuilderConfig",
    "Columns",
    "DatasetBuilder",
    "DatasetInfo",
    "GeneratorBasedBuilder",
    "MetadataDict",
    "Part",
    "ReadInstruction",
    "SplitGenerator",
    "SplitInfo",
    "Version",
]

__getattr__, __dir__ = _exports(
    __name__,
    {
        "nock.core.builder": "BuilderConfig DatasetBuilder GeneratorBasedBuilder",
        "nock.core.generation": "Columns Part SplitGenerator",
        "nock.store.info": "DatasetInfo MetadataDict",
        "nock.store.splits": "ReadInstruction SplitInfo",
        "nock.store.version": "Version",
    },
)
