import numpy as np
import pytest
from hypothesis import given, strategies as st

import nock
from nock.core import Columns
from nock.features import ClassLabel, FeaturesDict, Image, Optional, Scalar, Sequence, Tensor, Text, serial
from tests.builders import make, plain, stored

CASES = [
    (Scalar(np.uint64), [0, 2**64 - 1, 5]),
    (Scalar(bool), [True, False, True] * 5),
    (Scalar(np.float16), [0.5, -2.0, 3.0]),
    (Scalar(bytes), [b"", b"\0\xff\0", b"x"]),
    (Text(), ["", "é\0", "🙂 "]),
    (Tensor(shape=(2, 3), dtype=bool), [[[True, False, True]] * 2, [[False] * 3] * 2] * 3),
    (Tensor(shape=(None,), dtype=bool), [[True], [], [False, True]]),
    (Tensor(shape=(None, 2), dtype=np.float32), [[[1.0, 2.0]], [], [[3.0, 4.0], [5.0, 6.0]]]),
    (Tensor(shape=(None, None), dtype=np.int8), [[[1, 2]], [[1], [2], [3]], [[4]]]),
    (Tensor(shape=(2,), dtype=str), [["a", "bc"], ["", "d"], ["e", "f"]]),
    (Tensor(shape=(None,), dtype=str), [["a"], [], ["b", "c"]]),
    (Sequence(Text()), [["a"], [], ["b", "c"]]),
    (Sequence(np.int32, length=2), [[1, 2], [3, 4], [5, 6]]),
    (Sequence(Sequence(np.int64)), [[[1], []], [], [[2, 3]]]),
    (
        Sequence({"a": np.int64, "b": Text()}),
        [{"a": [1], "b": ["x"]}, {"a": [], "b": []}, {"a": [2, 3], "b": ["", "z"]}],
    ),
    (FeaturesDict({"a": {"b": np.int8}, "c": Text()}), [{"a": {"b": n}, "c": str(n)} for n in range(3)]),
    (Optional(np.int64), [1, None, 2**63 - 1]),
    (Optional(Text()), [None, "", "a"]),
    (Optional(Sequence(Optional(np.float64))), [[1.0, None], None, []]),
    (ClassLabel(names=["a", "b"]), [1, -1, 0]),
    (Image(shape=(1, 2, 1)), [[[[n], [255]]] for n in range(3)]),
    (Image(), [[[[1, 2, 3]]], [[[4, 5, 6]], [[7, 8, 9]]], [[[0, 0, 0]]]]),
]


@pytest.mark.parametrize("shard_bytes", [1, 10**6])
@pytest.mark.parametrize(("feature", "values"), CASES, ids=lambda case: " ".join(repr(case).split())[:40])
def test_values_come_back_however_they_are_read(feature, values, shard_bytes):
    dataset = stored(feature, values, max_shard_bytes=shard_bytes)
    expected = [{"x": value} for value in values]
    assert plain(dataset) == [plain(dataset[row]) for row in range(len(values))] == expected
    assert plain(dataset.batch(2).unbatch()) == plain(dataset.map(dict).batch(2).unbatch()) == expected
    assert plain(nock.Dataset.from_arrays(dataset[::-1])) == expected[::-1]
    assert plain(dataset.cache()) == plain(dataset.map(dict).cache()) == expected
    assert dataset.to_arrow().num_rows == len(values)
    assert serial.from_json(serial.to_json(feature)) == feature


@pytest.mark.parametrize(
    ("feature", "value", "message"),
    [
        (Tensor(shape=(2,), dtype=np.int32), [1, 2, 3], r"shape is \(3,\)"),
        (Scalar(np.uint8), 256, "256 does not fit uint8"),
        (Scalar(np.uint64), -1, "does not fit"),
        (Scalar(np.int64), 1.5, "1.5 does not fit"),
        (Scalar(np.int64), float("nan"), "does not fit"),
        (Scalar(np.float32), 2**24 + 1, "does not fit"),
        (Scalar(np.float32), 1e300, "does not fit"),
        (Scalar(bool), 2, "does not fit"),
        (Scalar(np.int64), None, "Optional"),
        (ClassLabel(names=["cat", "dog"]), "cta", "Unknown label 'cta'"),
        (ClassLabel(num_classes=2), 2, "outside the 2 classes"),
        (Text(), 5, "Expected text"),
        (Text(), "\ud800", "lone surrogate"),
        (Sequence(np.int8, length=2), [1], "2 were declared"),
        (Image(shape=(2, 2, 3)), np.full((2, 2, 3), 0.5), "does not fit uint8"),
    ],
)
def test_a_misfit_names_split_key_and_feature(feature, value, message):
    for source in ([("k7", {"outer": {"x": value}})], Columns({"outer": {"x": [value]}}, keys=["k7"])):
        with pytest.raises(nock.NockError, match=f"split 'dev', key 'k7', feature 'outer/x'.*{message}"):
            make({"outer": {"x": feature}}, {"dev": source}).download_and_prepare()


@pytest.mark.parametrize(
    ("example", "message"), [({}, "'x': it is missing"), ({"x": 1, "y": 2}, "Unknown feature 'y'")]
)
def test_a_missing_or_extra_field_is_an_error(example, message):
    with pytest.raises(ValueError, match=message):
        make({"x": int}, {"train": [(0, example)]}).download_and_prepare()


@given(st.integers(-(2**65), 2**65) | st.floats(), st.sampled_from(["i1", "u1", "i8", "u8", "bool"]))
def test_a_whole_number_is_stored_exactly_or_refused(value, dtype):
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if low <= value <= high and value == int(value):
        assert int(Scalar(dtype).encode_example(value)) == value
    else:
        with pytest.raises(nock.NockError):
            Scalar(dtype).encode_example(value)


def test_equal_rows_of_a_variable_feature_still_batch_as_ragged():
    dataset = stored(Sequence(np.int32), [[1, 2], [3, 4]])
    for each in (dataset, dataset.filter(bool), dataset.map(dict)):
        assert isinstance(next(iter(each.batch(2)))["x"], nock.Ragged)


def test_class_names():
    label = ClassLabel(names=["neg", "pos"])
    assert (label.str2int("pos"), label.int2str(np.int64(0)), label.num_classes) == (1, "neg", 2)
    with pytest.raises(IndexError, match="no label"):
        label.int2str(-1)


def test_a_large_integer_beside_a_float_is_not_rounded():
    stored = nock.features.Tensor(shape=(2,), dtype=np.int64).encode_example([2**62 + 1, 2.0])
    assert stored.tolist() == [2**62 + 1, 2]
