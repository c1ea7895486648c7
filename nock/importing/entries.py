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
    family: str | None  # Its format if each file may be an example, and otherwise "table".
    split: str | None = None
    folder: str = ""  # The first folder within its split.
    is_sidecar: bool = False  # It holds one record, about the picture or recording that shares its name.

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

    def read(self) -> bytes:
        with self.unpacked() as file:
            return file.read()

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
