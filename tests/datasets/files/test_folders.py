import numpy as np
import pytest

import nock
from tests.builders import picture, plain, sound, tar, write, zipped

COLOURS = {"a": (255, 0, 0), "b": (0, 255, 0), "c": (0, 0, 255)}
PHOTOS = {
    f"{split}/{name}/{n}.PNG": picture(COLOURS[name])
    for split, names in (("train", "abc"), ("test", "ac"))
    for name in names
    for n in (1, 2)
}
STRAYS = dict.fromkeys(
    [
        ".DS_Store",
        "train/.ipynb_checkpoints/1.png",
        "train/a/._1.png",
        "__MACOSX/train/a/._1.png",
        "train/b/Thumbs.db",
        "train/notes.txt",
    ],
    b"junk",
)


@pytest.mark.parametrize("pack", [None, tar, zipped])
def test_classes_keep_their_ids_across_splits_and_strays_add_nothing(tmp_path, capsys, pack):
    name = "photos" if pack is None else "photos.zip" if pack is zipped else "photos.tar.gz"
    files = {f"photos/{path}": content for path, content in (PHOTOS | STRAYS).items()}
    splits, info = nock.load(
        write(tmp_path, {name: pack(files)} if pack else files) / name, with_info=True, as_supervised=True
    )
    assert info.features["label"].names == ["a", "b", "c"]
    assert {split: sorted(labels) for split, data in splits.items() for _, labels in [data[:]]} == {
        "train": [0, 0, 1, 1, 2, 2],
        "test": [0, 0, 2, 2],
    }
    assert all(image[0, 0].argmax() == label for data in splits.values() for image, label in data)
    said = capsys.readouterr().err
    assert "In test: a (2), c (2)" in said and "Missing from test: b" in said and "Ignored 6 files" in said


def test_unreadable_pictures_fail_at_import_or_are_listed_and_left_out(tmp_path, capsys):
    jpeg = picture(size=(300, 300), form="JPEG")
    write(tmp_path, {"a/good.jpg": jpeg, "a/empty.jpg": b"", "b/cut.jpg": jpeg[:-500], "b/good.png": picture()})
    with pytest.raises(nock.NockError, match=r"(?s)2 files.*empty.jpg.*cut.jpg"):
        nock.load(tmp_path)
    dataset, info = nock.load(tmp_path, "train", skip_unreadable=True, with_info=True)
    assert len(dataset) == info.splits["train"].num_examples == 2
    assert (
        list(info.metadata["import"]["unreadable"]) == ["a/empty.jpg", "b/cut.jpg"]
        and "b/cut.jpg" in capsys.readouterr().err
    )


def test_a_table_beside_the_files_gives_columns(tmp_path):
    table = "file_name;colour;weight\nimages\\a.png;red;1,5\nimages/c.png;blue;2\n"
    write(
        tmp_path, {"metadata.csv": table, **{f"images/{name}.png": picture(colour) for name, colour in COLOURS.items()}}
    )
    dataset, info = nock.load(tmp_path, "train", label="colour", with_info=True)
    assert sorted((row["colour"], row["weight"], row["image"][0, 0].argmax()) for row in dataset) == [
        (0, 2, 2),
        (1, 1.5, 0),
    ]
    assert info.supervised_keys == ("image", "colour") and info.metadata["import"]["ignored"] == [
        "images/b.png (in no table)"
    ]


def test_recordings_and_documents(tmp_path):
    write(
        tmp_path,
        {"s/no/1.wav": sound([16384]), "s/yes/1.wav": sound([0, 0]), "t/10/1.txt": "ten\nlines", "t/9/1.txt": "nine"},
    )
    sounds, info = nock.load(tmp_path / "s", "train", with_info=True, as_supervised=True)
    assert sorted(plain(sounds)) == [[[0, 0], 1], [[0.5], 0]] and info.features["audio"].sample_rate == 8000
    assert sorted(plain(nock.load(tmp_path / "t", "train", as_supervised=True))) == [["nine", 0], ["ten\nlines", 1]]


def test_a_new_picture_is_noticed_and_nothing_is_written_beside_it(tmp_path):
    write(tmp_path, {"1.png": picture()})
    assert list(nock.load(tmp_path, "train")[0]) == ["image"]
    write(tmp_path, {"2.png": picture(size=(3, 3))})
    assert isinstance(nock.load(tmp_path, "train")[:]["image"], nock.Ragged)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["1.png", "2.png"]


def test_real_archives(shared):
    splits = nock.load(shared / "samples" / "cifar_folder.zip", batch_size=-1)
    assert (
        splits["train"]["image"].shape == (2000, 32, 32, 3)
        and np.bincount(splits["test"]["label"]).tolist() == [100] * 10
    )
    photos = nock.load(shared / "samples" / "photos.tar", "train", decoders={"image": nock.decode.Resize(224)})
    assert photos[:]["image"].shape == (200, 224, 224, 3)
