"""The text encoders, under the name that TFDS first gave them."""

from nock.encoders import (
    ByteTextEncoder,
    SubwordTextEncoder,
    TextEncoder,
    TextEncoderConfig,
    Tokenizer,
    TokenTextEncoder,
)

__all__ = ["ByteTextEncoder", "SubwordTextEncoder", "TextEncoder", "TextEncoderConfig", "TokenTextEncoder", "Tokenizer"]
