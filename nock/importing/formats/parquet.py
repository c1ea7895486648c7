"""Parquet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from nock.importing.chunks import CHUNK_BYTES, PART_BYTES
from nock.importing.formats import register
from nock.importing.reader import BinaryReader


class Parquet(BinaryReader):
    def spans(self) -> Sequence[Any]:
        import pyarrow.parquet

        with self.opened() as file:
            facts = pyarrow.parquet.read_metadata(file)
        spans: list[list[int]] = [[]]
        size = 0
        for group in range(facts.num_row_groups):
            if size >= PART_BYTES:
                spans, size = [*spans, []], 0
            spans[-1].append(group)
            size += facts.row_group(group).total_byte_size
        return spans if len(spans) > 1 else [None]

    def blocks(self, span: Any, known: pa.Schema, only: str | None = None) -> Iterator[pa.Table]:
        import pyarrow.parquet

        with self.opened() as file:
            source = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            columns = [only] if only in source.schema_arrow.names else None
            yield source.schema_arrow.empty_table()
            for group in range(source.num_row_groups) if span is None else span:
                facts = source.metadata.row_group(group)
                rows = max(1, min(65_536, facts.num_rows * CHUNK_BYTES // max(1, facts.total_byte_size)))
                yield from map(pa.table, source.iter_batches(rows, [group], columns))


register("parquet", "parquet pq", rows=Parquet)
