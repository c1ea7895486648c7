"""A prepared dataset as Parquet or JSON Lines. Values are as stored: a photograph is its file, and a label its id."""

import base64
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from nock.columns import arrow
from nock.errors import StorageError, unknown
from nock.reports import croissant
from nock.store import scanning
from nock.store.info import DatasetInfo
from nock.system import messages
from nock.system.atomic import replacing
from nock.system.folders import writing

FORMATS = ("parquet", "jsonl")


def export(info: DatasetInfo, folder: Path, format: str, splits: list[str], overwrite: bool) -> list[Path]:
    """Writes a file for each split, and `croissant.json` to describe them."""
    if strange := set(splits) - info.splits.keys():
        raise unknown("split", min(strange), info.splits)
    files = {split: folder / f"{split}.{format}" for split in splits or info.splits}
    metadata = folder / "croissant.json"
    for path in (*files.values(), metadata):
        if path.exists() and not overwrite:
            raise StorageError(f"{path} exists. To replace it, pass --force.")
    schema = arrow.to_batch(info.features.join_encoded([])).schema
    with writing(folder):
        for split, path in files.items():
            with replacing(path) as aside:
                batches = map(arrow.to_batch, scanning.blocks(info, split))
                (_write_parquet if format == "parquet" else _write_lines)(aside, schema, batches)
        metadata.write_text(json.dumps(croissant.describe(info, schema, files, format), indent=2) + "\n", "utf-8")
    return [*files.values(), metadata]


def _write_parquet(path: Path, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetWriter(path, schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_lines(path: Path, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_spelt, separators=(",", ":")).encode
    lost = 0
    with open(path, "w", encoding="utf-8", newline="\n") as file:
        for batch in batches:
            for start in range(0, len(batch), 256):
                for row in batch.slice(start, 256).to_pylist():
                    try:
                        line = encode(row)
                    except ValueError:
                        line, lost = encode(_finite(row)), lost + 1
                    file.write(line + "\n")
    if lost:
        messages.say(f"JSON has no NaN or infinity, so {lost:,} rows have null in their place. Parquet keeps them.")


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
