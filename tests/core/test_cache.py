import nock
from nock import Dataset
from tests.builders import picture, plain, write


def test_other_decoders_are_another_cache(tmp_path):
    write(tmp_path, {"photos/a.png": picture(size=(200, 100)), "photos/b.png": picture(size=(100, 200))})
    caches = []
    for crop in (False, True):
        photos = nock.load(tmp_path / "photos", "train", decoders={"image": nock.decode.Resize(4, crop=crop)})
        photos.cache(tmp_path / "cache")
        caches.append((tmp_path / "cache" / "manifest.json").read_bytes())
    assert caches[0] != caches[1]


def test_a_generator_with_other_code_is_another_cache(tmp_path):
    assert plain(Dataset.from_generator(lambda: [1, 2]).cache(tmp_path)) == [1, 2]
    assert plain(Dataset.from_generator(lambda: [3, 4]).cache(tmp_path)) == [3, 4]


def test_other_default_arguments_are_another_cache(tmp_path):
    rows = Dataset.from_arrays([1])
    for n in (2, 3):
        assert plain(rows.map(lambda x, factor=n: x * factor).cache(tmp_path / "positional")) == [n]
        assert plain(rows.map(lambda x, *, factor=n: x * factor).cache(tmp_path / "keyword")) == [n]
