"""Other ways to read a column: `nock.load(..., decoders={"image": nock.decode.Resize(224)})`."""

from typing import TYPE_CHECKING

from nock.system.lazy import exports as _exports

if TYPE_CHECKING:
    from nock.decode.clips import Clip as Clip
    from nock.decode.decoders import Resize as Resize, SkipDecoding as SkipDecoding
    from nock.decode.resampling import Resample as Resample

_HOMES = {
    "nock.decode.clips": "Clip",
    "nock.decode.decoders": "Resize SkipDecoding",
    "nock.decode.resampling": "Resample",
    "nock.tfds.loading": "PartialDecoding",
}
__all__, __getattr__, __dir__ = _exports(__name__, _HOMES)
