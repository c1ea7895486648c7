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


def test_spans_of_every_length_around_a_cache_line_and_a_page_are_copied_whole():
    rng = np.random.default_rng(0)
    part, lengths = rng.integers(0, 255, 9000, np.uint8), rng.permutation([*range(200), *range(4030, 4100)])
    begin = rng.integers(0, len(part) - lengths + 1)
    both("take_spans", lambda: np.zeros(lengths.sum(), np.uint8), [part], None, begin, begin + lengths, 1)


spans = st.lists(st.tuples(st.integers(-1, 2), st.integers(-1, 9), st.integers(0, 4)), min_size=1, max_size=5)
good_spans = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=40)


def bounds(places):
    which, begin, lengths = np.array(places, np.int64).T.copy()
    return which, begin, begin + lengths


@given(spans | good_spans, st.integers(0, 5), st.sampled_from([0, 7]))
def test_pad_spans(places, width, fill):
    parts = [np.arange(8, dtype=np.int32), np.arange(10, 20, dtype=np.int32)]
    both(
        "pad_spans", lambda: np.empty((len(places), width), np.int32), parts, *bounds(places), np.array(fill, np.int32)
    )


@given(spans | good_spans, st.booleans())
def test_decode_and_touch_spans(places, is_text):
    parts, results = [np.frombuffer(text.encode(), np.uint8) for text in ("abc\0efgh", "aaé你🙂")], []
    for module in (kernel.load("rows"), rows):
        for call, last in ((module.decode_spans, is_text), (module.touch_spans, 1)):
            try:
                results.append(call(parts, *bounds(places), last))
            except (IndexError, UnicodeDecodeError) as error:
                results.append(type(error))
    assert results[:2] == results[2:]


@given(st.lists(st.lists(st.integers(-1, 4) | st.integers(0, 2), max_size=4), min_size=1, max_size=4))
def test_number_segments(packed):
    lengths, counts = np.array([n for row in packed for n in row], np.int64), np.array(list(map(len, packed)))
    shape = len(packed), 8
    both("number_segments", lambda: np.empty(shape, np.int32), lengths, counts, np.empty(shape, np.int32))
    ids = [np.zeros(shape, np.int32), np.ones(shape, np.int32)]
    if min(lengths, default=0) >= 0 and max(map(sum, packed)) <= 8:
        for module, out in zip((kernel.load("rows"), rows), ids, strict=True):
            module.number_segments(lengths, counts, out, np.empty(shape, np.int32))
        assert (ids[0] == ids[1]).all()


@given(*[st.integers(1, 70)] * 4, st.integers(1, 4), st.booleans())
def test_resample(height, width, new_height, new_width, channels, crop):
    image = np.random.default_rng(width).integers(0, 256, (height, width, channels), np.uint8)
    found = transforms.resize(image, (new_height, new_width), crop=crop)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transforms.windows, "_pixels", pixels)
        assert (transforms.resize(image, (new_height, new_width), crop=crop) == found).all()


@given(
    st.lists(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=4), max_size=4),
    st.sampled_from([1.0, "1", None, 2**63]),
)
def test_take_lists(lists, last):
    expected = [number for row in lists for number in row]
    for module in (kernel.load("rows"), rows):
        module.take_lists(lists, out := np.empty(len(expected), np.int64))
        assert out.tolist() == expected
        with pytest.raises(OverflowError if last == 2**63 else TypeError):
            module.take_lists([*lists, [last]], np.empty(len(expected) + 1, np.int64))
        with pytest.raises(IndexError):
            module.take_lists([*lists, [0]], out)
