"""The top of an ordinary JPEG, decoded without the rows beneath it."""

from __future__ import annotations

import struct
from typing import NamedTuple

import numpy as np
import simplejpeg

_BASELINE, _SCAN, _EXIF = (0xC0, 0xC1), 0xDA, 0xE1
_MARGIN = 16  # A row's colours are smoothed with those of the next.


class Frame(NamedTuple):
    height: int
    width: int
    place: int  # Of the height, in the file.


def plain_frame(data: bytes) -> Frame | None:
    """None unless it is a JPEG of one scan, in grey or colour, whose EXIF block cannot turn it."""
    place, frame = 2, None
    while data[:2] == b"\xff\xd8" and place + 10 < len(data) and data[place] == 0xFF:
        marker, size = struct.unpack_from(">BH", data, place + 1)
        if marker == _SCAN:
            return frame if frame and data[place + 4] == data[frame.place + 4] else None
        if marker in _BASELINE and data[place + 4] == 8 and data[place + 9] in (1, 3):
            frame = Frame(*struct.unpack_from(">HH", data, place + 5), place + 5)  # type: ignore[call-arg]
        elif marker == _EXIF and _may_turn(data[place : place + size]):
            break
        place += 2 + size
    return None


def _may_turn(block: bytes) -> bool:
    """Whether it has an orientation entry, in either byte order, with another value than 1."""
    big, little = b"\1\x12\0\3\0\0\0\1", b"\x12\1\3\0\1\0\0\0"
    return block.count(big) + block.count(little) > block.count(big + b"\0\1") + block.count(little + b"\1\0")


def top_rows(data: bytes, frame: Frame, rows: int, shrink: int) -> np.ndarray | None:
    """At least the first `rows`, as RGB at 1/`shrink` of their size. None if the decoder finds fault with them.

    The header is made to say that the picture ends there, so the decoder stops, and only warns of what is left over.
    """
    rows = min(frame.height, -(-(rows + _MARGIN) // 16) * 16)
    height, width = -(-rows // shrink), -(-frame.width // shrink)
    out = np.empty((height, width, 3), np.uint8)
    size = {"min_height": height, "min_width": width, "min_factor": shrink} if shrink > 1 else {}
    if rows < frame.height:
        data = b"".join([data[: frame.place], rows.to_bytes(2, "big"), memoryview(data)[frame.place + 2 :]])
    try:
        simplejpeg.decode_jpeg(data, "RGB", buffer=out, **size)
    except ValueError as error:
        is_leftover = rows < frame.height and str(error).endswith("extraneous bytes before marker 0xd9")
        return out if is_leftover else None
    return out
