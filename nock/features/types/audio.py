"""Recordings, stored as samples."""

from __future__ import annotations

import io
import re
import struct
from typing import Any

import numpy as np

from nock.columns import Blobs, Column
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
    _rates: set[int] | None = None  # Those met in a build that has nowhere to keep them.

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
            if self._rates is not None and len(rates := self._rates.union([rate])) > 1:
                raise FeatureError(
                    f"the recordings have the rates {sorted(rates)}, which would be lost. Give them one rate and "
                    "declare it as sample_rate=, or keep each one's in a column with 'rate' in its name"
                )
            if self._rates is not None:
                self._rates.add(rate)
            return super().encode_example(samples[:, 0] if len(self._shape) == samples.shape[1] == 1 else samples)
        except FeatureError as error:
            raise FeatureError(f"not usable as audio: {error.problem.rstrip('.')}.", place=found[1]) from None

    encode_column = Feature.encode_column

    def begin_build(self, names: list[str]) -> None:
        if not any(re.search("rate|(?<![a-z])(sr|fs|hz)(?![a-z])", name.lower()) for name in names):
            self._rates = set()

    def end_build(self) -> None:
        vars(self).pop("_rates", None)

    def as_files(self, stored: Any) -> Column | None:
        if self.sample_rate is None:
            raise InvalidValueError("SkipDecoding gives a WAV file, which needs Audio(sample_rate=...).")
        rows: Any = self.decode_column(stored)
        return Blobs.join([as_wav(samples, self.sample_rate) for samples in rows]).decode()

    def json_arguments(self) -> dict[str, Any]:
        return {"shape": self._shape, "dtype": dtype_name(self._dtype), "sample_rate": self.sample_rate}

    def on_the_hub(self) -> dict[str, Any] | None:
        return {"_type": "Audio", "sampling_rate": self.sample_rate} if self.sample_rate else None

    def shown_as(self, value: Any) -> tuple[str, Any] | None:
        return ("audio", (value, self.sample_rate)) if self.sample_rate else None


def read(data: bytes, *, floats: bool) -> tuple[np.ndarray, int]:
    """Frames x channels, and the rate."""
    if not data:
        raise FeatureError("it is empty")
    chunks = _wav_chunks(data)
    form = bytes(chunks.get(b"fmt ", b""))
    if len(form) < 16 or b"data" not in chunks:
        return _read_any(data, floats)
    encoding, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", form)
    if not (channels and bits == 16 and (encoding == 1 or (encoding == 0xFFFE and form[24:26] == b"\1\0"))):
        return _read_any(data, floats)
    raw = chunks[b"data"]
    samples = np.frombuffer(raw, "<i2", len(raw) // (2 * channels) * channels).reshape(-1, channels)
    return (samples / np.float32(32768) if floats else samples), rate


def _wav_chunks(data: bytes) -> dict[bytes, memoryview]:
    """The chunks up to the samples. Decoders take a cut file for a short one, so that is checked here."""
    if data[:4] + data[8:12] != b"RIFFWAVE":
        return {}
    chunks, start = {}, 12
    while b"data" not in chunks:
        if start + 8 > len(data):
            raise FeatureError("its header is cut off")
        name, size = struct.unpack_from("<4sI", data, start)
        # A recorder that writes to a pipe cannot know the length, and declares the largest.
        if len(data) - start - 8 < size < 0x7FFF0000:
            raise FeatureError(f"it is cut off after {len(data) - start - 8} of {size} bytes")
        chunks[name], start = memoryview(data)[start + 8 :][:size], start + 8 + size + size % 2
    return chunks


def as_wav(samples: np.ndarray, rate: int) -> bytes:
    """Floats stay floats. Whole numbers take 16, 24 or 32 bits, as their largest needs."""
    if floats := samples.dtype.kind == "f":
        width, raw = 4, samples.astype("<f4").tobytes()
    else:
        peak = int(max(samples.max(initial=0), ~samples.astype(np.int64).min(initial=0)))
        width = min(4, max(2, peak.bit_length() // 8 + 1))
        raw = samples.astype("<i4").reshape(-1, 1).view(np.uint8)[:, :width].tobytes()
    channels = samples.shape[1] if samples.ndim > 1 else 1
    form = struct.pack(
        "<HHIIHH", 3 if floats else 1, channels, rate, rate * channels * width, channels * width, 8 * width
    )
    return struct.pack("<4sI8sI16s4sI", b"RIFF", 36 + len(raw), b"WAVEfmt ", 16, form, b"data", len(raw)) + raw


def _read_any(data: bytes, floats: bool) -> tuple[np.ndarray, int]:
    soundfile = require("soundfile", "Audio other than 16-bit WAV", "audio")
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as file:
            if file.frames * file.channels > MAX_SAMPLES:
                raise FeatureError(f"it has more than {MAX_SAMPLES:,} samples")
            if not floats and file.subtype in ("FLOAT", "DOUBLE"):
                raise FeatureError("its samples are floats. Declare dtype=np.float32")
            # A lossy codec overshoots on loud sound, and the library's own integers would wrap around.
            lossy = file.format in ("OGG", "MP3")
            samples = file.read(dtype="float32" if floats or lossy else "int32", always_2d=True)
            if file.format != "WAV" and (_is_cut(file.extra_info) or (not lossy and len(samples) < file.frames)):
                raise FeatureError("it is cut off")
            if not floats and lossy:
                samples = np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16)
            elif not floats:
                samples >>= 32 - {"PCM_S8": 8, "PCM_U8": 8, "PCM_24": 24, "PCM_32": 32}.get(file.subtype, 16)
            return samples, file.samplerate
    except soundfile.SoundFileError as error:
        raise FeatureError(getattr(error, "error_string", str(error))) from None


def _is_cut(log: str) -> bool:
    """libsndfile reads what there is, and only notes in its log that the header promised more."""
    sizes = re.findall(r"(?:SSND|data|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)", log)
    return any(int(found) + 1 < int(declared) < 0x7FFF0000 for declared, found in sizes)
