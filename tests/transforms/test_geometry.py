import io
import struct

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image, ImageOps

import nock
from nock import Ragged, features, transforms
from nock.transforms import jpeg
from tests.builders import picture, plain, stored, write

STEPS = {
    "resize": lambda image, rng, **more: transforms.resize(image, (90, 70), **more),
    "fit": lambda image, rng, **more: transforms.resize(image, 80, shorter_side=True, **more),
    "fill": lambda image, rng, **more: transforms.resize(image, 64, crop=True, **more),
    "centre": lambda image, rng, **more: transforms.center_crop(image, 30, **more),
    "crop": lambda image, rng, **more: transforms.random_crop(image, 35, rng, padding=6, **more),
    "flip": lambda image, rng, **more: transforms.flip(image, **more),
    "random flip": lambda image, rng, **more: transforms.random_flip(image, rng, **more),
    "imagenet": lambda image, rng, **more: transforms.random_resized_crop(image, 96, rng, flip=True, **more),
}


def scene():
    mask, boxes = np.zeros((40, 60, 1), np.uint8), np.array([[2, 3, 12, 13], [20, 25, 36, 40], [5, 48, 15, 58]])
    for number, (top, left, bottom, right) in enumerate(boxes, 1):
        mask[top:bottom, left:right] = 60 * number
    return mask.repeat(3, 2), mask, boxes / [40, 60, 40, 60]


@pytest.mark.parametrize("step", STEPS)
@given(seed=st.integers(0, 1000))
def test_masks_and_boxes_move_with_their_picture(step, seed):
    pixels, mask, boxes = scene()
    image, ids, moved, kept = STEPS[step](pixels, np.random.default_rng(seed), masks=mask, boxes=boxes)
    assert np.array_equal(image, STEPS[step](pixels, np.random.default_rng(seed)))
    assert set(np.unique(ids)) <= {0, 60, 120, 180} and (np.abs(image[..., :1].astype(int) - ids) < 30).mean() > 0.85
    assert [60 * n in ids for n in (1, 2, 3)] == kept.tolist()
    for number, box in zip(np.flatnonzero(kept) + 1, moved, strict=True):
        rows, columns, _ = np.nonzero(ids == 60 * number)
        np.testing.assert_allclose(
            box * (ids.shape[:2] * 2), [rows.min(), columns.min(), rows.max() + 1, columns.max() + 1], atol=0.51
        )


@pytest.mark.parametrize("step", STEPS)
def test_a_batch_moves_as_its_rows_do(step):
    pixels, mask, boxes = scene()
    batch = STEPS[step](
        np.stack([pixels] * 5),
        np.random.default_rng(0),
        masks=np.stack([mask[..., 0]] * 5),
        boxes=Ragged.from_rows([boxes] * 5),
    )
    for image, ids, moved, kept in zip(*batch, strict=True):
        assert (np.abs(image[..., 0].astype(int) - ids) < 30).mean() > 0.85
        assert [60 * n in ids for n in (1, 2, 3)] == kept.tolist() and len(moved) == kept.sum()


def smooth(size, **options):
    coarse = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    Image.fromarray(coarse).resize(size, Image.BICUBIC).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"subsampling": 0}])
@pytest.mark.parametrize("size, most", [((301, 203), 1), ((1501, 1003), 3)])
def test_a_crop_from_bytes_has_pillows_pixels(size, most, options):
    data = smooth(size, **options)
    whole = np.arange(size[0] * size[1]).reshape(size[::-1])
    for seed in range(6):
        crop = transforms.random_resized_crop(data, 224, np.random.default_rng(seed))
        places = transforms.random_resized_crop(data, size[::-1], np.random.default_rng(seed), masks=whole).masks
        (top, left), (bottom, right) = divmod(places[0, 0], size[0]), divmod(places[-1, -1], size[0])
        expected = (
            Image.open(io.BytesIO(data)).crop((left, top, right + 1, bottom + 1)).resize((224, 224), Image.BILINEAR)
        )
        assert np.abs(crop.astype(int) - expected).mean() < 0.4 * most


