"""`nock.save`."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

from nock.columns import tree
from nock.core.prepare.build import as_executor
from nock.core.prepare.examples import check_split
from nock.core.prepare.fingerprint import Fingerprint
from nock.core.saving import describing, dividing, kinds
from nock.core.saving.layout import Layout
from nock.core.saving.writing import UNSEEN, SaveJob, write_all
from nock.errors import InvalidTypeError, InvalidValueError, StorageError, brief
from nock.features import serial
from nock.pipeline.dataset import Dataset, describe, node_of
from nock.pipeline.mapping import Map
from nock.pipeline.node import ENDLESS, Node
from nock.pipeline.sources import Source
from nock.store import files, manifest, writing
from nock.store.info import DatasetInfo, info_facts
from nock.store.manifest import Manifest
from nock.store.splits import Shard
from nock.system import locks, messages, settings
from nock.system.buckets import open_folder
from nock.system.folders import Folder
from nock.system.release import __version__


def save(
    data: Dataset | Mapping[str, Dataset],
    path: str | os.PathLike[str],
    *,
    compression: str | None = None,
    append: bool = False,
    description: str | None = None,
    executor: Executor | None = None,
    max_shard_bytes: int | str | None = None,
) -> None:
    """Writes a dataset as the split `train`, or a dict of splits, to a folder or a bucket. `nock.load(path)` opens it.

    Nothing is there to load until all of it is, and a save that was stopped goes on when it is run again. Other data
    at `path` is an error, unless `append` adds the rows to it. `compression` may be "zstd". Parts run on `executor`.
    """
    given = data if isinstance(data, Mapping) else {"train": data}
    if not given or not all(isinstance(each, Dataset) for each in given.values()):
        raise InvalidTypeError(f"save takes a Dataset, or a dict of them by split, not {brief(data)}.")
    if not os.fspath(path):
        raise InvalidValueError("save needs the path of a folder.")
    nodes = {check_split(split): _rows_of(node_of(each)) for split, each in given.items()}
    size = writing.SHARD_BYTES if max_shard_bytes is None else settings.parse_size(max_shard_bytes, "max_shard_bytes")
    folder, executor, code = open_folder(settings.data_dir(path)), as_executor(executor), Fingerprint()
    for split, node in nodes.items():
        own = describing.code_of(node)
        code.add(split, (str(own), writing.check_compression(compression), size, executor is None))
        own.warn_of_environment("This dataset", 3)
        code.opaque |= own.opaque
        code.modules |= own.modules
    staging = describing.staging_of(code, list(nodes.values()))

    with locks.hold(folder.location, folder.location) if folder.is_local else contextlib.nullcontext():
        before = manifest.read(folder)
        if not append and staging and before and before.get("saved") == staging:
            if description not in (None, before["description"]):
                manifest.commit(folder, lambda stored: {**(stored or before), "description": description})
            return messages.say(f"{folder} holds the rows of the same data and code already. {UNSEEN}")
        _check_room(folder, before, append)
        job = SaveJob(folder, staging, False, size, compression, before and serial.from_json(before["features"]))
        parts = {
            f"{split}-{number:05}": part
            for split, node in nodes.items()
            for number, part in enumerate(dividing.in_parts(node, size) if executor else [node])
        }
        written, (_, kind, _) = write_all(
            job, {stem: dividing.deferring(part) for stem, part in parts.items()}, executor, code.modules
        )
        shards = {
            split: [each for stem in parts if stem.rpartition("-")[0] == split for each in written[stem]]
            for split in nodes
        }
        facts = _facts(folder, nodes, job.features or _features(kind, nodes), description)
        _publish(folder, facts | {"saved": staging}, shards, nodes, append)
        kept = {shard.file for shard in manifest.shards_of(manifest.read(folder) or {"splits": {}})}
        # In a bucket, any other file may be one that another writer is about to publish.
        folder.delete(
            [name for name in files.leftovers(folder, kept) if folder.is_local or name.startswith(f"{staging}/")]
        )
    return None


def _rows_of(node: Node) -> Node:
    """Pairs get the names of their supervised keys back."""
    if node.length == ENDLESS:
        node.finite_length("save")
    if node.batched:
        raise InvalidValueError("save stores rows, and these are batches. Save before batch, or unbatch first.")
    if isinstance(node.spec, tuple) and isinstance(keys := node.supervised_keys, tuple):
        return Map(node, lambda *items: {name: tree.at(items, path) for path, name in tree.leaves(keys)})
    return node


def _check_room(folder: Folder, stored: Manifest | None, append: bool) -> None:
    if stored is not None and not (append and "saved" in stored):
        raise StorageError(
            f"{folder} holds other data.",
            advice="Save to another path, or remove it with `nock remove`."
            + " To add rows, pass append=True." * ("saved" in stored),
        )
    others = [name for name in folder.sizes() if not re.fullmatch(rf"{files.OWN}|\..*|{files.COMMITS}/.*", name)]
    if stored is None and others and not (append and manifest.read(folder)):
        raise StorageError(f"{folder} holds other files, such as {others[0]}. Save to a new or empty folder.")


def _features(kind: kinds.Kind | None, nodes: dict[str, Node]) -> Any:
    features = Layout(kind, False).features if kind else describing.features_of(next(iter(nodes.values())))
    if not isinstance(features, Mapping):
        raise InvalidValueError("There is nothing to save: there are no rows, and their columns are not known.")
    return features


def _credits(node: Node) -> list[dict[str, str]]:
    return [each.table.credits for each in node.walk() if isinstance(each, Source) and each.table.credits]


def _facts(folder: Folder, nodes: dict[str, Node], features: Any, description: str | None) -> dict[str, Any]:
    """The credits of the sources carry over."""
    credits = [each for node in nodes.values() for each in _credits(node)]
    texts: dict[str, Any] = {
        key: "\n".join(dict.fromkeys(each[key] for each in credits if each[key]))
        for key in ("homepage", "citation", "license")
    }
    keys = next(iter(nodes.values())).supervised_keys
    has_keys = all(name in features for _, name in tree.leaves(keys))
    info = DatasetInfo(
        features=features,
        description=description,
        supervised_keys=keys if has_keys else None,
        disable_shuffling=True,
        **texts,
    )
    info.name = re.sub(r"\W+", "_", re.split(r"[/\\]", str(folder))[-1]).strip("_") or "saved"
    return info_facts(info, vocabularies=True) | {"inputs": {}}


def _publish(
    folder: Folder, facts: dict[str, Any], shards: dict[str, list[Shard]], nodes: dict[str, Node], append: bool
) -> None:
    manifest.check_written(folder, shards)
    origins = [
        {
            "split": split,
            "rows": sum(shard.rows for shard in shards[split]),
            "pipeline": messages.redact(describe(node)),
            "sources": list(dict.fromkeys(each["name"] for each in _credits(node))),
            "data": [each.table.identity for each in node.walk() if isinstance(each, Source)],
            "nock": __version__,
        }
        for split, node in nodes.items()
    ]
    token = os.urandom(8).hex()  # So that two writers of the same rows can tell their commits apart.

    def change(stored: Manifest | None) -> dict[str, Any]:
        if stored is not None:
            _check_room(folder, stored, append)
            if not kinds.same_meaning(*[serial.from_json(each["features"]) for each in (stored, facts)]):
                raise InvalidValueError(f"Another writer has saved rows with other features to {folder}.")
        new = {**facts, **(stored or {}), "saved": None if stored else facts["saved"]}
        splits = dict(new["splits"])
        for split, added in shards.items():
            listed = [*splits.get(split, {}).get("shards", ()), *[shard.facts() for shard in added]]
            splits[split] = {"num_examples": sum(each["rows"] for each in listed), "shards": listed}
        return new | {
            "splits": splits,
            "description": facts["description"] or new["description"],
            "dataset_size": sum(each["bytes"] for split in splits.values() for each in split["shards"]),
            "metadata": {**new["metadata"], "origins": [*new["metadata"].get("origins", ()), *origins]},
            **({} if folder.is_local else {"writer": token}),
        }

    manifest.commit(folder, change)
