"""One of a user's files, here or in a bucket."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from nock.download import compression, hub
from nock.download.resource import changed, pin_key
from nock.errors import InvalidValueError
from nock.importing.remote import Blocks, RemoteFile, mark_of_local
from nock.system import messages, settings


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
    mark: str = ""  # Its ETag, time or commit when it was listed.
    companion: Any = None  # The entry of a file that says how to read it, as Megatron's .idx does.
    partners: tuple[tuple[str, Any], ...] = ()  # The other files of its example, or None, each with its column.
    blocks: Blocks | None = None  # What has been fetched of it for the work in hand.

    def __str__(self) -> str:
        return messages.redact(self.path)

    @property
    def is_local(self) -> bool:
        return not settings.is_url(self.path)

    @property
    def source_path(self) -> str:
        """Its path from the top of what the user gave, as text."""
        return self.name.encode("utf-8", "backslashreplace").decode()

    @property
    def version(self) -> str:
        return f"{pin_key(self.path)} {self.size} {self.mark}"

    def open(self) -> IO[bytes]:
        path: str | None = self.path
        if hub.is_hub(self.path):
            place = hub.parse(self.path)
            is_paper = self.name.endswith((".md", ".yaml", "state.json", "dataset_dict.json"))
            path = hub.download(place) if is_paper else hub.cached(place)
        try:
            if path is None or settings.is_url(path):
                return RemoteFile(self.blocks or Blocks(self.path, self.size, self.mark))  # type: ignore[return-value]
            return open(path, "rb")
        except OSError as error:
            raise InvalidValueError(f"Cannot read {self}: {error.strerror or error}.") from None

    def preload(self, *ranges: tuple[int, int]) -> None:
        """Fetches these bytes in as few requests as can be."""
        if self.blocks and not (hub.is_hub(self.path) and hub.cached(hub.parse(self.path))):
            self.blocks.load(ranges)

    def for_work(self) -> Entry:
        return self if self.is_local else self._replace(blocks=Blocks(self.path, self.size, self.mark))

    def bytes_at(self, start: int, count: int) -> Any:
        """Mapped, if the file is local."""
        if self.is_local:
            return _map(self.path, self.size, self.mark)[start : start + count]
        with self.open() as file:
            file.seek(start)
            return file.read(count)

    def check(self) -> None:
        """A remote file is checked with each read."""
        for entry in filter(None, (self, self.companion)) if self.is_local else ():
            with contextlib.suppress(FileNotFoundError):
                if mark_of_local(entry.path) == (entry.size, entry.mark):
                    continue
            raise changed(entry.path)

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


@functools.lru_cache(64)
def _map(path: str, size: int, mark: str) -> Any:
    import pyarrow as pa

    with pa.memory_map(os.fsencode(path)) as file:
        return file.read_buffer()


Item = tuple[str, Entry, dict[str, Any]]  # A key, a file, and the other columns.
