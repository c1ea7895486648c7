"""Recordings, stored as samples."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from nock.errors import InvalidValueError, require, whole_number
from nock.features.feature import Feature, FeatureError, dtype_name
from nock.features.media import file_bytes
from nock.features.registry import register
from nock.features.types.tensor import Tensor

MAX_SAMPLES = 2**30


@register
class Audio(Tensor):
    """Samples of shape (frames,) or (frames, channels), written as an array, a path, an open file or bytes.

    A float dtype gives values from -1 to 1, and an integer dtype the file's own. Nothing is resampled or mixed down:
    a file that differs from `sample_rate` or `shape` is an error. Anything but 16-bit WAV needs `nock[audio]`.
    """

    from_files, length_unit = True, "samples"

    def __init__(
        self,
        *,
        file_format: str | None = None,
        shape: Any = (None,),
        dtype: Any = np.int64,
        sample_rate: int | None = None,
        doc: str | None = None,
    ) -> None:
        super().__init__(shape=shape, dtype=dtype, doc=doc)
        if len(self._shape) not in (1, 2) or self._is_text:
            raise InvalidValueError(f"Audio holds numbers, of shape (frames,) or (frames, channels), not {shape}.")
        self.sample_rate = None if sample_rate is None else whole_number("sample_rate", sample_rate, 1)

    def encode_example(self, value: Any) -> Any:
        found = file_bytes(value)
        if found is None:
            return super().encode_example(value)
        try:
            samples, rate = read(found[0], floats=self._dtype.kind == "f")
            if self.sample_rate not in (None, rate):
                raise FeatureError(f"its rate is {rate} Hz, but {self.sample_rate} was declared")
            return super().encode_example(samples[:, 0] if len(self._shape) == samples.shape[1] == 1 else samples)
        except FeatureError as error:
            raise FeatureError(f"not usable as audio: {error.problem.rstrip('.')}.", place=found[1]) from None

    encode_column = Feature.encode_column

    def json_arguments(self) -> dict[str, Any]:
        return {"shape": self._shape, "dtype": dtype_name(self._dtype), "sample_rate": self.sample_rate}

    def shown_as(self, value: Any) -> tuple[str, Any] | None:
        return ("audio", (value, self.sample_rate)) if self.sample_rate else None


def read(data: bytes, *, floats: bool) -> tuple[np.ndarray, int]:
    """Frames x channels, and the rate."""
    if not data:
        raise FeatureError("it is empty")
    if data[:4] != b"RIFF" or data[12:16] + data[20:22] + data[34:36] != b"fmt \x01\x00\x10\x00":
        return _read_any(data, floats)
    import wave

    try:
        with wave.open(io.BytesIO(data)) as file:
            frames, channels, rate = file.getnframes(), file.getnchannels(), file.getframerate()
            raw = file.readframes(min(frames, len(data)))
    except (wave.Error, EOFError, RuntimeError) as error:
        raise FeatureError(str(error) or "its header is cut off") from None
    # A recorder that writes to a pipe cannot know the length, and declares the largest.
    if len(raw) < frames * channels * 2 < 0x7FFF0000:
        raise FeatureError(f"it is cut off after {len(raw) // (2 * channels)} of {frames} frames")
    samples = np.frombuffer(raw, np.int16, len(raw) // (2 * channels) * channels).reshape(-1, channels)
    return (samples / np.float32(32768) if floats else samples), rate


def _read_any(data: bytes, floats: bool) -> tuple[np.ndarray, int]:
    soundfile = require("soundfile", "Audio other than 16-bit WAV", "audio")
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as file:
            if file.frames * file.channels > MAX_SAMPLES:
                raise FeatureError(f"it has more than {MAX_SAMPLES:,} samples")
            if floats:
                return file.read(dtype="float32", always_2d=True), file.samplerate
            if file.subtype in ("FLOAT", "DOUBLE"):
                raise FeatureError("its samples are floats. Declare dtype=np.float32")
            bits = {"PCM_S8": 8, "PCM_U8": 8, "PCM_24": 24, "PCM_32": 32}.get(file.subtype, 16)
            return file.read(dtype="int32", always_2d=True) >> (32 - bits), file.samplerate
    except soundfile.SoundFileError as error:
        raise FeatureError(getattr(error, "error_string", str(error))) from None
