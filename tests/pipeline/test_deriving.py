import hashlib
import json
import math

import numpy as np
import pytest
from hypothesis import given, strategies as st

import nock
from nock import Dataset, features
from nock.transforms import pictures
from tests.builders import numbers, parquet, picture, plain, write


@pytest.fixture
def photos(tmp_path):
    files = {f"{'ab'[n % 2]}/{n}.jpg": picture((n, 9, 9), (120 + n, 110), "JPEG") for n in range(12)}
    return nock.load(write(tmp_path / "photos", files), "train")


@pytest.fixture
def decoded(monkeypatch, photos):
    calls, decode = [], pictures.decode
    monkeypatch.setattr(pictures, "decode", lambda *a, **k: (calls.append(1), decode(*a, **k))[1])
    return calls


def test_features_follow_every_step_that_can_know_them(photos):
    label = photos.features["label"]
    for derived in (
        photos.shuffle(seed=0).filter(lambda row: True).take(3).batch(2),
        photos.map(lambda row: {**row, "n": 1.5}),
        photos.map(lambda rows: {"label": rows["label"]}, vectorized=True),
        photos.map(lambda row: {"label": row["label"]}, num_workers=1, processes=True),
        photos.flat_map(lambda row: [{"label": row["label"], "n": n} for n in range(2)]),
        photos.rename(label="y").assign(z=1).rename(y="label").drop("image").sort("z").unique("label"),
        photos.concatenate(photos).select("label").cache(),
        Dataset.from_arrow(photos.select("label").to_arrow()),
    ):
        assert derived.features["label"] == label and label.names == ["a", "b"]
    changed = photos.map(lambda row: {"label": 1 - row["label"], "photo": row["image"], "n": "x"}).features
    assert changed == features.FeaturesDict({"label": np.int64, "photo": features.Image(), "n": features.Text()})
    assert Dataset.from_generator(lambda: [1]).features is None


def test_other_columns_are_not_decoded(photos, decoded, tmp_path):
    scored = photos.assign(score=lambda row: row["label"] * 2.0, half=lambda row: row["score"] / 2)
    labels = photos.select("label")[:]["label"]
    assert plain(scored.select("half")[:]["half"]) == plain(scored.drop("image")[:]["label"]) == plain(labels)
    assert plain(photos.assign(n=lambda rows: rows["label"] + 1, vectorized=True).select("n")[:]["n"]) == plain(
        labels + 1
    )
    assert len(photos.rename(image="x").drop("x").sort(lambda row: -row["label"])[:]["label"]) == 12
    assert len(photos.unique(lambda row: row["label"])) == 2
    nock.save(scored.filter(lambda row: row["label"] == 1).rename(image="photo"), tmp_path / "saved")
    assert not decoded
    widths = photos.assign(width=lambda row: row["image"].shape[1]).select("width")[:]["width"]
    assert sorted(widths) == list(range(120, 132)) and len(decoded) == 12


def test_a_streamed_column_that_no_function_asks_for_is_not_fetched(tmp_path, host):
    noise = [np.random.default_rng(n).bytes(10_000) for n in range(100)]
    write(tmp_path, {"rows.parquet": parquet({"n": range(100), "noise": noise})})
    rows = nock.load(f"{host.url}/rows.parquet", "train", streaming=True)
    assert rows.assign(m=lambda row: row["n"] + 1).select("m")[:]["m"].tolist() == list(range(1, 101))
    assert host.bytes_sent() < 100_000


def test_assign_takes_arrays_and_constants():
    rows = Dataset.from_arrays({"a": [1, 2, 3]}).assign(b=np.array([4, 5, 6]), c="x")
    assert plain(rows.sort("b", True)[0]) == {"a": 3, "b": 6, "c": "x"} and plain(rows.select("b")[:]) == {
        "b": [4, 5, 6]
    }
    for bad, message in (
        (lambda: rows.assign(d=[1]), "1 values"),
        (lambda: rows.shuffle(seed=0).assign(d=[1, 2, 3]), "before you shuffle"),
        (lambda: rows.rename(a="b"), "one name"),
        (lambda: rows.rename(aa="d"), "Unknown column"),
        (lambda: rows.drop("a", "b", "c"), "no column"),
        (lambda: list(rows.flat_map(lambda row: row)), "list or a generator"),
        (lambda: list(rows.filter(lambda rows: True, vectorized=True)), "booleans"),
    ):
        with pytest.raises(nock.NockError, match=message):
            bad()


