"""One build of a dataset, from taking its lock to publishing its manifest."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import warnings
from collections.abc import Iterable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from nock.core.builder import DatasetBuilder
from nock.core.prepare.fingerprint import Fingerprint
from nock.core.prepare.sharding import Sharder, sources_of
from nock.core.prepare.staleness import Watch
from nock.core.prepare.tasks import Job
from nock.download import manager
from nock.download.fetching import Fetcher
from nock.download.manager import DownloadConfig, DownloadManager, GenerateMode
from nock.errors import DamagedDataError, InvalidTypeError, InvalidValueError, StorageError, brief
from nock.features import serial
from nock.features.types.containers import leaves
from nock.store import manifest, upkeep
from nock.store.info import DatasetInfo
from nock.store.splits import Shard, SplitDict, SplitInfo
from nock.store.writing import SHARD_BYTES
from nock.system import messages, settings
from nock.system.folders import STAGING


@dataclasses.dataclass(frozen=True)
class BuildOptions:
    executor: Executor | None = None
    force: bool = False
    trusted: frozenset[str] = dataclasses.field(default_factory=settings.trusted)
    shard_bytes: int = SHARD_BYTES
    download_dir: str | os.PathLike[str] | None = None
    config: DownloadConfig = dataclasses.field(default_factory=DownloadConfig)
    fakes: Path | None = None

    @staticmethod
    def afresh() -> BuildOptions:
        return BuildOptions(config=DownloadConfig(download_mode=GenerateMode.FORCE_REDOWNLOAD))

    @staticmethod
    def of(
        executor: Any, force: bool, trust: str | Iterable[str], shard_bytes: Any, download_dir: Any, config: Any
    ) -> BuildOptions:
        if hasattr(executor, "get_executor"):  # A Dask client.
            executor = executor.get_executor(pure=False)
        if executor is not None and not hasattr(executor, "submit"):
            raise InvalidTypeError(f"executor must be a concurrent.futures.Executor, not {brief(executor)}.")
        config = config or DownloadConfig()
        force = (
            force
            or config.register_checksums
            or GenerateMode(config.download_mode) != GenerateMode.REUSE_DATASET_IF_EXISTS
        )
        size = SHARD_BYTES if shard_bytes is None else settings.parse_size(shard_bytes, "max_shard_bytes")
        return BuildOptions(executor, force, settings.trusted(trust), size, download_dir, config)


def ensure(builder: DatasetBuilder, options: BuildOptions) -> dict[str, Any]:
    """The manifest of the dataset, which is built first if need be."""
    stored = None if options.force else builder._current()
    if stored is None:
        with upkeep.locked(builder):
            stored = _build_once(builder, options)
    elif builder._folder.leftovers(_files(stored)):
        # A build was stopped after it had published, or while it was replacing this one.
        with contextlib.suppress(StorageError), upkeep.locked(builder, wait=False) as held:
            if held and (latest := manifest.read(builder._folder)):
                builder._folder.sweep(_files(latest))
    builder._adopt(stored)
    return stored


def _files(stored: dict[str, Any]) -> set[str]:
    return {shard.file for shard in upkeep.shards_of(stored)}


def _build_once(builder: DatasetBuilder, options: BuildOptions) -> dict[str, Any]:
    try:
        before = manifest.read(builder._folder)
    except DamagedDataError:
        before = None
    if before is not None and not options.force:
        if not (change := builder._staleness(before)):
            return before
        messages.say(f"Preparing {builder.name} again, since {change}.")
    try:
        return builder._build(lambda: _build(builder, options))
    except BaseException as error:
        vars(builder).pop("info", None)
        # In a bucket, a writer that finished first may have cleared away the runs that this one was reading.
        if (
            isinstance(error, OSError)
            and not builder._folder.is_local
            and (now := builder._current()) not in (None, before)
        ):
            return now
        raise


def download_manager(builder: Any, info: DatasetInfo | None, options: BuildOptions) -> DownloadManager:
    folder = Path(options.download_dir or os.path.join(settings.local_dir(builder._root), "downloads")).absolute()
    manual = Path(options.config.manual_dir or folder / "manual").expanduser().absolute()
    again = GenerateMode(options.config.download_mode) == GenerateMode.FORCE_REDOWNLOAD
    pins = {} if options.config.register_checksums else manager.read_checksums(_checksums_path(builder))
    pins |= {source.url: source for source in (info.sources if info else ()) if source.sha256}
    fetcher = Fetcher(builder.name, folder, manual, options.trusted, again, options.fakes)
    return DownloadManager(fetcher, pins, builder.MANUAL_DOWNLOAD_INSTRUCTIONS)


def fetch(builder: DatasetBuilder, downloads: DownloadManager) -> Any:
    """Gets the builder's files, and its published vocabularies so that no worker has to. Gives its generators."""
    generators = builder._split_generators(downloads)
    for _, feature in leaves(builder.info.features):
        if getattr(feature, "_fetch", None):
            feature.encoder  # type: ignore[attr-defined]  # noqa: B018
    return generators


