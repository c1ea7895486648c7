"""One id for each byte."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from nock.columns import Strings
from nock.columns.ragged import Ragged, ragged_of
from nock.encoders import files
from nock.encoders.encoder import TextEncoder, as_entries, as_text, as_utf8
from nock.encoders.tokenizer import cutter
from nock.errors import NockError

BYTES = [bytes([value]) for value in range(256)]


class _UndecodableError(NockError, UnicodeDecodeError):
    def __str__(self) -> str:
        return f"These ids are not UTF-8 at position {self.start}: {self.reason}."


class ByteTextEncoder(TextEncoder):
    """Encodes the UTF-8 bytes of text, and each of `additional_tokens` as one id.

    >>> ByteTextEncoder(additional_tokens=["<EOS>"]).encode("hi<EOS>")
    [106, 107, 1]
    """

    _suffix = ".bytes"

    def __init__(self, additional_tokens: Iterable[str | bytes] | None = None) -> None:
        self._tokens = as_entries("additional_tokens", additional_tokens)
        self._cutter = cutter(self._tokens)
        self._ids = {token: number for number, token in enumerate(self._tokens, 1)}
        self._texts = [b"", *[token.encode() for token in self._tokens], *BYTES]

    @property
    def additional_tokens(self) -> list[str]:
        return list(self._tokens)

    @property
    def vocab_size(self) -> int:
        return len(self._texts)

    def encode(self, s: str | bytes) -> list[int]:
        first = len(self._tokens) + 1
        ids: list[int] = []
        for place, part in enumerate(self._cutter.split(as_text(s)) if self._tokens else [as_text(s)]):
            ids += [self._ids[part]] if place % 2 else [first + byte for byte in part.encode()]
        return ids

    def _encode_batch(self, texts: tuple[Any, ...] | Strings) -> Ragged:
        if not self._tokens:
            joined = texts if isinstance(texts, Strings) else Strings.join([as_utf8(text) for text in texts])
            return ragged_of(np.add(joined.values, 1, dtype=np.int32), joined.offsets)
        # Each token is replaced by one byte that UTF-8 never uses, which then takes the token's id.
        cut = [self._cutter.split(as_text(text)) for text in (texts.decode() if isinstance(texts, Strings) else texts)]
        joined = Strings.join([b"\xff".join([part.encode() for part in parts[::2]]) for parts in cut])
        ids = np.add(joined.values, len(self._tokens) + 1, dtype=np.int32)
        ids[joined.values == 0xFF] = [self._ids[token] for parts in cut for token in parts[1::2]]
        return ragged_of(ids, joined.offsets)

    def decode(self, ids: Any) -> str:
        data = b"".join([self._texts[number] for number in self._checked(ids)])
        try:
            return data.decode(errors="replace" if self._tokens else "strict")
        except UnicodeDecodeError as error:
            raise _UndecodableError(*error.args) from None

    def _files(self) -> dict[str, str]:
        return {self._suffix: files.dump("ByteTextEncoder", {}, self._tokens)}

    @classmethod
    def _parse(cls, read: Callable[[str], str]) -> ByteTextEncoder:
        return cls(files.parse("ByteTextEncoder", read(cls._suffix))[1])
