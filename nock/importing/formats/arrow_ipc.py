"""Arrow files and streams."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from nock.columns import arrow_types
from nock.features.feature import Feature
from nock.importing import huggingface
from nock.importing.formats import register
from nock.importing.reader import BinaryReader, empty_table


class Arrow(BinaryReader):
    @contextlib.contextmanager
    def _batches(self) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
        with self.opened() as file:
            is_file = file.read(6) == b"ARROW1"
            file.seek(0)
            # Mapped, a file that is one large batch takes no memory.
            source = pa.memory_map(file.name) if isinstance(file, io.BufferedReader) else file
            reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(source)
            yield reader.schema, map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader

    def stated_features(self) -> dict[str, Feature]:
        with self._batches() as (schema, _):
            return huggingface.features_of(schema)

    def blocks(self, span: Any, known: pa.Schema, only: str | None = None) -> Iterator[pa.Table]:
        with self._batches() as (schema, batches):
            yield empty_table(schema)
            yield from self.expanded(map(self._checked, batches))

    def _checked(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        batch.validate(full=True)
        if len(batch) > 1 << 20:  # Runs and nulls take no room in a file, however many rows they have.
            self.check_expansion(8 * len(batch) * batch.num_columns)
        self.check_expansion(sum(size for _, size in arrow_types.in_blocks(batch, 1 << 60)))
        return batch


register("arrow", "arrow arrows feather ipc", rows=Arrow)
