"""One of a user's files, here or in a bucket."""

from __future__ import annotations

import contextlib
import io
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from nock.download import compression
from nock.errors import InvalidValueError
from nock.system import messages, settings
from nock.system.buckets import reaching

_SUFFIXES = {
    "image": "jpg jpeg jpe jfif png gif bmp webp tif tiff ppm pgm pbm avif heic",
    "audio": "wav flac ogg oga opus mp3 aif aiff",
    "text": "txt text",
    "csv": "csv psv",
    "tsv": "tsv tab",
    "json": "json",
    "jsonl": "jsonl ndjson",
    "parquet": "parquet pq",
    "arrow": "arrow arrows feather ipc",
    "npz": "npz",
    "npy": "npy",
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def natural(text: str) -> list[Any]:
    """A sort key under which `part2` comes before `part10`."""
    return [
        (len(part.lstrip("0")), part.lstrip("0"), part) if place % 2 else part
        for place, part in enumerate(re.split("([0-9]+)", text))
    ]


class Entry(NamedTuple):
    path: str
    name: str  # From the top of what the user gave.
    size: int
    format: str | None
    split: str | None = None
    folder: str = ""  # The first folder within its split.

    @staticmethod
    def of(path: str, name: str, size: int, format: str | None) -> Entry:
        own = _FORMATS.get(re.sub(r"\.(gz|bz2|xz|zst)$", "", name.lower()).rpartition(".")[2])
        return Entry(path, name, size, own if own in ("image", "audio") else format or own)

    @property
    def family(self) -> str | None:
        return self.format if self.format in (None, "image", "audio", "text") else "table"

    def __str__(self) -> str:
        return messages.redact(self.path)

    def open(self) -> IO[bytes]:
        try:
            if not settings.is_url(self.path):
                return open(self.path, "rb")
            with reaching(self.path, "read") as (fs, path):
                return fs.open(path, "rb")  # type: ignore[no-any-return]
        except OSError as error:
            raise InvalidValueError(f"Cannot read {self}: {error.strerror or error}.") from None

    def unpacked(self) -> IO[bytes]:
        return compression.unpacked(self.open(), self)

    def is_packed(self) -> bool:
        with self.open() as file:
            return compression.codec_of(file) is not None

    @contextlib.contextmanager
    def text(self, encoding: str) -> Iterator[IO[str]]:
        try:
            with io.TextIOWrapper(self.unpacked(), encoding, newline="") as file:
                yield file
        except UnicodeError as error:
            raise self.undecodable(encoding, error) from None

    def undecodable(self, encoding: str, cause: object) -> InvalidValueError:
        return InvalidValueError(
            f"{self} is not {encoding.removesuffix('-sig')} text ({getattr(cause, 'reason', cause)}).",
            advice='Give its encoding: Windows saves {}, and its "Unicode" is {}.',
            options=[("encoding", "cp1252"), ("encoding", "utf-16")],
        )