@given(st.lists(st.one_of(st.integers(-3, 3).map(float), st.just(math.nan)), min_size=1), st.booleans())
def test_sort_is_stable_and_puts_gaps_last(values, descending):
    rows = Dataset.from_arrays({"x": np.array(values), "n": np.arange(len(values))})
    present = sorted((n for n, x in enumerate(values) if x == x), key=values.__getitem__, reverse=descending)
    expected = present + [n for n, x in enumerate(values) if x != x]
    for key in ("x", lambda row: row["x"]):
        assert rows.sort(key, descending)[:]["n"].tolist() == expected


VALUES = [
    1,
    "1",
    b"1",
    2**53,
    2**53 + 1,
    1.5,
    None,
    "",
    "a\0",
    "a",
    ["a", "b"],
    ["ab"],
    ["a", ["b"]],
    {"a": 1},
    [],
    "é",
    "e\u0301",
]


@given(st.lists(st.integers(0, len(VALUES) - 1), min_size=1))
def test_unique_keeps_the_first_of_equal_values_only(picks):
    rows = Dataset.from_arrays({"pick": picks, "n": np.arange(len(picks))})
    expected = [n for n, pick in enumerate(picks) if pick not in picks[:n]]
    assert rows.unique("pick")[:]["n"].tolist() == expected
    assert [row["n"] for row in rows.filter(bool).unique(lambda row: VALUES[row["pick"]])] == expected


@pytest.mark.parametrize(
    "derive, expected",
    [
        (
            lambda rows: rows.flat_map(lambda row: (int(row["id"]) for _ in range(row["id"] % 3))),
            lambda ids: [n for n in ids for _ in range(n % 3)],
        ),
        (
            lambda rows: rows.filter(lambda rows: rows["id"] % 3 > 0, vectorized=True).map(lambda row: row["id"]),
            lambda ids: [n for n in ids if n % 3],
        ),
        (
            lambda rows: (
                rows.filter(bool).filter(lambda rows: rows["id"] % 3 > 0, vectorized=True).map(lambda row: row["id"])
            ),
            lambda ids: [n for n in ids if n % 3],
        ),
    ],
)
def test_streams_resume_exactly(derive, expected):
    rows = numbers().as_dataset("test")
    whole, run = expected(rows[:]["id"].tolist()), iter(derive(rows))
    for done in range(len(whole) + 1):
        resumed = iter(derive(rows))
        resumed.load_state_dict(json.loads(json.dumps(run.state_dict())))
        assert list(resumed) == whole[done:]
        next(run, None)


def test_no_row_changes_sides_as_the_data_grows():
    def test_part(rows):
        return {int(row["id"]) for row in rows.train_test_split(0.2, key="id")[1]}

    small, large = (
        Dataset.from_arrays({"id": np.arange(2000, dtype=np.int32)}),
        Dataset.from_arrays({"id": np.arange(2200.0)[::-1]}),
    )
    assert test_part(small) == test_part(small.filter(bool)) == test_part(large) & set(range(2000))
    assert 350 < len(test_part(small)) < 450
    by_hand = [n for n in range(2000) if hashlib.sha256(b"0:s%d" % n).digest() < bytes([0x33] * 8)]
    assert sorted(test_part(small)) == by_hand


@pytest.mark.parametrize("descending", [False, True])
def test_gaps_go_last_within_lists_and_in_each_of_several_columns(descending, tmp_path):
    rows = Dataset.from_arrays(n=np.arange(4), a=np.array([3, math.nan, 1, 1]), b=[0, 0, None, 2])
    assert rows.sort(["a", "b"], descending)[:]["n"].tolist() == ([0, 3, 2, 1] if descending else [3, 2, 0, 1])
    lists = Dataset.from_arrays(n=np.arange(3), a=[[2], None, [1, 2]]).cache()
    assert lists.sort("a", descending)[:]["n"].tolist() == ([0, 2, 1] if descending else [2, 0, 1])


@pytest.mark.parametrize("narrow, wide", [(np.int64, object), ("M8[s]", "M8[ns]"), ("m8[s]", "m8[us]")])
def test_no_row_changes_sides_when_its_key_gets_a_wider_type(narrow, wide):
    ids = np.arange(100).astype(narrow)
    before, after = (
        Dataset.from_arrays(id=keys, n=np.arange(100)).train_test_split(0.5, key="id")[1][:]["n"].tolist()
        for keys in (ids, ids.astype(str).astype(object) if wide is object else ids.astype(wide))
    )
    assert before == after


def test_a_stream_splits_by_several_columns_as_a_table_does():
    rows = Dataset.from_arrays(a=np.arange(40), b=np.arange(40) % 3)
    stream = rows.filter(lambda row: True)
    assert plain(list(stream.train_test_split(0.5, key=["a", "b"])[1])) == plain(
        list(rows.train_test_split(0.5, key=["a", "b"])[1])
    )
    with pytest.raises(nock.NockError, match="'no'"):
        list(stream.train_test_split(0.5, key="no")[1])
