"""From the publisher's files to stored data, with imports done. Each run returns a function that reads `train` back."""

import gzip
import hashlib
import tarfile

import numpy as np

from benchmarks import data
from benchmarks.harness import Job


def with_nock(name, column):
    import nock

    def run():
        dataset = nock.load(name, "train", data_dir=data.scratch())
        return lambda: (dataset[:][column], dataset[:]["label"])

    return run


def from_tfds(builder, column):
    batch = next(builder.as_dataset("train").batch(10**5).as_numpy_iterator())
    return batch[column], batch["label"]


def mnist_digest(read):
    images, labels = map(np.asarray, read())
    return np.bincount(labels, images.reshape(len(labels), -1).sum(1))


MNIST_FLOOR = "hash, gunzip, write Arrow"
mnist = Job("prepare_mnist", "Prepare MNIST", mnist_digest, [("nock", MNIST_FLOOR, 1 / 1.5)])
mnist.add("nock", "nock")(lambda: with_nock("mnist", "image"))


@mnist.add(MNIST_FLOOR, "floor", checked=False)
def _():
    import pyarrow.feather

    def run():
        for path in data.MNIST.iterdir():
            hashlib.sha256(path.read_bytes())
        for stem in ("train", "t10k"):
            pyarrow.feather.write_feather(data.hf_table(*data.mnist(stem)), f"{data.scratch()}/a.arrow", "uncompressed")

    return run


@mnist.add("Hugging Face, from a table")
def _():
    import datasets

    def run():
        splits = datasets.DatasetDict(
            {stem: datasets.Dataset(data.hf_table(*data.mnist(stem))) for stem in ("train", "t10k")}
        )
        splits.save_to_disk(folder := data.scratch())
        return lambda: datasets.load_from_disk(folder)["train"].with_format("numpy")[:].values()

    return run


@mnist.add("TFDS")
def _():
    def run():
        builder = data.tfds_mnist(data.scratch())
        return lambda: from_tfds(builder, "image")

    return run


def imdb_digest(read):
    texts, labels = read()
    return np.bincount(labels, [len(text if isinstance(text, bytes) else text.encode()) for text in texts])


imdb = Job(
    "prepare_imdb",
    "Prepare IMDB",
    imdb_digest,
    [("nock", "peers", 2), ("nock", "a bare `tarfile` pass", 1 / 1.2), ("nock, `subwords8k`", "nock", 1 / 1.15)],
)
imdb.add("nock", "nock")(lambda: with_nock("imdb_reviews", "text"))
imdb.add("nock, `subwords8k`", "nock", checked=False)(lambda: with_nock("imdb_reviews/subwords8k", "text"))
imdb.add("gunzip alone", "floor", checked=False)(lambda: lambda: gzip.decompress(data.IMDB.read_bytes()))


@imdb.add("a bare `tarfile` pass", "other", checked=False)
def _():
    def run():
        with tarfile.open(data.IMDB, "r|gz") as archive:
            return [archive.extractfile(member).read() for member in archive if member.isfile()]

    return run


def _hf_reviews():
    with tarfile.open(data.IMDB, "r|gz") as archive:
        for split, text, label in data.reviews(archive):
            yield {"split": split, "text": text, "label": label}


@imdb.add("Hugging Face, one pass")
def _():
    import datasets

    def run():
        rows = datasets.Dataset.from_generator(_hf_reviews, cache_dir=data.scratch())
        return lambda: list(rows.filter(lambda row: row["split"] == "train")[:].values())[1:]

    return run


@imdb.add("TFDS")
def _():
    library = data.tfds()
    # The archive at hand may be repacked, so TFDS is handed it as if it had downloaded and checked it.
    library.download.DownloadManager.download = lambda self, url: library.core.Path(data.IMDB)

    def run():
        builder = library.builder("imdb_reviews", data_dir=data.scratch())
        builder.download_and_prepare(download_config=library.download.DownloadConfig(try_download_gcs=False))
        return lambda: from_tfds(builder, "text")

    return run
