import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image

from nock import Ragged, transforms

BATCH = np.random.default_rng(0).integers(0, 256, (40, 9, 12, 3), np.uint8)
sides = st.integers(1, 60)


@given(sides, sides, sides, sides)
def test_resize_agrees_with_pillow(height, width, new_height, new_width):
    image = np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)
    expected = Image.fromarray(image).resize((new_width, new_height), Image.BILINEAR)
    np.testing.assert_allclose(transforms.resize(image, (new_height, new_width)), np.asarray(expected, int), atol=1)


def test_a_batch_is_its_images_one_by_one():
    photos = Ragged.from_rows([BATCH[0], BATCH[1, :7, :8]])
    for change in (
        lambda x: transforms.resize(x, 5, crop=True),
        lambda x: transforms.center_crop(x, 4),
        transforms.flip,
    ):
        for images in (BATCH, photos):
            assert change(images).tolist() == [change(image).tolist() for image in images]
    assert (transforms.center_crop(BATCH, (3, 4)) == BATCH[:, 3:6, 4:8]).all()


def test_normalize():
    found = transforms.normalize(BATCH, [0.1, 0.2, 0.3], [0.5, 0.6, 0.7])
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, (BATCH / 255 - [0.1, 0.2, 0.3]) / [0.5, 0.6, 0.7], atol=1e-6)
    np.testing.assert_allclose(transforms.normalize(BATCH, 0.5, 0.25), (BATCH / 255 - 0.5) / 0.25, atol=1e-6)


def test_each_image_gets_a_draw_of_its_own():
    rng = np.random.default_rng(0)
    flipped = transforms.random_flip(BATCH, rng)
    kept = (flipped == BATCH).all(axis=(1, 2, 3))
    assert 5 < kept.sum() < 35 and (flipped[~kept] == BATCH[~kept, :, ::-1]).all()
    corners = [
        next((y, x) for y in range(3) for x in range(6) if (image[y : y + 7, x : x + 7] == crop).all())
        for image, crop in zip(BATCH, transforms.random_crop(BATCH, 7, rng), strict=True)
    ]
    assert len(set(corners)) > 10
    with pytest.raises(ValueError, match="Resize it first"):
        transforms.random_crop(BATCH, 10, rng)
