"""Image files to pixels, as a viewer would show them: upright, and with transparency over white.

Pillow reads every header and most formats. Ordinary JPEGs go to simplejpeg, which decodes straight into an array
without holding the GIL.
"""

from __future__ import annotations

import io
import math
from typing import IO, Any

import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from nock.features.feature import FeatureError

MAX_PIXELS = 2**27  # 134 million.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM")
_ORIENTATION = 0x0112
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def decode(data: Any, channels: int, dtype: np.dtype, at_least: tuple[int, int] | None = None) -> np.ndarray:
    """Height x width x channels. With `at_least`, a JPEG is shrunk while it is decoded, to no less than that size."""
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"it has {image.width} x {image.height} pixels, and the limit is {MAX_PIXELS:,}")
        turn = image.getexif().get(_ORIENTATION) if "exif" in image.info or image.format == "TIFF" else 1
        if image.format in ("JPEG", "MPO") and image.mode in ("L", "RGB") and channels in (1, 3) and dtype == np.uint8:
            pixels = _jpeg(data, image, channels, at_least and (at_least[::-1] if turn in (5, 6, 7, 8) else at_least))
        else:
            pixels = _converted(image, channels, dtype)
    except UnidentifiedImageError:
        raise FeatureError("it is empty" if not len(data) else f"it is not one of {', '.join(FORMATS)}") from None
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise FeatureError(str(error).rstrip(".")) from None
    return pixels if image.format == "TIFF" else _upright(pixels, turn)  # Pillow turns a TIFF as it loads it.


def size_of(file: IO[bytes]) -> tuple[int, int]:
    """The upright height and width, from the header alone."""
    try:
        image = Image.open(file, formats=FORMATS)
        turned = "exif" in image.info and image.format != "TIFF" and image.getexif().get(_ORIENTATION) in (5, 6, 7, 8)
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise FeatureError(str(error)) from None
    return image.size if turned else (image.height, image.width)


def _jpeg(data: Any, image: Image.Image, channels: int, at_least: tuple[int, int] | None) -> np.ndarray:
    # Only halvings have fast code in the decoder.
    room = min(image.height / at_least[0], image.width / at_least[1]) if at_least else 1
    shrink = 2 ** min(3, int(math.log2(max(1, room))))
    size = {"min_height": -(-image.height // shrink), "min_width": -(-image.width // shrink), "min_factor": shrink}
    try:
        return simplejpeg.decode_jpeg(data, "GRAY" if channels == 1 else "RGB", **(size if shrink > 1 else {}))  # type: ignore[no-any-return]
    except ValueError:
        # It refuses at any warning. Pillow, like a viewer, passes the harmless ones and refuses a cut-off file.
        return _converted(image, channels, np.dtype(np.uint8))


def _converted(image: Image.Image, channels: int, dtype: np.dtype) -> np.ndarray:
    if image.mode == "F":
        levels = np.asarray(image)
        if not (levels.min() >= 0 and levels.max() <= 1):
            raise ValueError("its pixels are floats outside 0 to 1, which have no one scale. Store it as a Tensor")
        image = Image.fromarray(np.rint(levels * 65535).astype(np.uint16))
    if image.mode.startswith("I"):
        grey = np.asarray(image).clip(0, 65535).astype(np.uint16)
        if dtype == np.uint16 and channels in (1, 3):
            return grey[:, :, None].repeat(channels, 2)
        image = Image.fromarray(((grey.astype(np.uint32) + 128) // 257).astype(np.uint8))
    if image.has_transparency_data and channels in (1, 3):
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    pixels = np.asarray(image.convert(_MODES[channels]))
    return pixels.reshape(*pixels.shape[:2], channels).astype(dtype, copy=False)


def _upright(pixels: np.ndarray, turn: Any) -> np.ndarray:
    if turn not in range(2, 9):
        return pixels
    pixels = pixels.swapaxes(0, 1) if turn > 4 else pixels
    return np.ascontiguousarray(pixels[:: -1 if turn in (3, 4, 7, 8) else 1, :: -1 if turn in (2, 3, 6, 7) else 1])


def encode(pixels: np.ndarray) -> bytes:
    """As PNG, which loses nothing."""
    if pixels.dtype != np.uint8 and pixels.shape[2] != 1:
        raise FeatureError("a 16-bit image of varying size must have one channel. Use a Tensor for more.")
    buffer = io.BytesIO()
    Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def from_pillow(image: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "TIFF" if image.mode in ("CMYK", "YCbCr") else "PNG", exif=image.getexif())
    return buffer.getvalue()
