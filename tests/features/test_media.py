import io
import struct
import zlib

import numpy as np
import pytest
import soundfile
from PIL import Image, ImageOps

import nock
from nock import features
from nock.features import pictures
from tests.builders import make, picture, sound, stored

RED = (200, 30, 30)


def test_every_colour_mode_decodes_to_the_right_rgb_in_one_batch():
    palette = io.BytesIO()
    Image.new("RGB", (120, 100), RED).quantize().save(palette, "PNG")
    forms = [("JPEG", "RGB"), ("JPEG", "CMYK"), ("PNG", "RGBA"), ("TIFF", "CMYK"), ("BMP", "RGB"), ("JPEG", "L")]
    files = [palette.getvalue(), *[picture(RED, (120, 100), form, mode) for form, mode in forms]]
    batch = stored(features.Image(shape=(100, 120, 3)), files)[:]["x"]
    assert batch.shape == (7, 100, 120, 3)
    np.testing.assert_allclose(batch[:, 50, 50], [RED] * 6 + [(81, 81, 81)], atol=3)


def test_transparency_lies_over_white_and_16_bits_are_scaled():
    clear, deep = Image.new("RGBA", (2, 2), (0, 0, 0, 0)), Image.fromarray(np.full((2, 2), 32896, np.uint16))
    assert stored(features.Image(shape=(2, 2, 3)), [clear, deep])[:]["x"][:, 0, 0].tolist() == [[255] * 3, [128] * 3]


@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_upright_as_pillow_turns_them(orientation, form):
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (16, 24, 3), np.uint8)).save(buffer, form, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(buffer)))
    np.testing.assert_allclose(pictures.decode(buffer.getvalue(), 3, np.uint8), expected, atol=2)
    assert pictures.size_of(io.BytesIO(buffer.getvalue())) == expected.shape[:2]


def test_real_photographs_of_every_orientation_look_alike(shared):
    builder = make(
        {"x": features.Image()}, {"train": [(path.name, {"x": path}) for path in shared.glob("samples/exif/*")]}
    )
    builder.download_and_prepare()
    batch = builder.as_dataset("train", decoders={"x": nock.decode.Resize((40, 60))})[:]["x"].astype(float)
    assert len(batch) == 9 and np.abs(batch - batch[0]).mean(axis=(1, 2, 3)).max() < 3


def test_decoding_can_be_skipped_or_sized():
    buffer = io.BytesIO()
    Image.radial_gradient("L").resize((640, 480)).convert("RGB").save(buffer, "JPEG")
    builder = make({"x": features.Image()}, {"train": [(0, {"x": buffer.getvalue()})]})
    builder.download_and_prepare()
    assert builder.as_dataset("train", decoders={"x": nock.decode.SkipDecoding()})[0]["x"] == buffer.getvalue()
    small = builder.as_dataset("train", decoders={"x": nock.decode.Resize((50, 70))})[0]["x"]
    np.testing.assert_allclose(small, Image.open(buffer).resize((70, 50), Image.BILINEAR), atol=4)


def test_a_picture_past_the_pixel_limit_is_refused_from_its_header():
    header = b"IHDR" + struct.pack(">IIBBBBB", 12_000, 12_000, 8, 2, 0, 0, 0)
    huge = picture()[:12] + header + struct.pack(">I", zlib.crc32(header)) + picture()[33:]
    with pytest.raises(nock.NockError, match="the limit is"), pytest.warns(Image.DecompressionBombWarning):
        features.Image().encode_example(huge)


def test_audio_keeps_its_samples_and_refuses_another_rate():
    samples, flac = [0, 16384, -32768], io.BytesIO()
    soundfile.write(flac, np.array(samples, np.int16), 8000, format="FLAC")
    files = [sound(samples), flac.getvalue()]
    assert stored(features.Audio(sample_rate=8000), files)[:]["x"].tolist() == [samples] * 2
    assert stored(features.Audio(dtype=np.float32), files)[:]["x"].tolist() == [[0, 0.5, -1]] * 2
    for file, message in ((sound(samples, 16000), "16000 Hz"), (sound(samples * 9)[:-8], "cut off")):
        with pytest.raises(nock.NockError, match=message):
            features.Audio(sample_rate=8000).encode_example(file)
