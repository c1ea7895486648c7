"""Resizing, cropping, flipping and normalising."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nock import kernel
from nock.columns.ragged import Ragged
from nock.errors import InvalidValueError, whole_number
from nock.kernel import pixels as _twin

_pixels = kernel.load("pixels")
Size = int | tuple[int, int]


def resize(images: Any, size: Size, *, crop: bool = False) -> np.ndarray:
    """To (height, width), or a square, by bilinear filtering with antialiasing. The dtype is kept.

    With `crop`, the picture keeps its proportions and loses its edges. Otherwise it is stretched.

    >>> resize(np.zeros((8, 30, 40, 3), np.uint8), (6, 8)).shape
    (8, 6, 8, 3)
    """
    return _each(images, as_size(size), lambda image, out: resize_into(image, out, crop))


def center_crop(images: Any, size: Size) -> np.ndarray:
    """The middle (height, width), or square."""
    height, width = as_size(size)
    if isinstance(images, Ragged):
        return _each(images, (height, width), lambda image, out: np.copyto(out, center_crop(image, size)))
    down, across = _spare(_as_images(images).shape[-3:-1], (height, width))
    return _as_images(images)[..., down // 2 : down // 2 + height, across // 2 : across // 2 + width, :]


def random_crop(
    images: Any, size: Size, rng: np.random.Generator, *, padding: int = 0, clip: bool | None = None
) -> np.ndarray:
    """A window at a place of its own in each image, after `padding` zeros are added on every side.

    The frames of a `clip` share one place. See `random_flip`.
    """
    height, width = as_size(size)
    edges = [(whole_number("padding", padding, 0),) * 2] * 2 + [(0, 0)]
    if isinstance(images, Ragged):
        return _each(
            images, (height, width), lambda image, out: np.copyto(out, random_crop(image, size, rng, padding=padding))
        )
    given = _as_images(images)
    batch = given.reshape(-1, *given.shape[-3:])
    batch = np.pad(batch, [(0, 0), *edges]) if padding else batch
    draws = _drawn_axes(given, rng, clip)
    down, across = (
        np.broadcast_to(rng.integers(0, spare + 1, draws), given.shape[:-3]).reshape(-1)
        for spare in _spare(batch.shape[1:3], (height, width))
    )
    windows = np.lib.stride_tricks.sliding_window_view(batch, (height, width, batch.shape[3]), (1, 2, 3))
    return windows[np.arange(len(batch)), down, across, 0].reshape(*given.shape[:-3], height, width, -1)  # type: ignore[no-any-return]


def flip(images: Any) -> Any:
    """Left to right."""
    if isinstance(images, Ragged):
        return Ragged.from_rows([flip(image) for image in images])
    return np.ascontiguousarray(_as_images(images)[..., ::-1, :])


def random_flip(images: Any, rng: np.random.Generator, *, clip: bool | None = None) -> Any:
    """Each image left to right, or not, with equal chances.

    With `clip`, the axis before the height is time, and the frames flip together. That is the default for a batch of
    clips, which has five axes, and within a `random_map` over single rows.
    """
    if isinstance(images, Ragged):
        return Ragged.from_rows([random_flip(image, rng, clip=True) for image in images])
    out = _as_images(images).copy()
    chosen = np.broadcast_to(rng.random(_drawn_axes(out, rng, clip)) < 0.5, out.shape[:-3])
    out[chosen] = out[chosen][..., ::-1, :]
    return out


def _drawn_axes(images: np.ndarray, rng: np.random.Generator, clip: bool | None) -> tuple[int, ...]:
    """The shape of the draws: one for each picture, or for each clip."""
    if clip is None:
        clip = images.ndim == 5 or hasattr(rng, "for_one_example")
    return (*images.shape[:-4], 1) if clip and images.ndim > 3 else images.shape[:-3]


def normalize(images: Any, mean: float | Sequence[float] = 0.0, std: float | Sequence[float] = 1.0) -> Any:
    """float32 `(x - mean) / std`, where x runs from 0 to 1 for unsigned integers. Each may be one for each channel."""
    if isinstance(images, Ragged):
        return Ragged.from_rows([normalize(image, mean, std) for image in images])
    given = _as_images(images, any_channels=True)
    scale, shift = _coefficients(given.dtype, given.shape[-2:], _hashable(mean), _hashable(std))
    out = given.astype(np.float32)
    out *= scale
    if shift is not None:
        out -= shift
    return out


def _hashable(values: Any) -> Any:
    return values if isinstance(values, (int, float)) else tuple(np.ravel(values).tolist())


@functools.lru_cache(64)
def _coefficients(dtype: np.dtype, row: tuple[int, int], mean: Any, std: Any) -> tuple[Any, Any]:
    if np.size(mean) not in (1, row[1]) or np.size(std) not in (1, row[1]) or not np.all(std):
        raise InvalidValueError(f"mean and std need one value or {row[1]}, and std cannot be 0: {mean}, {std}.")
    top = np.iinfo(dtype).max if dtype.kind == "u" else 1
    # Spread along a whole row, because NumPy is slow over a short last axis.
    scale, shift = (
        np.float32(np.reshape(each, ())) if np.size(each) == 1 else np.tile(np.float32(each), (row[0], 1))
        for each in (1 / (top * np.asarray(std)), np.divide(mean, std))
    )
    return scale, shift if np.any(shift) else None


def as_size(size: Size) -> tuple[int, int]:
    height, width = size if isinstance(size, (tuple, list)) and len(size) == 2 else (size, size)
    return whole_number("The height", height, 1), whole_number("The width", width, 1)


def _as_images(images: Any, any_channels: bool = False) -> np.ndarray:
    array = np.asarray(images)
    if array.ndim not in (3, 4, 5) or 0 in array.shape[-3:]:
        raise InvalidValueError(
            f"Expected (height, width, channels), or a batch of those, not the shape {array.shape}."
        )
    height, width, channels = array.shape[-3:]
    # Satellites' pictures have many bands, but are square or much larger than their number of bands.
    if not (any_channels or channels <= 4 or 2 * channels < min(height, width) or height == width != channels):
        raise InvalidValueError(
            f"The last axis of the shape {array.shape} looks like a width, and must be the channels. Give grey "
            "pictures that axis with images[..., None], and move channels that come first with np.moveaxis."
        )
    return array


def _spare(have: tuple[int, ...], want: tuple[int, int]) -> tuple[int, int]:
    if have[0] < want[0] or have[1] < want[1]:
        raise InvalidValueError(f"Cannot crop {want} from an image of {have}. Resize it first.")
    return have[0] - want[0], have[1] - want[1]


def _each(images: Any, size: tuple[int, int], fill: Callable[[np.ndarray, np.ndarray], None]) -> np.ndarray:
    given = images if isinstance(images, Ragged) else _as_images(images)
    if isinstance(given, np.ndarray) and given.ndim == 5:
        return np.stack([_each(frames, size, fill) for frames in given])
    single = len(given.shape) == 3
    rows = [_as_images(image) for image in ([given] if single else given)]
    out = np.empty((len(rows), *size, rows[0].shape[2] if rows else given.shape[-1] or 0), given.dtype)
    for image, target in zip(rows, out, strict=True):
        fill(image, target)
    return out[0] if single else out


def resize_into(image: np.ndarray, out: np.ndarray, crop: bool) -> None:
    (height, width, channels), (new_height, new_width) = image.shape, out.shape[:2]
    steps = (height / new_height, width / new_width)
    steps = (min(steps), min(steps)) if crop else steps
    resample = (_pixels if image.dtype == np.uint8 and channels <= 4 else _twin).resample
    filters = (*_filter(height, new_height, steps[0]), *_filter(width, new_width, steps[1]))
    resample(np.ascontiguousarray(image), image.shape, *filters, out)


@functools.lru_cache(2048)
def _filter(inputs: int, outputs: int, step: float) -> tuple[np.ndarray, np.ndarray]:
    """A triangle around each output, as wide as the step between outputs."""
    reach = max(1.0, step)
    taps = min(inputs, int(np.ceil(2 * reach)))
    centres = (np.arange(outputs) + 0.5 - outputs / 2) * step + inputs / 2 - 0.5
    starts = np.clip(np.floor(centres - reach).astype(np.int64) + 1, 0, inputs - taps)
    weights = np.maximum(0, reach - np.abs(starts[:, None] + np.arange(taps) - centres[:, None]))
    return starts, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
