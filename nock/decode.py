"""Other ways to read an image: `nock.load(..., decoders={"image": nock.decode.Resize(224)})`."""

from nock.features.decoders import Resize, SkipDecoding
from nock.lazy import exports as _exports

__all__ = ["Resize", "SkipDecoding"]

__getattr__, __dir__ = _exports(__name__, {})
