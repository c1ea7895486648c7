"""The manifest: the one file whose presence says that a dataset is whole."""

from __future__ import annotations

import contextlib
import functools
import json
import re
import zlib
from collections.abc import Callable, Mapping
from typing import Any

from nock.errors import DamagedDataError, NockError, UnsupportedError, brief
from nock.features.feature import Feature
from nock.features.types.containers import leaves
from nock.store.files import MANIFEST, SHARD
from nock.store.info import DatasetInfo, info_from_facts
from nock.store.splits import Shard
from nock.system.folders import Folder

FORMAT_VERSION = 1
Manifest = dict[str, Any]  # Its fields are set out in docs/format.md.


def encode(facts: Mapping[str, Any]) -> bytes:
    content = json.loads(json.dumps({"format": "nock", "format_version": FORMAT_VERSION, **facts}))
    return json.dumps({**content, "checksum": _checksum(content)}, indent=1).encode()


def read(folder: Folder) -> Manifest | None:
    """The checked manifest, or None if there is none."""
    data = folder.read(MANIFEST)
    if data is None:
        return None
    try:
        content: dict[str, Any] = json.loads(data)
        if content["format_version"] > FORMAT_VERSION:
            raise UnsupportedError(
                f"{folder.path(MANIFEST)} has format version {content['format_version']}, which is newer than the "
                f"{FORMAT_VERSION} that this nock reads. Upgrade nock."
            )
        is_shard = re.compile(SHARD).fullmatch
        for split in content["splits"].values():
            for shard in split["shards"]:
                if not is_shard(shard["file"]) or not re.fullmatch("[0-9a-f]{64}", shard["sha256"]):
                    raise ValueError(f"it names {brief(shard['file'])}, which is outside its folder or is no shard")
        if content.pop("checksum") != _checksum(content):
            raise ValueError("its checksum does not match")
    except UnsupportedError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise damaged(folder, MANIFEST, error if isinstance(error, ValueError) else "it is incomplete") from None
    return content


def shards_of(stored: Manifest) -> list[Shard]:
    return [Shard(**shard) for split in stored["splits"].values() for shard in split["shards"]]


def _checksum(content: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(content, separators=(",", ":")).encode())


def damaged(folder: Folder, name: str, cause: object) -> DamagedDataError:
    return DamagedDataError(
        f"{folder.path(name)} is damaged: {str(cause).rstrip('.')}.",
        advice="Rebuild the dataset with `nock prepare NAME --force` or download_and_prepare(force=True).",
    )


def info_of(content: Mapping[str, Any], folder: Folder, declared: Callable[[], DatasetInfo]) -> DatasetInfo:
    """The stored info. An encoder of a user's own class is not stored, so it comes from the `declared` info."""
    try:
        info = info_from_facts(content)
    except (ValueError, LookupError, TypeError) as error:
        raise damaged(folder, MANIFEST, error) from None

    def declared_at(path: tuple[str, ...]) -> Feature | None:
        return dict(leaves(declared().features)).get(path)

    with contextlib.suppress(NockError):
        for path, feature in leaves(info.features):
            feature.after_load(functools.partial(declared_at, path))
    return info
