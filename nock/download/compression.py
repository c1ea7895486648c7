"""Files that may be compressed, read within a limit."""

from __future__ import annotations

import importlib
import io
import os
import re
import sys
from collections.abc import Callable
from typing import IO, Any

from nock.errors import InvalidValueError, NockError

MOST_RATIO = 250
FREE_BYTES = 256 << 20
_CODECS = {
    rb"\x1f\x8b\x08": "isal.igzip",
    rb"BZh\d(1AY&SY|\x17rE8P)": "bz2",
    rb"\xfd7zXZ\0": "lzma",
    rb"\(\xb5/\xfd|[P-_]\*M\x18": "zstd",  # pzstd starts with a frame that is to be skipped.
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


def _stream(file: IO[bytes], codec: str) -> Any:
    if codec == "zstd":
        zstd = importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
        return zstd.open(file, options={zstd.DecompressionParameter.window_log_max: 31})
    module = importlib.import_module(codec)
    decompressor = getattr(module, f"{codec.upper()}Decompressor", None)
    return _Streams(file, decompressor) if decompressor else module.open(_Sips(file))


class _Sips(io.RawIOBase):
    """Gives a file's start in small reads, so that its position shows early how fast it expands."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(min(len(buffer), max(1 << 14, self._file.tell())))
        buffer[: len(data)] = data
        return len(data)


class _Streams:
    """xz or bzip2 streams in a row. Python's own readers stop without a word at padding, or at damage between two."""

    def __init__(self, file: IO[bytes], decompressor: Callable[[], Any]) -> None:
        self._file, self._new, self._current = file, decompressor, decompressor()

    def readinto(self, buffer: memoryview) -> int:
        while True:
            data = b""
            if self._current.eof:
                data = self._current.unused_data.lstrip(b"\0")
                while not data and (more := self._file.read(1 << 16)):
                    data = more.lstrip(b"\0")
                if not data:
                    return 0
                self._current = self._new()
            elif self._current.needs_input and not (data := self._file.read(1 << 16)):
                raise EOFError("it ends within a stream")
            if content := self._current.decompress(data, len(buffer)):
                buffer[: len(content)] = content
                return len(content)


class _Unpacking(io.RawIOBase):
    def __init__(self, file: IO[bytes], codec: str, name: object, *, looks_ahead: bool = True) -> None:
        self._file, self._codec, self._name, self._looks_ahead = file, codec, name, looks_ahead
        self._most, self._done = most_unpacked(file.seek(0, os.SEEK_END)), 0
        file.seek(0)
        self._owns = looks_ahead
        self._stream = _stream(file, codec)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = int(self._stream.readinto(memoryview(buffer)[: 1 << 22]))
        except NockError:
            raise
        except Exception as error:  # Each codec has exceptions of its own.
            raise InvalidValueError(f"{self._name} is damaged or cut off: {error}.") from error
        self._done += count
        if self._done > self._most:
            raise too_large(self._name)
        if self._looks_ahead and self._done > (2 << 20) + MOST_RATIO // 5 * self._file.tell():
            self._look_ahead()
        return count

    def _look_ahead(self) -> None:
        """A file that expands this fast is measured first, which takes far less time than parsing up to the limit."""
        self._looks_ahead, place, buffer = False, self._file.tell(), bytearray(1 << 22)
        trial = _Unpacking(self._file, self._codec, self._name, looks_ahead=False)
        while trial.readinto(buffer):
            pass
        self._file.seek(place)

    def readall(self) -> bytes:
        whole, buffer = io.BytesIO(), bytearray(1 << 20)
        while count := self.readinto(buffer):
            whole.write(memoryview(buffer)[:count])
        return whole.getvalue()

    def close(self) -> None:
        if self._owns:
            self._file.close()
        super().close()
