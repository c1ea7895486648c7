"""Subwords on IMDB's training split. Vocabularies differ, so the check is that ids decode to the text."""

import io
import itertools
import subprocess
import zlib

import numpy as np

from benchmarks import data
from benchmarks.harness import Job

MEGABYTES = 33.132823
# Exact, so that sentencepiece gives the text back as the others do.
LOSSLESS = {
    "normalization_rule_name": "identity",
    "remove_extra_whitespaces": False,
    "byte_fallback": True,
    "minloglevel": 2,
}
TRAIN_BPE = """
import sys, tokenizers
bpe = tokenizers.ByteLevelBPETokenizer()
bpe.train_from_iterator(open(sys.argv[1], encoding="utf-8", newline="").read().split("\\0"), 8192, show_progress=False)
bpe.save(sys.argv[2])
"""


def decoded(result):
    rows, decode = result
    return zlib.crc32("\0".join(map(decode, rows)).encode())


def nock_encoder():
    import nock

    return nock.builder("imdb_reviews/subwords8k").info.features["text"].encoder


def hf_tokenizer():
    import tokenizers

    data.imdb_train()
    train = [data.python_of("trainers"), "-c", TRAIN_BPE, data.WORK / "imdb_train"]
    return tokenizers.Tokenizer.from_file(
        str(data.once("bpe.json", lambda path: subprocess.run([*train, path], check=True)))
    ).compile()


def learn_sentencepiece(texts):
    import sentencepiece

    model = io.BytesIO()
    options = {"vocab_size": 8192, "model_type": "bpe", "max_sentence_length": 1 << 16, "num_threads": data.CORES}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(texts), model_writer=model, **options, **LOSSLESS)
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


batch = Job(
    "encode_batch", "Encode IMDB train to 8k subwords, as a batch", decoded, [("nock", "peers", 1.5)], MEGABYTES, "MB/s"
)
each = Job("encode", "The same, one review a call, to lists", decoded, [("nock", "tokenizers", 1.2)], MEGABYTES, "MB/s")


@batch.add("nock", "nock")
def _():
    encoder, texts = nock_encoder(), data.imdb_train()
    return lambda: (encoder.encode_batch(texts), encoder.decode)


@batch.add("tokenizers")
def _():
    tokenizer, texts = hf_tokenizer(), data.imdb_train()
    return lambda: (tokenizer.encode_batch(texts), lambda row: tokenizer.decode(row.ids))


@batch.add("sentencepiece")
def _():
    model = learn_sentencepiece(texts := data.imdb_train())
    return lambda: (model.encode(texts, num_threads=data.CORES), model.decode)


@each.add("nock", "nock")
def _():
    encoder, texts = nock_encoder(), data.imdb_train()
    return lambda: ([encoder.encode(text) for text in texts], encoder.decode)


@each.add("tokenizers")
def _():
    tokenizer, texts = hf_tokenizer(), data.imdb_train()
    return lambda: ([tokenizer.encode(text).ids for text in texts], tokenizer.decode)


learn = Job("learn", "Learn 8,192 subwords from IMDB train", int, [("nock", "sentencepiece", 1)])


@learn.add("nock", "nock")
def _():
    from nock.features.text import SubwordTextEncoder

    texts = data.imdb_train()
    return lambda: SubwordTextEncoder.build_from_corpus(texts, 8192).vocab_size


@learn.add("sentencepiece")
def _():
    texts = data.imdb_train()
    return lambda: learn_sentencepiece(texts).vocab_size()


EPOCHS = 4


def padded_digest(batches):
    sums = np.zeros(2)
    for found in batches:
        ids = np.asarray(found["text"])
        assert len(ids) <= 32 and ids[:, -1].any()
        sums += np.bincount(found["label"], ids.sum(1), 2)
    return sums


padded = Job(
    "padded",
    "Shuffled, padded IMDB ids, batch 32",
    padded_digest,
    [("nock", "mlx-data", 2.5), ("nock", "NumPy loop over rows", 2)],
    25 * EPOCHS,
    "k examples/s",
)


def nock_reviews():
    import nock

    return nock.load("imdb_reviews/subwords8k", "train")


def rows():
    return [{"text": row["text"].copy(), "label": row["label"]} for row in nock_reviews()]


def epochs(epoch):
    return lambda: itertools.chain.from_iterable(epoch() for _ in range(EPOCHS))


def pad(chosen):
    out = np.zeros((len(chosen), max(len(row["text"]) for row in chosen)), np.int32)
    for place, row in enumerate(chosen):
        out[place, : len(row["text"])] = row["text"]
    return {"text": out, "label": np.array([row["label"] for row in chosen])}


padded.add("nock", "nock")(lambda: epochs(nock_reviews().shuffle(seed=0).padded_batch(32).__iter__))


@padded.add("NumPy loop over rows", "other")
def _():
    held, rng = rows(), np.random.default_rng(0)

    def epoch():
        order = rng.permutation(len(held)).tolist()
        return (pad([held[row] for row in order[start : start + 32]]) for start in range(0, len(order), 32))

    return epochs(epoch)


@padded.add("mlx-data")
def _():
    import mlx.data as dx

    buffer = dx.buffer_from_vector(rows())
    return epochs(lambda: buffer.shuffle().to_stream().batch(32).prefetch(8, data.CORES))


@padded.add("torch DataLoader")
def _():
    from torch.utils.data import DataLoader

    return epochs(DataLoader(rows(), 32, shuffle=True, collate_fn=pad).__iter__)


@padded.add("Grain")
def _():
    import grain

    return epochs(
        grain.MapDataset.source(rows())
        .shuffle(0)
        .batch(32, batch_fn=pad)
        .to_iter_dataset(grain.ReadOptions(0, 0))
        .__iter__
    )


@padded.add("Hugging Face")
def _():
    import datasets

    dataset = datasets.Dataset(nock_reviews().to_arrow()).with_format("arrow")

    def dense(table):
        lists = table["text"].combine_chunks()
        lengths = lists.value_lengths().to_numpy()
        out = np.zeros((len(lengths), lengths.max()), np.int32)
        out[np.arange(out.shape[1]) < lengths[:, None]] = lists.flatten().to_numpy()
        return {"text": out, "label": table["label"].to_numpy()}

    return epochs(lambda: map(dense, dataset.shuffle(keep_in_memory=True).iter(32)))


@padded.add("tf.data, cached")
def _():
    return epochs(nock_reviews().to_tf().cache().shuffle(25_000).padded_batch(32).prefetch(-1).as_numpy_iterator)
