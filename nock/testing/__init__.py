"""One check for any builder, against a tiny fake of its source files."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from nock.columns import tree
from nock.core.builder import DatasetBuilder, StoredBuilder, location_of, recipe_of
from nock.core.prepare import build
from nock.download.manager import DownloadConfig
from nock.reports import audit
from nock.store import manifest
from nock.system.unsupported import refuse
from nock.tfds.mocking import mock_data

__all__ = ["check_builder", "mock_data"]

__getattr__ = partial(refuse, __name__)


def check_builder(
    builder: type[DatasetBuilder],
    fake_dir: str | os.PathLike[str],
    *,
    splits: Mapping[str, int],
    config: Any = None,
    allow_overlap: bool = False,
) -> dict[str, list[Any]]:
    """Prepares a builder in a temporary folder, and gives the examples of each split for checks of your own.

    Each download is the file of the same name in `fake_dir`, which is also `manual_dir`. Nothing is fetched. It is an
    `AssertionError` unless the splits have the sizes in `splits` and share no input, two builds give the same bytes,
    and the result opens and decodes without the builder's code.
    """
    fakes = Path(fake_dir).absolute()
    options = build.BuildOptions(config=DownloadConfig(manual_dir=fakes), fakes=fakes)
    with tempfile.TemporaryDirectory(prefix="nock-check-", ignore_cleanup_errors=True) as root:
        first, second = (builder(data_dir=os.path.join(root, name), config=config) for name in ("first", "second"))
        shards = [
            manifest.shards_of(build.ensure(location_of(each), recipe_of(each), options)) for each in (first, second)
        ]
        sizes = {name: split.num_examples for name, split in first.info.splits.items()}
        _expect(sizes == dict(splits), f"The splits have the sizes {sizes}, not {dict(splits)}.")
        _expect(shards[0] == shards[1], "Two builds differ. Keys and examples must depend on the source alone.")

        stored = StoredBuilder(location_of(first))
        _expect(stored.info.features == first.info.features, "The stored features differ from the declared ones.")
        shared = [finding.message for finding in audit.audit(stored.info) if finding.kind == "shared"]
        _expect(allow_overlap or not shared, f"{' '.join(shared)} If that is meant, pass allow_overlap=True.")
        return {
            name: [tree.map_leaves(_detached, example) for example in dataset]
            for name, dataset in stored.as_dataset().items()
        }


def _detached(value: Any) -> Any:
    """A copy, so that the mapped file can be deleted."""
    return value.copy() if hasattr(value, "copy") else value


def _expect(holds: bool, message: str) -> None:
    if not holds:
        raise AssertionError(message)
