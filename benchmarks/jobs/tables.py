"""A generated CSV file of 1 GB: integers, decimals, a category and a sentence, which is quoted when it has a comma."""

import csv
import random

import numpy as np

from benchmarks import data
from benchmarks.harness import Job


def table():
    def make(path):
        rng, words = random.Random(0), data.imdb_train()[0].replace('"', "").split()
        sentences = [" ".join(rng.choices(words, k=rng.randint(4, 20))) for _ in range(50_000)]
        with open(path, "w", newline="", encoding="utf-8") as file:
            writer, number = csv.writer(file), 0
            writer.writerow(["id", "count", "price", "score", "kind", "text"])
            while file.tell() < 10**9:
                for text in sentences:
                    writer.writerow(
                        [
                            number := number + 1,
                            rng.randrange(1000),
                            round(rng.random() * 100, 2),
                            rng.random(),
                            rng.choice(words),
                            text,
                        ]
                    )

    return str(data.once("table.csv", make))


job = Job(
    "csv", "Import a 1 GB CSV", lambda read: np.asarray(read()).sum(), [("nock", "`pyarrow.csv.read_csv`", 1 / 2)]
)


@job.add("nock", "nock")
def _():
    import nock

    path = table()

    def run():
        dataset = nock.load(path, "train", data_dir=data.scratch())
        return lambda: dataset.select("count")[:]["count"]

    return run


@job.add("`pyarrow.csv.read_csv`", "floor")
def _():
    import pyarrow.csv

    path = table()

    def run():
        found = pyarrow.csv.read_csv(path)
        return lambda: found["count"]

    return run


def wide_table():
    def make(path):
        rng = np.random.default_rng(0)
        cells = np.where(rng.random((1000, 2000)) < 0.05, "", rng.normal(size=(1000, 2000)).round(4).astype(str))
        path.write_text("\n".join(map(",".join, [[f"gene_{n}" for n in range(2000)], *cells.tolist()])) + "\n")

    return str(data.once("wide.csv", make))


wide = Job("matrix", "Import a CSV of 1,000 × 2,000 numbers with gaps as a matrix", np.nansum, [], tolerance=1e-6)


@wide.add("nock", "nock")
def _():
    import nock

    path = wide_table()
    return lambda: nock.load(path, "train", data_dir=data.scratch(), matrix=True)[:]["features"]


@wide.add("`pandas.read_csv`", "floor")
def _():
    import pandas

    path = wide_table()
    return lambda: pandas.read_csv(path).to_numpy()
