"""The bytes of an image or a recording, however the file was given."""

from __future__ import annotations

import os
from typing import Any

from nock.features.feature import FeatureError


def file_bytes(value: Any) -> tuple[bytes, str] | None:
    """The content of a path, an open file or bytes, and its name if it has one. None for anything else."""
    if isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value), ""
    try:
        if hasattr(value, "read"):
            return value.read(), str(getattr(value, "name", ""))
        if isinstance(value, (str, os.PathLike)):
            with open(value, "rb") as file:
                return file.read(), os.fspath(value)
    except OSError as error:
        name = getattr(value, "name", value) if hasattr(value, "read") else value
        raise FeatureError(f"cannot read {name}: {error.strerror or error}.") from None
    return None
