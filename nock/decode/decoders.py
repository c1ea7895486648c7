"""Other ways to read a feature, for `nock.load(..., decoders={"image": ...})`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from nock.columns import Blobs, Column
from nock.columns.spec import Spec
from nock.errors import InvalidTypeError, unknown
from nock.features.feature import Feature
from nock.features.types.containers import Container, FeaturesDict, Wrapper
from nock.features.types.image import Image
from nock.features.types.tensor import Scalar
from nock.transforms.images import as_size, resize_into


class SkipDecoding:
    """Gives a photograph as the `bytes` of its file. Stored pixels come as a PNG, and a recording as a WAV."""

    def reading(self, image: Feature) -> Feature:
        return _Undecoded(image)


class Resize:
    """Decodes to `size`, which is (height, width) or one side of a square, with antialiasing.

    With `crop`, the picture keeps its proportions and loses its edges. Otherwise it is stretched.
    """

    def __init__(self, size: int | tuple[int, int], *, crop: bool = False) -> None:
        self._size, self._crop = as_size(size), crop

    def reading(self, image: Image) -> Feature:
        return _Resized(image, self._size, self._crop)


class _Undecoded(Feature):
    def __init__(self, image: Feature) -> None:
        self.image = image

    @property
    def value_spec(self) -> Any:
        return Spec((), bytes)

    def as_declared(self) -> Feature:
        return Scalar(bytes)

    def decode_column(self, stored: Any) -> Column:
        return self.image.as_files(stored)  # type: ignore[return-value]


class _Resized(Feature):
    def __init__(self, image: Image, size: tuple[int, int], crop: bool) -> None:
        self.image, self.size, self.crop, self._decode_rows = image, size, crop, 8

    @property
    def value_spec(self) -> Any:
        return Spec((*self.size, self.image.shape[2]), self.image.dtype)

    def as_declared(self) -> Feature:
        return Image(shape=self.shape, dtype=self.dtype, doc=self.image.doc)

    def decode_column(self, stored: Any) -> Column:
        from nock.features import pictures

        channels, dtype = self.image.shape[2], self.image.dtype
        out = np.empty((len(stored), *self.size, channels), dtype)
        images = stored
        if isinstance(stored, Blobs):
            images = (
                pictures.decode(data, channels, dtype, self.size, check=self.image.checks_on_reading)
                for data in stored.views()
            )
        for pixels, target in zip(images, out, strict=True):
            resize_into(pixels, target, self.crop)
        return out

    def shown_as(self, value: Any) -> tuple[str, Any] | None:
        return self.image.shown_as(value)


def apply(feature: Feature, decoders: Any, name: str = "") -> Feature:
    """The features as they read with these decoders."""
    if decoders is None:
        return feature
    if isinstance(feature, Wrapper):
        return feature.with_children(lambda _, child: apply(child, decoders, name))
    if isinstance(feature, FeaturesDict) and isinstance(decoders, Mapping):
        if strange := decoders.keys() - feature.keys():
            raise unknown("feature", strange.pop(), feature)
        return feature.with_children(lambda key, child: apply(child, decoders.get(key), key))
    if isinstance(feature, Image) and isinstance(decoders, (SkipDecoding, Resize)):
        return decoders.reading(feature)
    if isinstance(decoders, SkipDecoding) and not isinstance(feature, Container):
        # What is not a file has nothing to decode. Trying no rows makes a fault show now.
        return feature if feature.as_files(feature.join_encoded([])) is None else decoders.reading(feature)
    raise InvalidTypeError(
        f"decoders maps an image's name to nock.decode.SkipDecoding() or Resize(...). {name or 'It'} has {decoders!r}."
    )
