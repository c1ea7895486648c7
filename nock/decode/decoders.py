"""Other ways to read a feature, for `nock.load(..., decoders={"image": ...})`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from nock import transforms
from nock.columns import Blobs
from nock.columns.spec import Spec
from nock.errors import InvalidTypeError, unknown
from nock.features.feature import Feature
from nock.features.types.containers import Container, FeaturesDict, Wrapper
from nock.features.types.image import Image


class SkipDecoding:
    """Gives a photograph as the `bytes` of its file. A small image, which is stored as pixels, comes as a PNG."""

    def _reader(self, image: Image) -> Feature:
        return _Undecoded(image)


class Resize:
    """Decodes to `size`, which is (height, width) or one side of a square, with antialiasing.

    With `crop`, the picture keeps its proportions and loses its edges. Otherwise it is stretched.
    """

    def __init__(self, size: int | tuple[int, int], *, crop: bool = False) -> None:
        self._size, self._crop = transforms._as_size(size), crop

    def _reader(self, image: Image) -> Feature:
        return _Resized(image, self._size, self._crop)


class _Undecoded(Feature):
    def __init__(self, image: Image) -> None:
        self.image = image

    @property
    def _spec(self) -> Any:
        return Spec((), bytes)

    def _decode(self, stored: Any) -> Any:
        if not self.image._is_raw:
            return stored.decode()
        from nock.features import pictures

        return Blobs.join([pictures.encode(pixels) for pixels in stored]).decode()


class _Resized(Feature):
    def __init__(self, image: Image, size: tuple[int, int], crop: bool) -> None:
        self.image, self.size, self.crop, self._decode_rows = image, size, crop, 8

    @property
    def _spec(self) -> Any:
        return Spec((*self.size, self.image.shape[2]), self.image.dtype)

    def _decode(self, stored: Any) -> Any:
        from nock.features import pictures

        channels, dtype = self.image.shape[2], self.image.dtype
        out = np.empty((len(stored), *self.size, channels), dtype)
        images = (
            stored
            if self.image._is_raw
            else (pictures.decode(data, channels, dtype, self.size) for data in stored.views())
        )
        for pixels, target in zip(images, out, strict=True):
            transforms._resize_into(pixels, target, self.crop)
        return out


def apply(feature: Feature, decoders: Any, name: str = "") -> Feature:
    """The features as they read with these decoders."""
    if decoders is None:
        return feature
    if isinstance(feature, Wrapper):
        return feature._replace(lambda _, child: apply(child, decoders, name))
    if isinstance(feature, FeaturesDict) and isinstance(decoders, Mapping):
        if strange := decoders.keys() - feature.keys():
            raise unknown("feature", strange.pop(), feature)
        return feature._replace(lambda key, child: apply(child, decoders.get(key), key))
    if isinstance(feature, Image) and isinstance(decoders, (SkipDecoding, Resize)):
        return decoders._reader(feature)
    if isinstance(decoders, SkipDecoding) and not isinstance(feature, Container):
        return feature
    raise InvalidTypeError(
        f"decoders maps an image's name to nock.decode.SkipDecoding() or Resize(...). {name or 'It'} has {decoders!r}."
    )
