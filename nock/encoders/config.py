"""Which encoder a text feature uses."""

from __future__ import annotations

from dataclasses import dataclass

from nock.encoders.encoder import TextEncoder
from nock.errors import InvalidValueError


@dataclass(frozen=True)
class TextEncoderConfig:
    """A ready `encoder`, or an `encoder_cls` whose vocabulary of `vocab_size` is learnt from the training split."""

    encoder: TextEncoder | None = None
    encoder_cls: type[TextEncoder] | None = None
    vocab_size: int | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if self.encoder is not None:
            if self.encoder_cls not in (None, type(self.encoder)) or self.vocab_size not in (
                None,
                self.encoder.vocab_size,
            ):
                raise InvalidValueError("Give an encoder, or encoder_cls and vocab_size, but not both.")
            object.__setattr__(self, "encoder_cls", type(self.encoder))
            object.__setattr__(self, "vocab_size", self.encoder.vocab_size)
        elif (self.encoder_cls or self.vocab_size) and not (
            hasattr(self.encoder_cls, "build_from_corpus") and self.vocab_size
        ):
            raise InvalidValueError("To learn a vocabulary, give encoder_cls=SubwordTextEncoder and a vocab_size.")
