"""Builders, and what they are described and prepared with."""

from typing import TYPE_CHECKING

from nock.system.lazy import exports as _exports

if TYPE_CHECKING:
    from nock.core.builder import (
        BuilderConfig as BuilderConfig,
        DatasetBuilder as DatasetBuilder,
        GeneratorBasedBuilder as GeneratorBasedBuilder,
    )
    from nock.core.generation import Columns as Columns, Part as Part, SplitGenerator as SplitGenerator
    from nock.store.info import DatasetInfo as DatasetInfo, MetadataDict as MetadataDict
    from nock.store.splits import ReadInstruction as ReadInstruction, Split as Split, SplitInfo as SplitInfo
    from nock.store.version import Version as Version


_HOMES = {
    "nock.core.builder": "BuilderConfig DatasetBuilder GeneratorBasedBuilder",
    "nock.core.generation": "Columns Part SplitGenerator",
    "nock.store.info": "DatasetInfo MetadataDict",
    "nock.store.splits": "ReadInstruction Split SplitInfo",
    "nock.tfds": "utils",
    "nock.tfds.building": "Path gcs_path lazy_imports",
    "nock.store.version": "Version",
}
__all__, __getattr__, __dir__ = _exports(__name__, _HOMES)
