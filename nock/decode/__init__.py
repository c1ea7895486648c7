"""Other ways to read an image: `nock.load(..., decoders={"image": nock.decode.Resize(224)})`."""

from nock.decode.decoders import Resize, SkipDecoding
from nock.system.lazy import exports as _exports

__all__ = ["Resize", "SkipDecoding"]

__getattr__, __dir__ = _exports(__name__, {})
