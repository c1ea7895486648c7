"""Each C module gives exactly what its Python twin specifies."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from nock import kernel, transforms
from nock.encoders import SubwordTextEncoder, pieces
from nock.kernel import pixels, rows, subwords

pytestmark = pytest.mark.skipif(kernel.in_use() != "C", reason="the C kernel is not built")
BITS = ["a", "b", "ab", " ", "_", "\\&undsc", "\\", "<a>", "é", "你", "🙂", "\n", ".", "abababababababababab"]
texts = st.lists(st.sampled_from(BITS) | st.text(max_size=3), max_size=25).map("".join)
entries = st.lists(st.lists(st.sampled_from(BITS), min_size=1, max_size=3).map("".join), max_size=15)


def both(name, make_out, *arguments):
    results = []
    for module in (kernel.load("rows"), rows):
        out = make_out()
        try:
            getattr(module, name)(*arguments, out)
            results.append(out.tolist())
        except IndexError:
            results.append("out of range")
    assert results[0] == results[1]
    return results[0]


@given(entries, st.lists(texts, max_size=4))
def test_subwords(vocabulary, batch):
    fast = SubwordTextEncoder(vocabulary)
    found = [fast.encode(text) for text in batch], fast.encode_batch(batch).tolist()
    counted = pieces.subwords.count(fast._compiled, tuple(batch))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "subwords", subwords)
        slow = SubwordTextEncoder(vocabulary)
        assert found == ([slow.encode(text) for text in batch], slow.encode_batch(batch).tolist())
        assert counted == subwords.count(slow._compiled, batch)


@given(st.integers(0, 61), st.integers(-1, 1), st.binary(min_size=32, max_size=32))
def test_permute(power, nudge, keys):
    length = max(1, 2**power + nudge)
    positions = np.arange(max(0, length - 600), length)
    found = both("permute", lambda: np.empty_like(positions), positions, length, keys)
    assert len(set(found)) == len(found) and all(0 <= row < length for row in found)


@given(st.lists(st.tuples(st.integers(-1, 3), st.integers(-1, 6)), max_size=9), st.sampled_from([1, 2, 4, 8, 9, 784]))
def test_take(places, width):
    parts = [np.random.default_rng(size).integers(0, 255, (size, width), np.uint8) for size in (6, 0, 4)]
    which, local = np.array(places, np.int64).reshape(-1, 2).T.copy()
    both("take", lambda: np.empty((len(places), width), np.uint8), parts, which, local)


@given(st.lists(st.integers(-1, 11), min_size=1, max_size=6), st.integers(0, 5), st.booleans())
def test_pad(offsets, width, rising):
    bounds = np.array(sorted(offsets) if rising else offsets)
    if len(bounds) > 1:
        both(
            "pad",
            lambda: np.empty((len(bounds) - 1, width), np.int32),
            np.arange(10, dtype=np.int32),
            bounds,
            np.array(7, np.int32),
        )


@given(*[st.integers(1, 70)] * 4, st.integers(1, 4), st.booleans())
def test_resample(height, width, new_height, new_width, channels, crop):
    image = np.random.default_rng(width).integers(0, 256, (height, width, channels), np.uint8)
    found = transforms.resize(image, (new_height, new_width), crop=crop)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transforms.windows, "_pixels", pixels)
        assert (transforms.resize(image, (new_height, new_width), crop=crop) == found).all()
