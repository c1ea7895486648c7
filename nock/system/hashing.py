"""SHA-256, as hexadecimal text."""

import os
from collections.abc import Iterable
from typing import Any


def sha256(pieces: Iterable[Any]) -> str:
    import hashlib  # It loads OpenSSL, which reading has no need of.

    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def file_sha256(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        return sha256(iter(lambda: file.read(1 << 20), b""))
