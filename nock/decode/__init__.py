"""Other ways to read a column: `nock.load(..., decoders={"image": nock.decode.Resize(224)})`."""

from functools import partial

from nock.decode.clips import Clip
from nock.decode.decoders import Resize, SkipDecoding
from nock.decode.resampling import Resample
from nock.system.unsupported import refuse

__all__ = ["Clip", "Resample", "Resize", "SkipDecoding"]
__getattr__ = partial(refuse, __name__)
