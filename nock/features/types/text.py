"""Text, stored as UTF-8 or as an encoder's ids."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from nock.columns import Strings
from nock.columns.spec import Spec
from nock.errors import InvalidTypeError, InvalidValueError, NotPreparedError
from nock.features.feature import Feature, from_arrow, is_arrow

if TYPE_CHECKING:
    from nock.encoders import TextEncoder, TextEncoderConfig

_OWN_ENCODERS = ("ByteTextEncoder", "SubwordTextEncoder", "TokenTextEncoder")


class Text(Feature):
    """A `str` or, with an encoder, its int32 ids. The vocabulary is stored with the dataset."""

    def __init__(
        self,
        encoder: TextEncoder | None = None,
        encoder_config: TextEncoderConfig | None = None,
        *,
        doc: str | None = None,
    ) -> None:
        if encoder is not None and encoder_config is not None:
            raise InvalidValueError("Give encoder or encoder_config, not both.")
        self.doc, self._encoder = doc, encoder_config.encoder if encoder_config else encoder
        self._fetch: Callable[[], TextEncoder] | None = None
        self._learner: Any = encoder_config.encoder_cls if encoder_config and self._encoder is None else None
        self._described: dict[str, Any] | None = None
        if self._encoder is not None:
            if not hasattr(self._encoder, "_encode_batch"):
                raise InvalidTypeError(
                    f"{self._encoder!r} is not a TextEncoder. Apply other tokenisers with Dataset.map."
                )
            self._described = {"class": type(self._encoder).__name__, "vocab_size": self._encoder.vocab_size}
        elif encoder_config and self._learner:
            self._described = {"class": self._learner.__name__, "vocab_size": encoder_config.vocab_size}

    @classmethod
    def _deferred(cls, kind: str, vocab_size: int, fetch: Callable[[], TextEncoder] | None) -> Text:
        """Encoded text whose vocabulary is read only when `.encoder` is."""
        text = cls()
        text._described, text._fetch = {"class": kind, "vocab_size": vocab_size}, fetch
        return text

    @property
    def encoder(self) -> TextEncoder | None:
        if self._encoder is None and self._described:
            if self._fetch is None:
                cause = (
                    "is learnt when the dataset is prepared" if self._learner else "is defined by its builder's code"
                )
                raise NotPreparedError(f"This feature's {self._described['class']} {cause}.")
            self._encoder, self._fetch = self._fetch(), None
            self._described["vocab_size"] = self._encoder.vocab_size
        return self._encoder

    @property
    def vocab_size(self) -> int | None:
        return self._described["vocab_size"] if self._described else None

    def str2ints(self, text: str) -> list[int]:
        return self._needed_encoder().encode(text)

    def ints2str(self, ids: Any) -> str:
        return self._needed_encoder().decode(ids)

    def _needed_encoder(self) -> TextEncoder:
        if self.encoder is None:
            raise InvalidValueError("This text has no encoder.")
        return self.encoder

    def maybe_build_from_corpus(self, corpus_generator: Iterable[str], **options: Any) -> None:
        """Learns a vocabulary that is still to be learnt from this corpus, in place of the training split."""
        if self._learner:
            self._learn(corpus_generator, **options)

    def before_build(self) -> None:
        if self._fetch:
            self._needed_encoder()

    def _learn(self, corpus: Any, **options: Any) -> None:
        self._encoder, self._learner = self._learner.build_from_corpus(corpus, self.vocab_size, **options), None
        self._described = {"class": type(self._encoder).__name__, "vocab_size": self._needed_encoder().vocab_size}

    @property
    def _spec(self) -> Any:
        return Spec((None,), np.dtype(np.int32)) if self._described else Spec((), str)

    def encode_example(self, value: Any) -> Any:
        return _as_utf8()(value)

    def _filler(self) -> Any:
        return b""

    def _column(self, encoded: list[Any]) -> Any:
        return self._store(Strings.join(encoded))

    def _store(self, texts: Strings) -> Any:
        """Text whose vocabulary is still to be learnt stays text."""
        return texts if self._learner or self.encoder is None else self.encoder.encode_batch(texts)

    def _encode_column(self, values: Any) -> Any:
        column = from_arrow(values) if is_arrow(values) else values
        return self._store(column) if isinstance(column, Strings) else super()._encode_column(values)

    def _decode(self, stored: Any) -> Any:
        return stored.decode() if isinstance(stored, Strings) else stored

    def _arguments(self) -> dict[str, Any]:
        return {"encoder": self._described}

    def _vocabulary(self) -> dict[str, str] | None:
        """The encoder's files, if nock alone can read them back."""
        own = self._described and self._described["class"] in _OWN_ENCODERS and not self._learner
        return self._needed_encoder()._files() if own else None

    def __repr__(self) -> str:
        return (
            "Text(encoder=<{class} vocab_size={vocab_size}>)".format_map(self._described)
            if self._described
            else "Text()"
        )


@functools.cache
def _as_utf8() -> Callable[[Any], bytes]:
    """Imported on first use, since reading needs no encoder."""
    from nock.encoders.encoder import as_utf8

    return as_utf8
