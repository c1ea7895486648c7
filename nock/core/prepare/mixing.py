"""Sorts rows by the hash of their key, which mixes them and brings equal keys together.

Each part writes its rows as sorted runs. Each range of hashes is then read from all the runs and written as shards.
Where that would be too many small reads, a pass in between divides the runs by broad ranges first.
The order depends on the keys alone, so it is the same however the work is spread.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nock import columns
from nock.columns import Blobs, arrow
from nock.columns.ragged import offsets_of, ragged_of
from nock.core.prepare.examples import key_hashes
from nock.errors import InvalidValueError
from nock.pipeline import order
from nock.store import writing
from nock.system.folders import Folder

RUN_BYTES = 128 << 20
_BLOCK_BYTES = 1 << 19  # A range reads whole blocks of a run.
MOST_RANGES = RUN_BYTES // _BLOCK_BYTES  # More would read each block several times.


class Run(NamedTuple):
    """Rows as `{"hash", "key", "row"}`: sorted in a file, or held in memory as they came."""

    bytes: int
    file: str | None = None
    held: list[Any] | None = None


def keyed(stored: Any, keys: list[bytes] | None, count: int, part: int, first: int) -> dict[str, Any]:
    """Rows with their hashes. A row without a key is hashed by its part and its place there."""
    if keys is None:
        hashes = np.arange(first, first + count, dtype=np.uint64) + np.uint64(order.mix(part))
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            hashes = (hashes ^ hashes >> np.uint64(shift)) * np.uint64(factor)
        texts = ragged_of(np.empty(0, np.uint8), np.zeros(count + 1, np.int64), kind=Blobs)
    else:
        hashes, texts = key_hashes(keys), Blobs.join(keys)
    return {"hash": hashes, "key": texts} | ({} if stored is None else {"row": stored})


def _in_order(blocks: list[Any]) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """The sorted hashes, and where each is found."""
    hashes = np.concatenate([block["hash"] for block in blocks])
    ranks = hashes.argsort(kind="stable")
    return hashes[ranks], *columns.locate(offsets_of([len(block["hash"]) for block in blocks]), ranks)


def write_run(folder: Folder, stem: str, blocks: list[Any], size: int) -> Run:
    hashes, which, local = _in_order(blocks)
    whole = columns.gatherer(blocks)(which, local)
    blocks.clear()
    step = max(1, len(hashes) * _BLOCK_BYTES // size)
    batches = [arrow.to_batch(columns.cut(whole, start, start + step)) for start in range(0, len(hashes), step)]
    return Run(size, writing.put(folder, stem, batches, {"firsts": hashes[::step].tobytes().hex()}).file)


def ranges(runs: Sequence[Run], shard_bytes: int) -> list[tuple[int, int]]:
    """The first and last hash of each range. A range is a little under a shard, so that it seldom spills into two."""
    total, most = sum(run.bytes for run in runs), max(shard_bytes, RUN_BYTES)
    count = 1 if total <= most else -(-total * 20 // (most * 19))
    return [((index << 64) // count, ((index + 1) << 64) // count - 1) for index in range(count)]


def _blocks(folder: Folder, run: Run, first: np.uint64, last: np.uint64) -> Iterator[Any]:
    if run.held is not None:
        for block in run.held:
            inside = (block["hash"] >= first) & (block["hash"] <= last)
            yield block if inside.all() else columns.take(block, np.flatnonzero(inside))
        return
    assert run.file
    with folder.open(run.file) as file:
        reader = pa.ipc.open_file(file)
        firsts = np.frombuffer(bytes.fromhex(reader.schema.metadata[b"firsts"].decode()), "<u8")
        for index in range(max(0, int(firsts.searchsorted(first)) - 1), firsts.searchsorted(last, "right")):
            block = arrow.from_batch(reader.get_batch(index))
            start, stop = block["hash"].searchsorted(first), block["hash"].searchsorted(last, "right")
            # A copy lets the rest of the block go.
            yield block if stop - start == len(block["hash"]) else columns.take(block, np.arange(start, stop))


def _within(folder: Folder, runs: Sequence[Run], first: int, last: int) -> list[Any]:
    blocks = (block for run in runs for block in _blocks(folder, run, np.uint64(first), np.uint64(last)))
    return [block for block in blocks if len(block["hash"])]


def narrow(folder: Folder, stem: str, runs: Sequence[Run], first: int, last: int) -> list[Run]:
    """What these runs hold of one range, as one run, or none."""
    blocks = _within(folder, runs, first, last)
    size = sum(int(columns.row_bytes(block).sum()) for block in blocks)
    return [write_run(folder, stem, blocks, size)] if blocks else []


def merge(folder: Folder, split: str, runs: Sequence[Run], first: int, last: int) -> Any:
    """The rows of one range, in order, after a search for duplicate keys. None if there are only keys."""
    if not (blocks := _within(folder, runs, first, last)):
        return None
    hashes, which, local = _in_order(blocks)
    ties = np.flatnonzero(hashes[1:] == hashes[:-1])
    seen = set()
    for place in np.union1d(ties, ties + 1).tolist() if len(ties) else ():
        key = blocks[0 if which is None else which[place]]["key"][local[place]].tobytes()
        if key and key in seen:
            raise InvalidValueError(
                f"In split {split!r}, two examples have the duplicate key {key[1:].decode(errors='replace')!r}. "
                "Each needs a key of its own."
            )
        seen.add(key)
    return columns.gatherer([block["row"] for block in blocks])(which, local) if "row" in blocks[0] else None
