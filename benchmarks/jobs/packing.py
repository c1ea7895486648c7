"""Token ids into packed batches, and text into stored ids."""

import itertools

import numpy as np

from benchmarks import data
from benchmarks.harness import Job
from benchmarks.jobs.text import hf_tokenizer

WIDTH = 2048


def ids():
    """Random ids, in sequences as long as IMDB's reviews are in words."""
    lengths = np.array([min(WIDTH, len(text.split())) for text in data.imdb_train()])
    offsets = np.concatenate([[0], lengths.cumsum()])
    return np.random.default_rng(0).integers(1, 50_000, offsets[-1], np.int32), offsets


def stored():
    import nock

    return nock.Dataset.from_arrays(nock.Ragged(*ids())).cache()


def total(batches):
    return sum(int(batch.sum(dtype=np.int64)) for batch in batches)


READY = "A gather of ready-packed rows"
packed = Job("pack", "Shuffled, packed batches of 8 × 2,048", total, [("nock", READY, 0.5), ("nock", "Grain", 5)])


@packed.add("nock", "nock")
def _():
    batches = stored().pack(WIDTH).shuffle(seed=0).batch(8)
    return lambda: (batch["tokens"] for batch in batches)


@packed.add(READY, "floor")
def _():
    rows, rng = stored().pack(WIDTH)[:], np.random.default_rng(0)

    def run():
        chosen = rng.permutation(len(rows["tokens"]))
        for start in range(0, len(chosen), 8):
            yield {name: column.take(chosen[start : start + 8], 0) for name, column in rows.items()}["tokens"]

    return run


@packed.add("Grain")
def _():
    import grain

    values, offsets = ids()
    rows = grain.MapDataset.source([{"tokens": values[start:stop]} for start, stop in itertools.pairwise(offsets)])
    stream = rows.shuffle(0).to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    batches = grain.experimental.ConcatThenSplitIterDataset(stream, length_struct={"tokens": WIDTH}).batch(8)
    return lambda: (batch["tokens"] for batch in batches)


def chats():
    lengths = np.random.default_rng(0).lognormal(4.5, 0.8, 1_000_000).astype(np.int64).clip(1, WIDTH)
    offsets = np.concatenate([[0], lengths.cumsum()])
    return np.ones(offsets[-1], np.int32), offsets


fit = Job("best-fit", "Best-fit packing of a million sequences, to the first batch", len, [("nock", "TRL", 5)])


@fit.add("nock", "nock")
def _():
    import nock

    rows = nock.Dataset.from_arrays(input_ids=nock.Ragged(*chats()))
    return lambda: rows.pack(WIDTH, columns=["input_ids"], best_fit=True).shuffle(seed=0)[:8]["input_ids"]


@fit.add("TRL", venv="trainers")
def _():
    import datasets
    import pyarrow as pa
    from trl.data_utils import pack_dataset

    values, offsets = chats()
    rows = datasets.Dataset(
        pa.table({"input_ids": pa.ListArray.from_arrays(offsets.astype(np.int32), values)}), fingerprint="chats"
    )
    return lambda: pack_dataset(rows, WIDTH, "bfd").shuffle(0)[:8]["input_ids"]


ALONE = "The tokenizer alone"
encoded = Job(
    "tokenize",
    "Tokenise IMDB train into stored ids",
    lambda count: count(),
    [("nock", ALONE, 0.9), ("nock", "Hugging Face `map`", 1)],
)


def encoder():
    tokenizer = hf_tokenizer()
    return lambda texts: [each.ids for each in tokenizer.encode_batch(list(texts))]


@encoded.add("nock", "nock")
def _():
    import nock

    encode, rows = encoder(), nock.Dataset.from_arrays(text=data.imdb_train())

    def run():
        made = rows.map(lambda batch: {"ids": encode(batch["text"])}, vectorized=True).cache()
        return lambda: len(made[:]["ids"].values)

    return run


@encoded.add(ALONE, "floor")
def _():
    encode, texts = encoder(), data.imdb_train()

    def run():
        count = sum(len(row) for start in range(0, len(texts), 1000) for row in encode(texts[start : start + 1000]))
        return lambda: count

    return run


@encoded.add("Hugging Face `map`")
def _():
    import datasets

    encode, rows = encoder(), datasets.Dataset.from_dict({"text": data.imdb_train()})

    def run():
        options = {"remove_columns": "text", "cache_file_name": f"{data.scratch()}/ids.arrow", "new_fingerprint": "ids"}
        made = rows.map(lambda batch: {"ids": encode(batch["text"])}, batched=True, **options)
        return lambda: sum(map(len, made["ids"]))

    return run
