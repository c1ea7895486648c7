import io
import struct
import sys
import zlib

import numpy as np
import pytest
import soundfile
from PIL import Image, ImageOps

import nock
from nock import features
from nock.transforms import pictures
from tests.builders import make, picture, sound, stored, write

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
    assert pictures.header_of(io.BytesIO(buffer.getvalue())).size == expected.shape[:2]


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


def saved(image, form="PNG", **options):
    image.save(buffer := io.BytesIO(), form, **options)
    return buffer.getvalue()


def deep_png(pixels):
    """Pillow writes no colour of 16 bits."""
    height, width, channels = pixels.shape
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 16, [0, 4, 2, 6][channels - 1], 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)),
        b"IEND": b"",
    }
    framed = (
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks.items()
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize("size", [(2, 2), (None, None)])
def test_a_mask_with_a_palette_keeps_its_ids(size):
    mask = Image.fromarray(np.array([[0, 1], [15, 255]], np.uint8))
    mask.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    assert (
        stored(features.Image(shape=(*size, 1)), [saved(mask), mask])[:]["x"].tolist()
        == [[[[0], [1]], [[15], [255]]]] * 2
    )


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_sixteen_bits_are_kept_or_refused(tmp_path, channels):
    pixels = np.random.default_rng(0).integers(0, 65536, (3, 5, channels))
    feature = features.Image(shape=(None, None, channels), dtype=np.uint16)
    assert np.array_equal(stored(feature, [deep_png(pixels)])[0]["x"], pixels)
    with pytest.raises(nock.NockError, match="dtype=np.uint16"):
        stored(features.Image(), [deep_png(pixels)])
    if channels in (1, 3):
        assert np.array_equal(nock.load(write(tmp_path, {"1.png": deep_png(pixels)}), "train")[0]["image"], pixels)


@pytest.mark.parametrize("form", ["TIFF", "GIF", "PNG", "WEBP"])
def test_further_pages_are_not_dropped(form):
    pages = [Image.new("RGB", (4, 4), (30 * n, 0, 0)) for n in range(7)]
    with pytest.raises(nock.NockError, match="7 pages"):
        stored(features.Image(), [saved(pages[0], form, save_all=True, append_images=pages[1:], lossless=True)])


@pytest.mark.filterwarnings("ignore:.*(EXIF|Truncated)")
def test_a_cut_exif_block_and_pillows_odd_modes():
    exif = Image.Exif()
    exif[0x0112] = 1
    files = [picture(form=form, exif=exif.tobytes()[:cut]) for form in ("JPEG", "PNG", "WEBP") for cut in range(7, 24)]
    assert stored(features.Image(shape=(6, 8, 3)), files)[:]["x"][..., 0].min() > 190
    grey = features.Image(shape=(1, 1, 1), dtype=np.uint16)
    assert stored(grey, [Image.new(mode, (1, 1), 4000) for mode in "IF"])[:]["x"].ravel().tolist() == [4000, 4000]
    assert stored(features.Image(), [Image.new("LAB", (1, 1), (255, 128, 128))])[0]["x"].shape == (1, 1, 3)
    with pytest.raises(nock.NockError, match="Tensor"):
        stored(grey, [Image.new("I", (1, 1), -5)])


def test_a_dim_picture_is_shown_bright():
    assert features.Image().shown_as(np.array([[[0], [16]]], np.uint8))[1].ravel().tolist() == [0, 255]
    assert features.Image().shown_as(np.array([[[0], [200]]], np.uint8))[1].ravel().tolist() == [0, 200]


def recording(samples, form, subtype, rate=48_000):
    soundfile.write(buffer := io.BytesIO(), samples, rate, subtype, format=form)
    return buffer.getvalue()


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
def test_loud_sound_is_clipped_and_does_not_wrap(subtype):
    file = recording(np.sign(np.sin(np.arange(9600) / 20)), "OGG", subtype)
    expected = soundfile.read(io.BytesIO(file))[0]
    assert expected.max() > 1
    np.testing.assert_allclose(stored(features.Audio(), [file])[0]["x"], expected.clip(-1, 1) * 32768, atol=2)


@pytest.mark.parametrize("form", ["WAV", "WAVEX", "AIFF", "FLAC", "RF64", "W64"])
def test_a_cut_recording_is_refused(form):
    file = recording(np.random.default_rng(0).uniform(-1, 1, 20_000), form, "PCM_24")
    assert len(stored(features.Audio(), [file])[0]["x"]) == 20_000
    with pytest.raises(nock.NockError, match="not usable as audio"):
        stored(features.Audio(), [file[:-3000]])


def test_wav_with_a_junk_chunk_or_the_extensible_header_needs_no_extra(monkeypatch):
    plain = sound([1, -2])
    files = [plain[:12] + b"JUNK\3\0\0\0abc\0" + plain[12:], recording(np.int16([1, -2]), "WAVEX", "PCM_16", 8000)]
    monkeypatch.setitem(sys.modules, "soundfile", None)
    assert stored(features.Audio(), files)[:]["x"].tolist() == [[1, -2]] * 2


def test_mixed_rates_are_kept_or_refused(tmp_path):
    files = {"a.wav": sound([1], 8000), "b.wav": sound([1], 16_000)}
    with pytest.raises(nock.NockError, match=r"rates \[8000, 16000\]"):
        stored(features.Audio(), files.values())
    rows = nock.load(write(tmp_path, files), "train", features={"audio": features.Audio()})
    assert sorted(rows[:]["sample_rate"]) == [8000, 16_000]


@pytest.mark.parametrize(("dtype", "samples"), [("int16", [1, -32768]), ("float32", [0.25, -1.5])])
def test_sound_that_is_not_decoded_is_a_wav_file(dtype, samples):
    builder = make({"x": features.Audio(dtype=dtype, sample_rate=8000)}, {"train": [(0, {"x": samples})]})
    builder.download_and_prepare()
    file = builder.as_dataset("train", decoders={"x": nock.decode.SkipDecoding()})[0]["x"]
    found, rate = soundfile.read(io.BytesIO(file), dtype=dtype)
    assert (found.tolist(), rate) == (samples, 8000)
