"""Arrow files and streams."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from nock.importing.chunks import CHUNK_BYTES
from nock.importing.formats import register
from nock.importing.reader import BinaryReader


class Arrow(BinaryReader):
    def blocks(self, span: Any, known: pa.Schema, only: str | None = None) -> Iterator[pa.Table]:
        with self.opened() as file:
            is_file = file.read(6) == b"ARROW1"
            file.seek(0)
            # Mapped, a file that is one large batch takes no memory.
            source = pa.memory_map(file.name) if isinstance(file, io.BufferedReader) else file
            reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(source)
            yield reader.schema.empty_table()
            for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
                batch.validate(full=True)
                step = max(1, len(batch) * CHUNK_BYTES // max(1, batch.get_total_buffer_size()))
                yield from (pa.table(batch.slice(start, step)) for start in range(0, len(batch), step))


register("arrow", "arrow arrows feather ipc", rows=Arrow)
