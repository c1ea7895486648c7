"""Other ways to read a feature, for `nock.load(..., decoders={"image": ...})`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from nock.columns import Blobs, Column
from nock.columns.ragged import stacked
from nock.columns.spans import Spans
from nock.columns.spec import Spec
from nock.decode.resampling import with_new_rates
from nock.errors import InvalidTypeError, InvalidValueError, unknown
from nock.features.feature import Feature
from nock.features.types.containers import Container, FeaturesDict, Wrapper, leaves
from nock.features.types.image import Image
from nock.features.types.tensor import Scalar
from nock.transforms.images import as_size, fitted


class SkipDecoding:
    """Gives a photograph as the `bytes` of its file. Stored pixels come as a PNG, and stored samples as a WAV."""

    def reading(self, image: Feature) -> Feature:
        return _Undecoded(image)


class Resize:
    """Decodes to `size`, which is (height, width) or one side of a square, with antialiasing.

    With `crop`, the picture keeps its proportions and loses its edges. With `shorter_side`, it keeps both, and that
    side becomes `size`. Otherwise it is stretched. A mask is resized by nearest neighbour.
    """

    takes = Image
    _is_shorter_side = False

    def __init__(self, size: int | tuple[int, int], *, crop: bool = False, shorter_side: bool = False) -> None:
        self._size, self._crop = as_size(size), crop
        if shorter_side:
            self._size, self._is_shorter_side = fitted((1, 1), size, crop), True

    def reading(self, image: Image) -> Feature:
        return (_Fitted if self._is_shorter_side else _Resized)(image, self._size, self._crop)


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

    def decode_spans(self, stored: Spans) -> Any:
        is_as_it_is = stored.kind is Blobs and not getattr(self.image, "as_stored", False)
        return stored.decode(is_text=False) if is_as_it_is else super().decode_spans(stored)


class _Resized(Feature):
    def __init__(self, image: Image, size: tuple[int, int], crop: bool) -> None:
        self.image, self.size, self.crop, self._decode_rows = image, size, crop, 8

    @property
    def value_spec(self) -> Any:
        return Spec((*self.size, self.image.shape[2]), self.image.dtype)

    def as_declared(self) -> Feature:
        return self.image.reshaped(self.shape)

    def _pixels(self, stored: Any) -> Any:
        return (self.image.pixels(data, self.size) for data in stored.views()) if isinstance(stored, Blobs) else stored

    def decode_column(self, stored: Any) -> Column:
        out = np.empty((len(stored), *self.shape), self.dtype)
        for pixels, target in zip(self._pixels(stored), out, strict=True):
            self.image.resize_into(pixels, target, self.crop)
        return out

    def shown_as(self, value: Any) -> tuple[str, Any] | None:
        return self.image.shown_as(value)


class _Fitted(_Resized):
    @property
    def value_spec(self) -> Any:
        known = self.image.shape[:2]
        return Spec(
            (*((None, None) if None in known else fitted(known, self.size[0])), self.image.shape[2]), self.image.dtype
        )

    def decode_column(self, stored: Any) -> Column:
        sizes = (
            map(self.image.size_of, stored.views()) if isinstance(stored, Blobs) else [stored.shape[1:3]] * len(stored)
        )
        rows = [np.empty((*fitted(size, self.size[0]), self.shape[2]), self.dtype) for size in sizes]
        for pixels, target in zip(self._pixels(stored), rows, strict=True):
            self.image.resize_into(pixels, target, False)
        return stacked(rows, self.shape, self.dtype)  # type: ignore[no-any-return]


def apply(feature: Feature, decoders: Any, name: str = "") -> Feature:
    """The features as they read with these decoders. A decoder has `reading`, and `takes` names its type of feature."""
    if decoders is None:
        return feature
    if isinstance(feature, Wrapper):
        return feature.with_children(lambda _, child: apply(child, decoders, name))
    if isinstance(feature, FeaturesDict) and isinstance(decoders, Mapping):
        if strange := decoders.keys() - feature.keys():
            raise unknown("feature", strange.pop(), feature)
        made: Any = feature.with_children(lambda key, child: apply(child, decoders.get(key), key))
        _check_crops(made)
        return with_new_rates(made)
    if isinstance(feature, getattr(decoders, "takes", ())):
        return decoders.reading(feature)  # type: ignore[no-any-return]
    if isinstance(decoders, SkipDecoding) and not isinstance(feature, Container):
        # What is not a file has nothing to decode. Trying no rows makes a fault show now.
        return feature if feature.as_files(feature.join_encoded([])) is None else decoders.reading(feature)
    raise InvalidTypeError(
        "decoders maps a column's name to nock.decode.SkipDecoding(), or to Resize for an image, Resample for audio or "
        f"Clip for a video. {name or 'It'} has {decoders!r}."
    )


def _crop_of(feature: Feature) -> float | None:
    """The proportions that a decoder crops to."""
    return feature.size[0] / feature.size[1] if isinstance(feature, _Resized) and feature.crop else None


def _marks(feature: Feature) -> bool:
    return (feature.image if isinstance(feature, _Resized) else feature).marks_pixels


def _check_crops(features: FeaturesDict) -> None:
    found = [each for _, each in leaves(features)]
    crops = {_crop_of(each) for each in found if isinstance(getattr(each, "image", each), Image) and not _marks(each)}
    if any(crops) and any(_marks(each) and _crop_of(each) not in crops - {None} for each in found):
        raise InvalidValueError(
            "Resize(crop=True) would part the pictures from their boxes or masks. Give the masks the same decoder, or "
            "crop in a map with transforms.resize(image, size, crop=True, masks=, boxes=)."
        )
