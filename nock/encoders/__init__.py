"""Text to ids and back, with the arguments, ids and vocabulary files of TensorFlow Datasets."""

from nock.encoders.byte import ByteTextEncoder
from nock.encoders.config import TextEncoderConfig
from nock.encoders.encoder import TextEncoder
from nock.encoders.subword import SubwordTextEncoder
from nock.encoders.token import TokenTextEncoder
from nock.encoders.tokenizer import Tokenizer

__all__ = ["ByteTextEncoder", "SubwordTextEncoder", "TextEncoder", "TextEncoderConfig", "TokenTextEncoder", "Tokenizer"]
