"""Parquet, Arrow and NumPy files."""

from __future__ import annotations

import contextlib
import io
import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa

from nock.columns import arrow
from nock.download import compression
from nock.errors import InvalidValueError, NockError
from nock.importing.chunks import CHUNK_BYTES, PART_BYTES
from nock.importing.reader import Reader

_SPLIT = r"(?i)^(train|test|val|valid|validation)_|_(train|test|val|valid|validation)$"


class _Binary(Reader):
    @contextlib.contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        try:
            with self.entry.unpacked() as file:
                yield file if file.seekable() else io.BytesIO(file.read())
        except (pa.ArrowException, OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            if isinstance(error, NockError):
                raise
            raise InvalidValueError(f"Cannot read {self.entry} as {self.entry.format}: {error}") from None


class Parquet(_Binary):
    def spans(self) -> Sequence[Any]:
        import pyarrow.parquet

        with self._open() as file:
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

        with self._open() as file:
            source = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            columns = [only] if only in source.schema_arrow.names else None
            yield source.schema_arrow.empty_table()
            for group in range(source.num_row_groups) if span is None else span:
                facts = source.metadata.row_group(group)
                rows = max(1, min(65_536, facts.num_rows * CHUNK_BYTES // max(1, facts.total_byte_size)))
                yield from map(pa.table, source.iter_batches(rows, [group], columns))


class Arrow(_Binary):
    def blocks(self, span: Any, known: pa.Schema, only: str | None = None) -> Iterator[pa.Table]:
        with self._open() as file:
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


class NumPy(_Binary):
    """Each array is a column. In `x_train, y_train, x_test, y_test`, as Keras names them, the names give splits."""

    only_split: str | None = None

    @contextlib.contextmanager
    def _arrays(self) -> Iterator[dict[str, IO[bytes]]]:
        with self._open() as file, contextlib.ExitStack() as stack:
            if self.entry.format == "npy":
                yield {"value": file}
                return
            archive = stack.enter_context(zipfile.ZipFile(file))
            if sum(each.file_size for each in archive.infolist()) > compression.most_unpacked(self.entry.size):
                raise compression.too_large(self.entry)
            yield {name.removesuffix(".npy"): stack.enter_context(archive.open(name)) for name in archive.namelist()}

    def splits(self) -> list[str]:
        with self._arrays() as arrays:
            found = [_split_of(name) for name in arrays]
        return [] if None in found or len(set(found)) < 2 else list(map(str, dict.fromkeys(found)))

    def blocks(self, span: Any, known: pa.Schema, only: str | None = None) -> Iterator[pa.Table]:
        with self._arrays() as arrays:
            if self.only_split:
                arrays = {
                    re.sub(_SPLIT, "", name): file
                    for name, file in arrays.items()
                    if _split_of(name) == self.only_split
                }
            headers = {name: self._header(name, file) for name, file in arrays.items()}
            lengths: dict[str, Any] = {name: shape[0] if shape else None for name, (shape, _, _) in headers.items()}
            if len(set(lengths.values())) != 1 or None in lengths.values():
                raise InvalidValueError(f"The arrays of {self.entry} must have one number of rows, and have {lengths}.")
            total, width = (
                next(iter(lengths.values())),
                sum(math.prod(shape[1:]) * dtype.itemsize for shape, _, dtype in headers.values()),
            )
            step = max(
                1, total if any(by_column for _, by_column, _ in headers.values()) else CHUNK_BYTES // max(1, width)
            )
            for start in range(0, total, step):
                yield pa.table(
                    {name: _rows(arrays[name], min(step, total - start), *header) for name, header in headers.items()}
                )

    def _header(self, name: str, file: IO[bytes]) -> Any:
        form = np.lib.format
        header = (form.read_array_header_1_0 if form.read_magic(file) == (1, 0) else form.read_array_header_2_0)(file)
        if header[2].kind in "OVc":
            raise InvalidValueError(
                f"The array {name!r} in {self.entry} holds {header[2]}. "
                "nock reads numbers and text, and never unpickles objects."
            )
        return header


def _split_of(name: str) -> str | None:
    match = re.search(_SPLIT, name)
    return (match[1] or match[2]).lower() if match else None


def _rows(file: IO[bytes], count: int, shape: tuple[int, ...], by_column: bool, dtype: np.dtype) -> pa.Array:
    data = file.read(count * math.prod(shape[1:]) * dtype.itemsize)
    rows = np.frombuffer(data, dtype).reshape((count, *shape[1:]), order="F" if by_column else "C")
    return (
        pa.array(rows.tolist())
        if dtype.kind in "US"
        else arrow.to_array(np.ascontiguousarray(rows, dtype.newbyteorder("=")))
    )
