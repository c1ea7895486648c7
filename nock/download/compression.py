"""Files that may be compressed, read within a limit."""

from __future__ import annotations

import importlib
import io
import os
import re
from typing import IO, Any

from nock.errors import InvalidValueError

MOST_RATIO = 250
FREE_BYTES = 256 << 20
_CODECS = {
    rb"\x1f\x8b\x08": "isal.igzip",
    rb"BZh\d(1AY&SY|\x17rE8P)": "bz2",
    rb"\xfd7zXZ\0": "lzma",
    rb"\(\xb5/\xfd": "zstd",
}


def most_unpacked(size: int) -> int:
    return FREE_BYTES + MOST_RATIO * size


def too_large(name: object) -> InvalidValueError:
    return InvalidValueError(
        f"{name} expands past the limit of {MOST_RATIO} times its size plus {FREE_BYTES >> 20} MiB. "
        "If you trust it, unpack it yourself."
    )


def codec_of(file: IO[bytes]) -> str | None:
    head = file.read(10)
    file.seek(0)
    return next((codec for magic, codec in _CODECS.items() if re.match(magic, head)), None)


def unpacked(file: IO[bytes], name: object) -> IO[bytes]:
    """The content of a seekable file, whether it is plain, gzip, bzip2, xz or zstd. Closing it closes the file."""
    codec = codec_of(file)
    return file if codec is None else io.BufferedReader(_Unpacking(file, codec, name), 1 << 20)


def open_unpacked(path: str | os.PathLike[str]) -> IO[bytes]:
    return unpacked(open(path, "rb"), path)


class _Unpacking(io.RawIOBase):
    def __init__(self, file: IO[bytes], codec: str, name: object) -> None:
        self._file, self._name = file, name
        self._left = most_unpacked(file.seek(0, os.SEEK_END))
        file.seek(0)
        if codec == "zstd":
            self._stream = importlib.import_module("pyarrow").CompressedInputStream(file, "zstd")
        else:
            self._stream = importlib.import_module(codec).open(file)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = int(self._stream.readinto(memoryview(buffer)[: 1 << 22]))
        except Exception as error:  # Each codec has exceptions of its own.
            raise InvalidValueError(f"{self._name} is damaged or cut off: {error}.") from error
        self._left -= count
        if self._left < 0:
            raise too_large(self._name)
        return count

    def readall(self) -> bytes:
        whole, buffer = io.BytesIO(), bytearray(1 << 20)
        while count := self.readinto(buffer):
            whole.write(memoryview(buffer)[:count])
        return whole.getvalue()

    def close(self) -> None:
        self._file.close()
        super().close()
