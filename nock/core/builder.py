"""Builders: what a dataset is, where it is kept, and how to make and read it."""

from __future__ import annotations

import dataclasses
import functools
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from nock.core import registry
from nock.errors import (
    DamagedDataError,
    InvalidTypeError,
    InvalidValueError,
    NotPreparedError,
    UnsupportedError,
    unknown,
    whole_number,
)
from nock.store import manifest, reading
from nock.store.info import DatasetInfo
from nock.store.version import Version
from nock.system import settings
from nock.system.folders import Folder, open_folder

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from nock.download.manager import DownloadConfig, DownloadManager


@dataclasses.dataclass(eq=False)
class BuilderConfig:
    """One variant of a dataset. Subclass it to add settings."""

    name: str
    version: Version | str | None = None
    release_notes: dict[str, str] | None = None
    supported_versions: Sequence[Any] = ()
    description: str | None = None
    tags: Sequence[str] = ()


class DatasetBuilder:
    """Makes and reads one dataset. `nock.builder` gives one; to write one, subclass `GeneratorBasedBuilder`.

    With `max_examples` it is a trial, kept apart from the whole dataset.
    """

    VERSION: ClassVar[Version | str | None] = None
    BUILDER_CONFIGS: ClassVar[Sequence[Any]] = ()
    DEFAULT_BUILDER_CONFIG_NAME: ClassVar[str | None] = None
    MANUAL_DOWNLOAD_INSTRUCTIONS: ClassVar[str | None] = None

    name: str = ""
    builder_configs: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        *,
        data_dir: str | os.PathLike[str] | None = None,
        config: str | BuilderConfig | None = None,
        version: str | Version | None = None,
        max_examples: int | None = None,
    ) -> None:
        self._root = settings.data_dir(data_dir)
        self.builder_config: Any = self._choose_config(config)
        declared = getattr(self.builder_config, "version", None) or self.VERSION
        if declared is None:
            raise InvalidValueError(f"{type(self).__name__} needs a version: VERSION = nock.core.Version('1.0.0').")
        self.version = Version(declared)
        if version is not None and not self.version.match(version):
            raise InvalidValueError(f"The builder of {self.name} makes version {self.version}, not {version}.")
        self._max_examples = None if max_examples is None else whole_number("max_examples", max_examples, 1)
        registry.check_name("dataset", self.name)

    def _choose_config(self, config: str | BuilderConfig | None) -> BuilderConfig | None:
        if config is None:
            config = self.DEFAULT_BUILDER_CONFIG_NAME or next(iter(self.builder_configs), None)
        if isinstance(config, str):
            if config not in self.builder_configs:
                advice = "" if self.builder_configs else f"{self.name} has no configs."
                raise unknown("config", config, self.builder_configs, advice=advice)
            config = self.builder_configs[config]
        if config is not None:
            registry.check_name("config", getattr(config, "name", config))
        return config

    @property
    def _config_name(self) -> str | None:
        return self.builder_config.name if self.builder_config else None

    @property
    def data_dir(self) -> str:
        """The folder of this dataset's manifest and shards."""
        trial = "" if self._max_examples is None else f"-trial{self._max_examples}"
        names = [self.name, *([self.builder_config.name] if self.builder_config else []), f"{self.version}{trial}"]
        return "/".join([self._root, *names]) if settings.is_url(self._root) else os.path.join(self._root, *names)

    @property
    def _folder(self) -> Folder:
        return open_folder(self.data_dir)

    @functools.cached_property
    def info(self) -> DatasetInfo:
        """What the builder declares or, once the dataset is prepared, what was stored."""
        try:
            return self._described(self._current())
        except DamagedDataError:
            return self._described(None)

    def _described(self, stored: Mapping[str, Any] | None) -> DatasetInfo:
        info = self._info() if stored is None else manifest.info_of(stored, self._folder, self._info)
        if not isinstance(info, DatasetInfo):
            raise InvalidTypeError(f"{type(self).__name__}._info must return a DatasetInfo, not {info!r}.")
        info.name, info.version, info.data_dir = self.name, self.version, self.data_dir
        info.config_name, info.max_examples = self._config_name, self._max_examples
        return info

    def _adopt(self, stored: Mapping[str, Any] | None) -> DatasetInfo:
        """Brings `info` up to date in place, since a caller may hold it."""
        fresh = self._described(stored)
        vars(vars(self).setdefault("info", fresh)).update(vars(fresh))
        return self.info

    def _info(self) -> DatasetInfo:
        raise InvalidTypeError(f"{type(self).__name__} must define _info.")

    def _staleness(self, stored: Mapping[str, Any]) -> str | None:
        """What has changed since `stored` was prepared, if anything."""
        if not stored["inputs"] and self._is_published():
            return None
        from nock.core.prepare import staleness

        return staleness.change(self, stored["inputs"])

    def _build(self, build: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Runs one build, under the dataset's lock."""
        return build()

    def _is_published(self) -> bool:
        """A catalog dataset is known by its version alone, so it survives an upgrade of nock."""
        config = self.builder_config
        return registry.is_own(type(self)) and (config is None or config is self.builder_configs.get(config.name))

    def _current(self) -> dict[str, Any] | None:
        stored = manifest.read(self._folder)
        return None if stored is None or self._staleness(stored) else stored

    def is_prepared(self) -> bool:
        """Whether the dataset is stored, and was made from the code and files as they are now."""
        return self._current() is not None

    def download_and_prepare(
        self,
        *,
        executor: Executor | None = None,
        force: bool = False,
        trust: str | Iterable[str] = (),
        max_shard_bytes: int | str | None = None,
        download_dir: str | os.PathLike[str] | None = None,
        download_config: DownloadConfig | None = None,
        file_format: None = None,
    ) -> None:
        """Makes the dataset unless it is prepared. `force` makes it again from nothing.

        Parts run on `executor`. `trust` lists SHA-256s to accept in place of pinned ones.
        """
        from nock.core.prepare import build

        if file_format is not None:
            raise UnsupportedError("nock stores Arrow files only. For other formats, see `nock export`.")
        if download_config and download_config.max_examples_per_split is not None:
            self._max_examples = whole_number("max_examples_per_split", download_config.max_examples_per_split, 1)
        build.ensure(
            self, build.BuildOptions.of(executor, force, trust, max_shard_bytes, download_dir, download_config)
        )

    def as_dataset(
        self,
        split: Any = None,
        *,
        batch_size: int | None = None,
        as_supervised: bool = False,
        decoders: Any = None,
        shuffle_files: bool = False,
        read_config: None = None,
    ) -> Any:
        """A `Dataset` for a split, a list or dict of them for a list or dict, and all by name for None.

        `batch_size=-1` gives the whole split as one batch. `shuffle_files` has no effect: use `Dataset.shuffle`.
        """
        if read_config is not None:
            raise UnsupportedError("nock has no read_config. Use dataset.shuffle(seed=...) and dataset.shard(...).")
        stored = manifest.read(self._folder)
        if stored is not None and (change := self._staleness(stored)):
            warnings.warn(f"The prepared {self.name} is stale: {change}. Prepare it again.", stacklevel=2)
        return self._read(stored, split, batch_size, as_supervised, decoders)

    def _read(self, stored: Any, split: Any, batch_size: int | None, as_supervised: bool, decoders: Any) -> Any:
        while stored is not None:
            try:
                return reading.datasets(self._folder, self._adopt(stored), split, batch_size, as_supervised, decoders)
            except DamagedDataError:
                # A rebuild may have replaced the shards since the manifest was read.
                before, stored = stored, manifest.read(self._folder)
                if stored == before:
                    raise
        raise NotPreparedError(
            f"{self.name} is not prepared in {self._folder}. Call download_and_prepare(), or load with download=True."
        )

    def _split_generators(self, dl_manager: DownloadManager) -> Any:
        raise NotPreparedError(
            f"{self.name} cannot be prepared without its builder. Import the module that defines it."
        )

    def __repr__(self) -> str:
        config = f"/{self.builder_config.name}" if self.builder_config else ""
        return f"<{type(self).__name__} {self.name}{config}:{self.version} in {self._folder}>"


class GeneratorBasedBuilder(DatasetBuilder):
    """Defining a subclass registers it, under its name in snake case. Pass `register=False` for a base class.

    A subclass gives `VERSION`, `_info`, `_split_generators` and usually `_generate_examples`.
    """

    def __init_subclass__(cls, register: bool = True, skip_registration: bool = False, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.name = vars(cls).get("name") or registry.name_of(cls)
        cls.builder_configs = {config.name: config for config in cls.BUILDER_CONFIGS}
        if len(cls.builder_configs) < len(cls.BUILDER_CONFIGS):
            raise InvalidValueError(f"Two configs of {cls.__name__} have the same name.")
        if (
            register
            and not skip_registration
            and not cls.name.startswith("_")
            and cls._info is not DatasetBuilder._info
        ):
            registry.register(cls)

    def _split_generators(self, dl_manager: DownloadManager) -> Any:
        """A dict from each split's name to its examples: an iterable, or a list of `Part`.

        A source that yields `(split, key, example)` goes under a tuple of names, or is returned by itself.
        """
        raise InvalidTypeError(f"{type(self).__name__} must define _split_generators.")

    def dataset_info_from_configs(self, **given: Any) -> DatasetInfo:
        """A `DatasetInfo` whose description and citation come from README.md and CITATIONS.bib beside the builder."""
        for field, name in (("description", "README.md"), ("citation", "CITATIONS.bib")):
            path = self._beside(name)
            if field not in given and path and os.path.isfile(path):
                with open(path, encoding="utf-8-sig") as file:
                    given[field] = file.read()
        return DatasetInfo(builder=self, **given)

    def _beside(self, name: str) -> str | None:
        import sys

        source = getattr(sys.modules.get(type(self).__module__), "__file__", None)
        return os.path.join(os.path.dirname(os.path.abspath(source)), name) if source else None


class StoredBuilder(DatasetBuilder):
    """Reads a prepared dataset whose builder's code is not at hand."""

    def __init__(self, root: str, name: str, config: str | None, version: str, max_examples: int | None = None) -> None:
        self.name, self._root, self.version, self._max_examples = name, root, Version(version), max_examples
        self.builder_config = BuilderConfig(config) if config else None

    def _info(self) -> DatasetInfo:
        raise NotPreparedError(
            f"{self.name} cannot be prepared without its builder. Import the module that defines it."
        )

    def _staleness(self, stored: Mapping[str, Any]) -> str | None:
        return None