def test_only_the_rows_down_to_the_crop_are_decoded_and_a_cut_file_is_refused():
    data = smooth((320, 480))
    top = jpeg.top_rows(data, jpeg.plain_frame(data), 100, 1)
    assert len(top) == 128 and np.array_equal(top[:100], np.asarray(Image.open(io.BytesIO(data)))[:100])
    with pytest.raises(nock.NockError, match="truncated"):
        transforms.random_resized_crop(data[: len(data) // 4], 8, np.random.default_rng(0), scale=(0.9, 1))


def test_a_crop_from_bytes_is_upright(shared):
    files = [(shared / f"samples/exif/Landscape_{n}.jpg").read_bytes() for n in range(1, 9)]
    crops = np.array([transforms.random_resized_crop(data, 32, np.random.default_rng(1)) for data in files], int)
    assert np.abs(crops - crops[0]).mean(axis=(1, 2, 3)).max() < 8


def exif_with(*entries):
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)


@pytest.mark.parametrize(
    "options",
    [
        {"exif": exif_with(struct.pack("<HHII", 0x0112, 3, 1, 6))},
        {"exif": exif_with(struct.pack("<HHII", 0x0112, 4, 1, 6))},
        {"exif": exif_with(), "xmp": b'<rdf:Description tiff:Orientation="6"/>'},
        {"exif": exif_with(), "xmp": b"<tiff:Orientation>6</tiff:Orientation>"},
    ],
)
def test_every_way_to_read_a_jpeg_turns_it_as_pillow_does(options):
    data = smooth((96, 64), **options)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert upright.shape == (96, 64, 3)
    np.testing.assert_array_equal(features.Image().pixels(data), upright)
    crops = [transforms.random_resized_crop(each, 64, np.random.default_rng(1)) for each in (data, upright)]
    np.testing.assert_array_equal(*crops)


def test_channels_go_first():
    images = np.random.default_rng(0).integers(0, 256, (2, 5, 6, 3), np.uint8)
    out = transforms.normalize(images, (0.1, 0.2, 0.3), (1, 2, 3), channels_first=True)
    assert out.flags.c_contiguous
    np.testing.assert_allclose(out, ((images / 255 - (0.1, 0.2, 0.3)) / (1, 2, 3)).transpose(0, 3, 1, 2), atol=1e-6)


def test_large_photographs_are_shrunk_once(tmp_path):
    write(tmp_path, {"a/1.jpg": (large := smooth((1200, 800))), "b/2.png": picture(size=(90, 120))})
    rows = nock.load(tmp_path, "train", features={"image": features.Image(max_side=300)}).sort("label")
    assert [row["image"].shape for row in rows] == [(200, 300, 3), (120, 90, 3)]
    assert (
        np.abs(rows[0]["image"].astype(int) - Image.open(io.BytesIO(large)).resize((300, 200), Image.BILINEAR)).mean()
        < 3
    )
    fitted = nock.load(tmp_path, "train", decoders={"image": nock.decode.Resize(60, shorter_side=True)}).sort("label")
    assert [row["image"].shape for row in fitted] == [(60, 90, 3), (80, 60, 3)]


@pytest.mark.parametrize("mode", ["P", "L", "RGB"])
def test_a_mask_keeps_its_ids(mode, tmp_path):
    ids = scene()[1][..., 0]
    image = Image.fromarray(ids).convert(mode)
    if mode == "P":
        image.putpalette([255 - n for n in range(256) for _ in range(3)])
    image.save(file := io.BytesIO(), "PNG")
    rows = stored(features.LabeledImage(labels=256), [file.getvalue()])
    assert np.array_equal(rows[0]["x"][..., 0], ids)
    nock.save(rows, tmp_path)
    small = nock.load(tmp_path, "train", decoders={"x": nock.decode.Resize(17)})
    assert np.unique(small[0]["x"]).tolist() == [0, 60, 120, 180] and small.features["x"].num_classes == 256


def test_a_builders_boxes_stay_on_a_picture_that_exif_turns():
    (exif := Image.Exif())[0x0112] = 6
    row = {"image": picture(size=(200, 100), form="JPEG", exif=exif), "box": features.BBox(0, 0.1, 0.5, 1)}
    (read,) = stored({"image": features.Image(), "box": features.BBoxFeature()}, [row])
    assert read["x"]["image"].shape == (100, 200, 3) and plain(read["x"]["box"]) == pytest.approx(row["box"])
    assert stored(features.Image(), [row["image"]])[0]["x"].shape == (200, 100, 3)
    with pytest.raises(nock.NockError, match="fractions from 0 to 1"):
        stored(features.BBoxFeature(), [[10, 10, 20, 20]])
