"""A prepared dataset as Parquet or JSON Lines, in a folder that is ready for the Hugging Face Hub."""

import base64
import html
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from nock.columns import Blobs, Nullable, Strings, arrow
from nock.errors import StorageError, unknown
from nock.features import hub_form
from nock.features.feature import Feature
from nock.features.types.containers import map_stored
from nock.reports import croissant
from nock.store import scanning
from nock.store.info import DatasetInfo
from nock.system import messages
from nock.system.atomic import replacing
from nock.system.folders import writing

FORMATS = ("parquet", "jsonl")
_MARK = "<!-- Written by nock export. Remove this line to keep your changes. -->"


def export(info: DatasetInfo, folder: Path, format: str, splits: list[str], overwrite: bool) -> list[Path]:
    """Writes a file for each split, and `croissant.json` and `README.md` to describe them."""
    if strange := set(splits) - info.splits.keys():
        raise unknown("split", min(strange), info.splits)
    files = {split: folder / f"{split}.{format}" for split in splits or info.splits}
    metadata, card = folder / "croissant.json", folder / "README.md"
    # A card that an export wrote may be replaced unasked, and one that a person wrote is never replaced.
    writes_card = not card.exists() or _MARK in card.read_text("utf-8", "replace")
    for path in (*files.values(), metadata):
        if path.exists() and not overwrite:
            raise StorageError(f"{path} exists. To replace it, pass --force.")

    def as_batch(stored: Any) -> pa.RecordBatch:
        batch = arrow.to_batch(map_stored(info.features, stored, _as_files) if format == "parquet" else stored)
        return batch.cast(pa.schema(arrow.changed_throughout(each, hub_form.with_file_type) for each in batch.schema))

    schema = hub_form.with_features(as_batch(info.features.join_encoded([])).schema, info.features)
    with writing(folder):
        for split, path in files.items():
            with replacing(path) as aside:
                batches = map(as_batch, scanning.blocks(info, split))
                (_write_parquet if format == "parquet" else _write_lines)(aside, schema, batches)
        metadata.write_text(json.dumps(croissant.describe(info, schema, files, format), indent=2) + "\n", "utf-8")
        if writes_card:
            card.write_text(_card(info, _all_splits(info, folder, format)), "utf-8")
    return [*files.values(), metadata, *[card] * writes_card]


def _as_files(feature: Feature, stored: Any) -> Any:
    """The Hub's form for a picture or a recording is its file, and a path that it need not have."""
    is_as_it_is = type(stored) is Blobs and not getattr(feature, "as_stored", False)
    if not feature.on_the_hub() or (files := stored if is_as_it_is else feature.as_files(stored)) is None:
        return stored
    content = stored if is_as_it_is else Blobs.join(list(files))  # type: ignore[arg-type]
    return {"bytes": content, "path": Nullable(Strings.join([b""] * len(content)), np.zeros(len(content), bool))}


def _all_splits(info: DatasetInfo, folder: Path, format: str) -> dict[str, str]:
    """An earlier export may have written other splits there."""
    return {split: f"{split}.{format}" for split in info.splits if (folder / f"{split}.{format}").exists()}


def _card(info: DatasetInfo, files: dict[str, str]) -> str:
    import yaml

    # The Hub allows only letters, digits and '_' in a split's name, and cannot load a split with no rows.
    listed = [
        {"split": re.sub(r"\W", "_", split), "path": file}
        for split, file in files.items()
        if info.splits[split].num_examples
    ]
    if odd := [split for split in files if re.search(r"\W", split)]:
        messages.say(f"The Hub spells a split with '_' for any other sign, so the README renames {', '.join(odd)}.")
    header: dict[str, Any] = {"pretty_name": info.name, "configs": [{"config_name": "default", "data_files": listed}]}
    sizes = "".join(f"\n| {split} | {info.splits[split].num_examples:,} |" for split in files)
    credits = {"Homepage": info.homepage, "Licence": info.license, "Citation": info.citation}
    parts = [f"# {info.name}", info.description, f"| Split | Rows |\n|---|--:|{sizes}"]
    parts += [f"{name}: {text}" for name, text in credits.items() if text]
    body = "\n\n".join(html.escape(part, quote=False) for part in parts if part)
    return f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n\n{body}\n\n{_MARK}\n"


def _write_parquet(path: Path, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetWriter(path, schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_lines(path: Path, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_spelt, separators=(",", ":")).encode
    lost = 0
    with open(path, "w", encoding="utf-8", newline="\n") as file:
        spelt = pa.schema(arrow.changed_throughout(each, _without_nanoseconds) for each in schema)
        for batch in (batch.cast(spelt) for batch in batches):
            for start in range(0, len(batch), 256):
                for row in batch.slice(start, 256).to_pylist():
                    try:
                        line = encode(row)
                    except ValueError:
                        line, lost = encode(_finite(row)), lost + 1
                    file.write(line + "\n")
    if lost:
        messages.say(f"JSON has no NaN or infinity, so {lost:,} rows have null in their place. Parquet keeps them.")


def _without_nanoseconds(field: pa.Field) -> pa.Field:
    """Python's own times cannot hold them, so they become text."""
    return field.with_type(pa.large_string()) if getattr(field.type, "unit", "") == "ns" else field


def _spelt(value: Any) -> str:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _finite(child) for name, child in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
