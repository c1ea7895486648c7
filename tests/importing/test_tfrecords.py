import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

import nock
from nock import features
from tests.builders import plain
from tests.conftest import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    root = tmp_path_factory.mktemp("tfds")
    subprocess.run(
        [sys.executable, ROOT / "tests/importing/tfds_writer.py", root, "40"], check=True, capture_output=True
    )
    return root / "everything" / "1.2.0", pickle.loads((root / "rows.pickle").read_bytes())


def as_tfds_gives_it(row):
    def encoded(value):
        if isinstance(value, dict):
            return {name: encoded(child) for name, child in value.items()}
        return (
            list(map(encoded, value))
            if isinstance(value, list)
            else value.encode()
            if isinstance(value, str)
            else value
        )

    def step(steps, n):
        return {name: step(each, n) if isinstance(each, dict) else each[n] for name, each in steps.items()}

    row = encoded(plain(row))
    return row | {"steps": [step(row["steps"], n) for n in range(len(row["steps"]["is_last"]))]}


def test_each_row_is_what_tfds_gives(prepared, host, tmp_path):
    folder, expected = prepared
    shutil.copytree(folder, tmp_path / "copy")
    for source in (folder, folder.parent, f"{host.url}/copy"):
        for split, rows in expected.items():
            ours = nock.load(source, split, streaming=True)
            assert len(ours) == len(rows)
            for row, theirs in zip(map(as_tfds_gives_it, ours), rows, strict=True):
                assert [name for name in theirs | row if row[name] != theirs[name]] == []


def test_it_is_an_ordinary_dataset_and_needs_no_tensorflow(prepared, python, tmp_path, cli):
    folder, _ = prepared
    rows, info = nock.load(folder, "train", with_info=True)
    assert (info.features["label"].names, info.features["objects"]["label"].names, info.features["mask"].names) == (
        ["b", "a"],
        ["x", "y"],
        ["sky", "sea"],
    )
    assert isinstance(info.features["steps"], features.Dataset) and info.splits["train"].shard_lengths == [13, 14, 13]
    inputs, label = nock.builder_from_directory(folder).as_dataset("test", as_supervised=True)[0]
    assert inputs["x"].shape == (4, 4, 1) and label in (0, 1)
    assert sorted(
        np.concatenate([each["id"] for each in pickle.loads(pickle.dumps(rows)).shuffle(seed=0).batch(7)])
    ) == list(range(-5, 35))
    nock.save(rows, tmp_path)
    assert plain(nock.load(tmp_path, "train")) == plain(rows)
    assert (
        python("import nock, sys; nock.load(sys.argv[1], 'test')[:]; print('tensorflow' in sys.modules)", folder)
        == "False"
    )
    assert "train (40)" in cli("info", folder).stdout and "row 2" in cli("show", folder).stdout


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda data: data[:900] + b"?" + data[901:], "fails its checksum"),
        (lambda data: data[:-9], "cut off"),
        (lambda data: b"", "has 0 rows"),
    ],
)
def test_a_damaged_record_is_named(prepared, tmp_path, damage, message):
    path = next(shutil.copytree(prepared[0], tmp_path / "copy").glob("*train*00001-of*"))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(nock.NockError, match=f"{path.name}.*{message}"):
        list(nock.load(path.parent, "train", streaming=True))