def _checksums_path(builder: Any) -> str | None:
    return builder._beside("checksums.tsv") if hasattr(builder, "_beside") else None


def _build(builder: DatasetBuilder, options: BuildOptions) -> dict[str, Any]:
    folder, watch = builder._folder, Watch(builder)
    watch.know(getattr(builder, "_inputs", ()))
    info = builder._adopt(None)
    downloads = download_manager(builder, info, options)
    sources = sources_of(builder, fetch(builder, downloads))
    watch.know(downloads._local)

    fetched = sorted(str(resource.sha256) for resource in downloads._fetched.values())
    plan = Fingerprint().add(
        "", (watch.key, fetched, serial.to_json(info.features), info.disable_shuffling, options.shard_bytes)
    )
    job = Job(folder, f"{STAGING}/{plan}", info.features, not info.disable_shuffling, options.shard_bytes)
    staged = [name for name in folder.sizes() if name.startswith(f"{STAGING}/")]
    folder.delete([name for name in staged if (options.force if name.startswith(job.staging) else folder.is_local)])
    expected = None if info.max_examples else info.splits.total_num_examples or None
    shards = Sharder(job, options.executor, watch, builder.name, info.max_examples, expected).shards(sources)

    watch.know(downloads._local)
    info.sources = list(downloads._fetched.values()) or info.sources
    info.splits = _checked_splits(info, shards)
    if options.config.register_checksums:
        manager.write_checksums(_checksums_path(builder) or "checksums.tsv", info.sources)
    try:
        json.dumps(info.metadata)
    except (TypeError, ValueError) as error:
        raise InvalidValueError(f"info.metadata may hold only JSON values: {error}.") from None
    data = manifest.encode({**info._facts(vocabularies=True), "inputs": watch.inputs(downloads._fetched)})
    sizes = folder.sizes()
    for shard in (shard for listed in shards.values() for shard in listed):
        if sizes.get(shard.file) != shard.bytes:
            raise StorageError(f"{folder.path(shard.file)} is not there. Every worker must see the same data folder.")
    folder.publish(data)
    stored: dict[str, Any] = json.loads(data)
    del stored["checksum"]
    folder.delete([name for name in sizes if name.startswith(job.staging)])
    folder.sweep(_files(stored))
    return stored


def _checked_splits(info: DatasetInfo, shards: dict[str, list[Shard]]) -> SplitDict:
    """Declared sizes hold for the pinned files only."""
    names = [*[name for name in info.splits if name in shards], *shards]
    splits = SplitDict(
        {name: SplitInfo(name, sum(shard.rows for shard in shards[name]), shards[name]) for name in names}
    )
    if not splits:
        raise InvalidValueError(f"_split_generators of {info.name} gave no splits.")
    if not info.max_examples and not any(source.trusted_in_place_of for source in info.sources):
        for name, declared in info.splits.items():
            found = splits[name].num_examples if name in splits else 0
            if found != declared.num_examples:
                raise InvalidValueError(
                    f"Split {name!r} has {found} examples, but {declared.num_examples} were declared."
                )
    for name, split in splits.items():
        if not split.num_examples:
            warnings.warn(f"Split {name!r} of {info.name} has no examples.", stacklevel=6)
    return splits
