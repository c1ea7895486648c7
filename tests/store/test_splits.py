import json

import pytest
from hypothesis import given, strategies as st

import nock
from nock.store import splits
from nock.store.splits import SplitInfo
from tests.builders import numbers


def rows(split, **sizes):
    ranges = splits.ranges(split, {name: SplitInfo(name, size) for name, size in sizes.items()})
    return [(name, row) for name, start, stop in ranges for row in range(start, stop)]


def test_the_reference_cases(shared):
    reference = json.loads((shared / "reference" / "split_cases.json").read_text())
    for case in reference["cases"]:
        for name, expected in case["expected"].items():
            if expected == "error":
                with pytest.raises(nock.NockError):
                    rows(case["split"], **reference["sizes"][name])
            else:
                wanted = [(split, row) for split, start, stop in expected for row in range(start, stop)]
                assert rows(case["split"], **reference["sizes"][name]) == wanted, case


@given(st.integers(0, 2000), st.integers(0, 100))
def test_complementary_percentages_cover_a_split_once(size, cut):
    assert rows(f"train[:{cut}%] + train[{cut}%:]", train=size) == rows("train", train=size)


@given(st.integers(0, 300), st.integers(1, 20))
def test_even_splits_cover_once_and_differ_by_at_most_one(size, count):
    parts = [rows(part, train=size) for part in nock.even_splits("train", count)]
    assert [row for part in parts for row in part] == rows("train", train=size)
    assert max(map(len, parts)) - min(map(len, parts)) <= 1


def test_slices_read_the_rows_that_they_name():
    builder = numbers()
    train, test = (builder.as_dataset(name)[:]["id"].tolist() for name in ("train", "test"))
    head, joined, shard = builder.as_dataset(["train[:10%]", "test[-5:]+train[333:777]", "train[1shard]"])
    first, second = builder.info.splits["train"].shard_lengths[:2]
    assert head[:]["id"].tolist() == train[:100]
    assert joined[:]["id"].tolist() == test[-5:] + train[333:777]
    assert shard[:]["id"].tolist() == train[first : first + second]
    assert builder.info.splits["train[:10%]"].num_examples == 100
    assert len(builder.as_dataset(nock.Split.TRAIN + nock.Split.TEST)) == 1100


def test_a_wrong_split_suggests_the_right_one():
    with pytest.raises(KeyError, match="Did you mean 'train'"):
        rows("trian", train=1)
