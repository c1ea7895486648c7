import hashlib

import numpy as np
import pytest

import nock
from nock import features
from tests.builders import make, numbers, picture, plain, stored, tar, write


def test_translations_and_episodes():
    assert plain(stored(features.Translation(["en", "de"]), [{"de": "ja", "en": "yes"}])[0]["x"]) == {
        "de": "ja",
        "en": "yes",
    }
    many = stored(features.TranslationVariableLanguages(["en", "de"]), [{"en": "c", "de": ["b", "a"]}])
    assert plain(many[0]["x"]) == {"language": ["de", "de", "en"], "translation": ["a", "b", "c"]} and many.features[
        "x"
    ].languages == ["de", "en"]
    step = {"reward": features.Scalar(np.float32, doc=features.Documentation("Gain.", "[0, 1]"))}
    episodes = stored(features.Dataset(step), [[{"reward": 0.5}] * 2])
    assert (
        plain(episodes[0]["x"]) == {"reward": [0.5, 0.5]}
        and episodes.features["x"]["reward"].doc == "Gain. Range: [0, 1]"
    )
    assert plain(stored(features.Text(optional=True), ["a", None])[:]["x"]) == ["a", None]


def test_a_feature_of_your_own_is_stored_as_its_tensors():
    class Polar(features.FeatureConnector):
        def get_tensor_info(self):
            return {"size": features.TensorInfo((), np.float64), "parts": features.TensorInfo((2,), np.float64)}

        def encode_example(self, number):
            return [number.real, number.imag]

        def decode_example(self, parts):
            return {"size": np.hypot(*parts), "parts": parts}

    assert plain(stored(features.Sequence(Polar()), [[3 + 4j]])[0]["x"]) == {"size": [5], "parts": [[3, 4]]}
    assert isinstance(features.Image(), features.FeatureConnector)


def test_a_string_that_is_not_utf8_makes_its_column_bytes():
    assert plain(stored({"a": np.str_, "b": np.str_}, [{"a": "é", "b": b"x"}, {"a": b"\xff", "b": "y"}])[:]["x"]) == {
        "a": ["é".encode(), b"\xff"],
        "b": ["x", "y"],
    }


def test_a_sequence_at_the_top_and_keys_within_a_column():
    builder = make(
        features.Sequence({"a": {"b": int, "c": int}, "d": int}),
        {"train": [(0, [{"a": {"b": 1, "c": 2}, "d": 3}])]},
        supervised_keys=("a/c", "d"),
    )
    builder.download_and_prepare()
    assert plain(builder.as_dataset("train", as_supervised=True)[0]) == [[2], [3]]
    part = builder.as_dataset("train", decoders=nock.decode.PartialDecoding({"a": {"b"}}))
    assert plain(next(part.as_numpy_iterator())) == {"a": {"b": [1]}}


def test_pixels_can_be_kept_as_stored():
    clear = picture((10, 20, 30), mode="RGB", transparency=(10, 20, 30))
    assert [plain(stored(features.Image(as_stored=each), [clear])[0]["x"][0, 0]) for each in (None, True)] == [
        [255] * 3,
        [10, 20, 30],
    ]


def test_many_small_pngs_decode_as_each_does():
    import pyarrow as pa

    from nock.transforms import pictures

    for channels in (1, 2, 3, 4):
        images = np.random.default_rng(0).integers(0, 9, (20, 6, 5, channels), np.uint8).cumsum(1, np.uint8)
        files = list(map(pictures.encode, images))
        assert np.array_equal(features.Image(shape=images.shape[1:]).encode_column(pa.array(files)), images)
    with pytest.raises(nock.NockError, match="not usable as an image"):
        features.Image(shape=images.shape[1:]).encode_column(pa.array([files[0][:50] + b"??" + files[0][52:]]))


BUILDER = """
import nock

class Old(nock.core.GeneratorBasedBuilder):
    VERSION = "1.0.0"

    def _info(self):
        return nock.core.DatasetInfo(builder=self, features={{"head": bytes}})

    def _split_generators(self, dl_manager):
        members = nock.download.iter_archive(dl_manager.download("{url}"), nock.download.ExtractMethod.TAR_GZ)
        return {{"train": ((name, {{"head": file.peek(2)[:2] + file.read()}}) for name, file in members)}}
"""


def test_checksums_in_the_older_place_count(tmp_path, server, capsys):
    url = server.add("a.tgz", archive := tar({"a": "abc"}))
    path = write(tmp_path, {"kind/old.py": BUILDER.format(url=url)}) / "kind/old.py"
    assert nock.load(path, "train")[0]["head"] == b"ababc" and "no checksum for a.tgz" in capsys.readouterr().err
    write(
        tmp_path, {"url_checksums/old.txt": f"{url}\t{len(archive)}\t{hashlib.sha256(b'other').hexdigest()}\ta.tgz\n"}
    )
    with pytest.raises(nock.NockError, match="checksum mismatch"):
        nock.builder(path).download_and_prepare(force=True)


def test_other_ways_to_load(tmp_path):
    builder = numbers()
    assert nock.builder_cls("numbers") is type(builder) and len(nock.data_source("numbers", split="test")) == 100
    part = nock.split_for_jax_process("test", process_index=2, process_count=3)
    assert plain(nock.builder_from_directory(builder.data_dir).as_dataset(part)) == plain(
        builder.as_dataset("test[67:]")
    )
    folder = nock.ImageFolder(
        write(tmp_path, {"train/a/1.png": picture(), "train/b/1.png": picture()}), shape=(None, None, 1)
    )
    assert folder.info.features["label"].names == ["a", "b"] and folder.as_dataset("train")[0]["image"].shape == (
        6,
        8,
        1,
    )
    assert nock.core.lazy_imports.PIL_Image.open(nock.core.Path(tmp_path) / "train/a/1.png").size == (8, 6)


def test_mock_data_downloads_and_keeps_nothing(data_dir):
    with nock.testing.mock_data(num_examples=5):
        images, labels = nock.load("mnist", "test", as_supervised=True, batch_size=-1)
        assert len(nock.load("oxford_iiit_pet", "train")) == len(nock.load("squad", "train")) == 5
    assert (
        images.shape == (5, 28, 28, 1)
        and images.std() > 50
        and set(labels) <= set(range(10))
        and not list(data_dir.iterdir())
    )


def test_verify_source_tries_the_urls_and_prepares(server, cli):
    url = server.add("a.txt", b"abc")

    def splits(dl_manager):
        return {"train": [(0, {"text": dl_manager.download(url).read_text()})]}

    def named(**facts):
        return make({"text": str}, splits, sources=[nock.download.Resource(facts.pop("url", url), **facts)]).name

    assert "prepares: train 1" in cli("verify", "--source", named(size=3)).stdout
    assert "the pinned file has 4" in cli("verify", "--source", named(size=4), status=1).output
    assert "HTTP 404" in cli("verify", "--urls-only", named(url=url + "x"), status=1).output


@pytest.mark.slow
def test_frames_and_figures():
    rows, info = nock.load("digits", "train[:4]", as_supervised=True, with_info=True)
    frame = nock.as_dataframe(rows, info)
    assert list(frame) == ["image", "label"] and frame["image"][0].shape == (8, 8, 1)
    assert [axes.get_xlabel() for axes in nock.show_examples(rows, info).axes] == list(map(str, frame["label"]))
