"""Parquet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from nock.columns import arrow_types
from nock.features.feature import Feature
from nock.importing import huggingface
from nock.importing.chunks import CHUNK_BYTES, PART_BYTES
from nock.importing.formats import register
from nock.importing.reader import FREE_EXPANSION, BinaryReader, empty_table
from nock.importing.report import Report

_NANOSECOND_RANGE = 2**63 // 10**6  # In milliseconds.


class Parquet(BinaryReader):
    def start(self, report: Report) -> None:
        with self.opened() as file:
            facts = (source := _open(file)).metadata
            self._stated = huggingface.features_of(source.schema_arrow)
            leaves = [facts.schema.column(place) for place in range(facts.num_columns)]
            if times := [place for place, leaf in enumerate(leaves) if leaf.physical_type == "INT96"]:
                self.findings.has_far_times |= _has_far_times(_open(file, facts, "ms"), times)
            self._check_size(file, facts)

    def _check_size(self, file: IO[bytes], facts: Any) -> None:
        """Refuses at once what would reach the limit only after filling a disk."""
        chunks = [chunk for group in range(facts.num_row_groups) for chunk in _chunks(facts, group)]
        self.check_expansion(sum(chunk.total_uncompressed_size + 8 * chunk.num_values for chunk in chunks))
        total = 0
        for group in range(facts.num_row_groups):
            if repeats := _repeating(facts, group, FREE_EXPANSION // facts.num_row_groups):
                for batch in _open(file, facts, read_dictionary=repeats).reader.iter_batches(1 << 16, [group], repeats):
                    self.check_expansion(
                        total := total + sum(int(arrow_types.row_bytes(each).sum()) for each in batch.columns)
                    )

    def stated_features(self) -> dict[str, Feature]:
        return self._stated

    def spans(self) -> Sequence[Any]:
        with self.opened() as file:
            facts = _open(file).metadata
        spans: list[list[int]] = [[]]
        size = 0
        for group in range(facts.num_row_groups):
            if size >= PART_BYTES:
                spans, size = [*spans, []], 0
            spans[-1].append(group)
            size += facts.row_group(group).total_byte_size
        return spans if len(spans) > 1 else [None]

    def blocks(self, span: Any, known: pa.Schema, only: str | None = None) -> Iterator[pa.Table]:
        with self.opened() as file:
            source = _open(file, None, unit := "us" if self.findings.has_far_times else "ns")
            facts, columns = source.metadata, [only] if only and only in source.schema_arrow.names else None
            yield empty_table(source.schema_arrow)
            for group in range(facts.num_row_groups) if span is None else span:
                # A value that repeats is kept once until its rows have been cut into blocks.
                repeats = _repeating(facts, group, 16 * CHUNK_BYTES)
                own = _open(file, facts, unit, read_dictionary=repeats) if repeats else source
                yield from self.expanded(_batches(own, group, columns))


def _open(file: IO[bytes], facts: Any = None, unit: str = "ns", **options: Any) -> Any:
    import pyarrow.parquet

    return pyarrow.parquet.ParquetFile(
        file, metadata=facts, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit=unit, **options
    )


def _chunks(facts: Any, group: int) -> list[Any]:
    return list(map(facts.row_group(group).column, range(facts.num_columns)))


def _repeating(facts: Any, group: int, least: int) -> list[int]:
    """The columns of text or bytes that are little more than a dictionary, and might expand past `least`."""
    return [
        place
        for place, chunk in enumerate(_chunks(facts, group))
        if chunk.physical_type == "BYTE_ARRAY"
        and chunk.has_dictionary_page
        and facts.schema.column(place).logical_type.type in ("STRING", "NONE")
        and chunk.num_values * chunk.total_uncompressed_size > least
        and chunk.total_uncompressed_size < 4 * CHUNK_BYTES + 4 * chunk.num_values
    ]


def _batches(source: Any, group: int, columns: list[str] | None) -> Iterator[pa.RecordBatch]:
    """They start small and grow while they are light, since a row's size in the file says little of that in memory."""
    facts = source.metadata.row_group(group)
    most = max(1, min(65_536, facts.num_rows * CHUNK_BYTES // max(1, facts.total_byte_size)))
    for batch in source.iter_batches(min(256, most), [group], columns):
        yield batch
        fitting = len(batch) * 4 * CHUNK_BYTES // max(1, batch.nbytes)
        source.reader.set_batch_size(max(min(16, most), min(most, 8 * len(batch), fitting)))


def _has_far_times(source: Any, leaves: list[int]) -> bool:
    batches = source.reader.iter_batches(1 << 16, range(source.num_row_groups), leaves) if source.num_row_groups else ()
    waiting = (column for batch in batches for column in batch.columns)
    return any(map(_is_far, map(arrow_types.plain, waiting)))


def _is_far(array: pa.Array) -> bool:
    if pa.types.is_nested(array.type):
        return any(map(_is_far, array.flatten() if pa.types.is_struct(array.type) else [array.flatten()]))
    return (
        pa.types.is_timestamp(array.type) and (pc.max(pc.abs(array.cast(pa.int64()))).as_py() or 0) >= _NANOSECOND_RANGE
    )


register("parquet", "parquet pq", rows=Parquet)
