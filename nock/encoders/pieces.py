"""Vocabulary entries as the kernel takes them.

An entry spells a following space as a final `_`, and a real underscore as `ESCAPE`. A piece is plain UTF-8, with
`SPACE_MARK` for that space. Matching pieces rather than entries is why no text can be mistaken for an escape.
"""

from __future__ import annotations

import functools
import re
from typing import Any

import numpy as np

from nock import kernel
from nock.columns.ragged import Ragged, ragged_of
from nock.kernel.subwords import ESCAPE, SPACE_MARK

MAX_ENTRY = 1000  # Characters. Matching may look this far ahead from each one.
subwords = kernel.load("subwords")


def meaning(entry: str) -> bytes:
    return entry.removesuffix("_").replace(ESCAPE, "_").encode() + SPACE_MARK * entry.endswith("_")


def to_piece(entry: str) -> bytes:
    """Empty for an entry that TFDS never gives: one with a bare underscore inside it, or `ESCAPE` alone."""
    return b"" if "_" in entry[:-1] or entry == ESCAPE else meaning(entry)


def to_entry(piece: bytes) -> str:
    return piece.replace(b"_", ESCAPE.encode()).replace(SPACE_MARK, b"_").decode()


def build(pieces: list[bytes], reserved: list[str]) -> Any:
    tokens = [token.encode() for token in {ESCAPE, *reserved}]
    return subwords.build(pieces, tokens, bytes({_rarest(token) for token in tokens}), _word_bits())


def _rarest(token: bytes) -> int:
    """A byte of the token that ordinary text seldom has."""
    return max(token, key=lambda byte: (byte == ord("_"), byte in b"\\|[]{}^~", not chr(byte).isalnum(), byte))


@functools.cache
def _word_bits() -> bytes:
    """A bit for each code point that this Python's `\\w` matches. None lies past the first four planes."""
    is_word = np.zeros(0x110000, bool)
    for run in re.finditer(r"\w+", np.arange(0x40000, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")):
        is_word[run.start() : run.end()] = True
    return np.packbits(is_word, bitorder="little").tobytes()


def encode_many(vocabulary: Any, source: Any, offsets: np.ndarray | None, mode: int) -> Ragged:
    ids, bounds = subwords.encode_many(vocabulary, source, offsets, mode)
    return ragged_of(np.frombuffer(ids, np.int32), np.frombuffer(bounds, np.int64))
