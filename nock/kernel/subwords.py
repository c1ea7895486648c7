"""Cutting text into tokens, and tokens into subwords: the specification of `subwords.c`.

Tokens and pieces are UTF-8, with `SPACE_MARK` at the end for one following space.
"""

from __future__ import annotations

import itertools
import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

SPACE_MARK = b"\xff"
ESCAPE = "\\&undsc"

# What `encode_many` is given: whole texts, single tokens, or pieces to be split into smaller ones.
TEXTS, TOKENS, PARTS = range(3)

_RUNS = re.compile(r"\w+|\W+")
_CACHED = 100_000


class Vocabulary:
    def __init__(self, pieces: list[bytes], reserved: list[bytes]) -> None:
        self.ids = {piece: number for number, piece in enumerate(pieces, 1)}
        self.prefixes = {piece[:size] for piece in pieces for size in range(1, len(piece) + 1)}
        self.first_byte_id = len(pieces) + 1
        longest_first = [re.escape(token.decode()) for token in sorted(reserved, key=len, reverse=True)]
        self.reserved = re.compile(f"({'|'.join(longest_first) or '(?!)'})")
        self.recent: dict[bytes, list[int]] = {}

    def tokens(self, text: str) -> Iterator[bytes]:
        """Reserved tokens, and runs of word or of other characters. Each takes in a single space that follows it."""
        cut = enumerate(self.reserved.split(text))
        found = [token for place, part in cut for token in ([part] if place % 2 else _RUNS.findall(part))]
        for place, token in enumerate(found):
            if token == " " and place:
                continue
            if token == ESCAPE:
                yield token[:2].encode()
                token = token[2:]
            yield token.encode() + (SPACE_MARK if found[place + 1 : place + 2] == [" "] else b"")

    def longest(self, token: bytes, start: int, stop: int) -> tuple[int, int]:
        """The id and the end of the longest piece at `start`, or of the one byte there."""
        best = self.first_byte_id + token[start : start + 1].replace(SPACE_MARK, b" ")[0], start + 1
        for end in range(start + 1, stop + 1):
            if token[start:end] not in self.prefixes:
                break
            if token[start:end] in self.ids:
                best = self.ids[token[start:end]], end
        return best

    def split(self, token: bytes, whole: bool = True) -> list[int]:
        ids: list[int] = []
        start = 0
        while start < len(token):
            number, start = self.longest(token, start, len(token) - (not whole and not start and len(token) > 1))
            ids.append(number)
        return ids

    def encode(self, text: str) -> list[int]:
        ids: list[int] = []
        for token in self.tokens(text):
            found = self.recent.get(token) or self.split(token)
            if len(self.recent) < _CACHED and len(token) < 32:
                self.recent[token] = found
            ids += found
        return ids


def build(pieces: list[bytes], reserved: list[bytes], triggers: bytes, is_word: bytes) -> Vocabulary:
    """Piece i has id i + 1, and the 256 bytes follow. An empty piece is never matched.

    The last two arguments only save the C kernel work: bytes of which every reserved token holds one, and a bit for
    each code point that `\\w` matches.
    """
    return Vocabulary(pieces, reserved)


def encode(vocabulary: Vocabulary, text: str, numbers: tuple[int, ...]) -> list[int]:
    """The ids of one text, as items of `numbers`."""
    return [numbers[number] for number in vocabulary.encode(_text(text))]


def encode_many(vocabulary: Vocabulary, source: Any, offsets: Any, mode: int) -> tuple[bytes, bytes]:
    """int32 ids and int64 offsets, for a tuple of texts or for a buffer that is cut at `offsets`."""
    if offsets is not None:
        spans = list(itertools.pairwise(offsets.tolist()))
        if not all(0 <= first <= last <= len(source) for first, last in spans):
            raise IndexError("offsets out of range")
        source = [bytes(source[first:last]) for first, last in spans]
    ids, bounds = array("i"), array("q", [0])
    for item in source:
        ids.extend(vocabulary.encode(_text(item)) if mode == TEXTS else vocabulary.split(item, mode == TOKENS))
        bounds.append(len(ids))
    return ids.tobytes(), bounds.tobytes()


def count(vocabulary: Vocabulary, texts: Sequence[str | bytes]) -> dict[bytes, int]:
    return Counter(token for text in texts for token in vocabulary.tokens(_text(text)))


def _text(text: str | bytes) -> str:
    return text if isinstance(text, str) else str(text, "utf-8")
