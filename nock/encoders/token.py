"""One id for each word of a list."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from nock.encoders import files
from nock.encoders.encoder import TextEncoder, as_entries, as_text
from nock.encoders.tokenizer import Tokenizer, is_mixed
from nock.errors import InvalidValueError, whole_number


class TokenTextEncoder(TextEncoder):
    """Encodes the words of `vocab_list`, and hashes any other into one of `oov_buckets`. It is lossy by design.

    >>> encoder = TokenTextEncoder(["hello", "world"])
    >>> encoder.decode(encoder.encode("hello, wide world"))
    'hello UNK world'
    """

    _suffix = ".tokens"

    def __init__(
        self,
        vocab_list: Iterable[str | bytes],
        oov_buckets: int = 1,
        oov_token: str = "UNK",
        lowercase: bool = False,
        tokenizer: Tokenizer | None = None,
        strip_vocab: bool = True,
        decode_token_separator: str = " ",
    ) -> None:
        tokens = [token.strip() if strip_vocab else token for token in as_entries("vocab_list", vocab_list)]
        self._tokens = [token.lower() for token in tokens] if lowercase else tokens
        self._ids = {token: number for number, token in enumerate(self._tokens, 1)}
        self._buckets, self._oov_token = whole_number("oov_buckets", oov_buckets, 0), as_text(oov_token)
        self._lowercase, self._strip, self._separator = bool(lowercase), bool(strip_vocab), decode_token_separator
        self._own_tokenizer = tokenizer is not None
        self._tokenizer = tokenizer or Tokenizer(reserved_tokens=[token for token in self._ids if is_mixed(token)])

    @property
    def tokens(self) -> list[str]:
        return list(self._tokens)

    @property
    def oov_token(self) -> str:
        return self._oov_token

    @property
    def lowercase(self) -> bool:
        return self._lowercase

    @property
    def tokenizer(self) -> Tokenizer:
        return self._tokenizer

    @property
    def vocab_size(self) -> int:
        return 1 + len(self._tokens) + self._buckets

    def encode(self, s: str | bytes) -> list[int]:
        text = as_text(s).lower() if self._lowercase else as_text(s)
        return [self._ids.get(token) or self._bucket(token) for token in self._tokenizer.tokenize(text)]

    def _bucket(self, token: str) -> int:
        import hashlib

        if not self._buckets:
            raise InvalidValueError(f"{token[:80]!r} is not in the vocabulary, and oov_buckets is 0.")
        digest = hashlib.md5(token.encode(), usedforsecurity=False).digest()
        return 1 + len(self._tokens) + int.from_bytes(digest, "big") % self._buckets

    def decode(self, ids: Any) -> str:
        known = len(self._tokens)
        return self._separator.join(
            [self._tokens[n - 1] if n <= known else self._oov_token for n in self._checked(ids)]
        )

    def _files(self) -> dict[str, str]:
        metadata = {"lowercase": self._lowercase, "oov_buckets": self._buckets, "oov_token": self._oov_token}
        others = {}
        if not self._strip:
            metadata["strip_vocab"] = False
        if self._separator != " ":
            metadata["decode_token_separator"] = self._separator
        if self._own_tokenizer:
            metadata["has_tokenizer"] = True
            others = {self._suffix + suffix: text for suffix, text in files.files_of(self._tokenizer).items()}
        return {self._suffix: files.dump("TokenTextEncoder", metadata, self._tokens), **others}

    @classmethod
    def _parse(cls, read: Callable[[str], str]) -> TokenTextEncoder:
        metadata, tokens = files.parse("TokenTextEncoder", read(cls._suffix))
        if metadata.pop("has_tokenizer", False):
            metadata["tokenizer"] = files.parsed(Tokenizer, lambda suffix: read(cls._suffix + suffix))
        return cls(tokens, **metadata)
