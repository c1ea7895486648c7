"""Other ways to read an image: `nock.load(..., decoders={"image": nock.decode.Resize(224)})`."""

from functools import partial

from nock.decode.decoders import Resize, SkipDecoding
from nock.system.unsupported import refuse

__all__ = ["Resize", "SkipDecoding"]

__getattr__ = partial(refuse, __name__)
