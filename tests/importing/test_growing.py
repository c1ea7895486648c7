import os

import pytest

import nock
from tests.builders import parquet, picture, plain, write


def spoil(path):
    """Other bytes, with the same size and time, so that reading the file again would show."""
    status = path.stat()
    path.write_bytes(b"\xff" * status.st_size)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_only_new_pictures_are_read_and_classes_keep_their_ids(tmp_path, capsys):
    write(tmp_path, {"cat/1.png": picture(size=(3, 3)), "dog/2.png": picture(size=(4, 4))})
    before = plain(nock.load(tmp_path, "train", with_path=True))
    spoil(tmp_path / "cat/1.png")
    write(tmp_path, {"bird/3.png": picture(size=(5, 5))})
    with pytest.warns(UserWarning, match=r"ClassLabel\(names=\['cat', 'dog', 'bird'\]\)"):
        rows, info = nock.load(tmp_path, "train", with_path=True, with_info=True)
    assert plain(rows)[:2] == before and (rows[2]["label"], rows[2]["path"]) == (2, "bird/3.png")
    assert info.metadata["import"]["class_counts"] == {"train": {"cat": 1, "dog": 1, "bird": 1}}
    assert "New classes: bird" in capsys.readouterr().err
    (tmp_path / "cat/1.png").unlink()
    with pytest.warns(UserWarning, match="renumbered: bird from 2 to 0.*To pin them"):
        assert len(nock.load(tmp_path, "train", with_path=True)) == 2


@pytest.mark.parametrize(
    "suffix, content",
    [
        ("csv", lambda n, kind: f"n,kind\n{n},{kind}\n"),
        ("jsonl", lambda n, kind: f'{{"n": {n}, "kind": "{kind}"}}\n'),
        ("parquet", lambda n, kind: parquet({"n": [n], "kind": [kind]})),
    ],
)
def test_only_new_tables_are_read_unless_a_type_widens(tmp_path, capsys, suffix, content):
    def load(**options):
        return plain(next(iter(nock.load(tmp_path, "train", label="kind", with_path=True, **options).batch(9))))

    for day in (1, 2, 3):
        write(tmp_path, {f"day{day}.{suffix}": content(day, "aab"[day - 1])})
        assert load()["n"] == [1, 2, 3][:day]
        spoil(tmp_path / f"day{day}.{suffix}")
    assert load() == {"n": [1, 2, 3], "kind": [0, 0, 1], "path": [f"day{day}.{suffix}" for day in (1, 2, 3)]}
    write(tmp_path, {f"day{day}.{suffix}": content(day, "a") for day in (1, 2, 3)})
    assert load() == load(streaming=True)
    write(tmp_path, {f"day4.{suffix}": content(4.5, "a")})
    assert load()["n"] == [1, 2, 3, 4.5]
    assert "'n' was Scalar(dtype=int64), and is now Scalar(dtype=float64)" in capsys.readouterr().err


def test_added_columns_do_not_clash_with_those_of_json_lines(tmp_path):
    write(tmp_path, {"year=2020/a.jsonl": '{"path": "x"}\n', "year=2021/a.jsonl": '{"path": "y"}\n'})
    expected = {"path": ["x", "y"], "year": [2020, 2021], "file_path": ["year=2020/a.jsonl", "year=2021/a.jsonl"]}
    assert plain(nock.load(tmp_path, "train", with_path=True)[:]) == expected


@pytest.mark.parametrize("mark", ["-1", "NA"])
def test_a_mark_of_no_label_in_a_new_file_is_no_class(tmp_path, mark):
    folder = write(tmp_path / "rows", {"a.csv": "x,y\n" + "1,0\n2,1\n" * 10})
    nock.load(folder, label="y")
    rows = nock.load(write(folder, {"b.csv": f"x,y\n3,{mark}\n"}), "train", label="y")
    assert rows[20]["y"] == -1 and rows.features["y"].names == ["0", "1"]
