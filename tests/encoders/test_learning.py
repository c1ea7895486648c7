import random

import pytest

import nock
from nock.features.text import SubwordTextEncoder

_rng = random.Random(0)
WORDS = ["".join(_rng.choices("abcdefghijé", k=_rng.randint(2, 12))) for _ in range(1500)]
CORPUS = [" ".join(_rng.choices(WORDS, [1 / rank for rank in range(1, 1501)], k=30)) + "<EOS>" for _ in range(500)]
learn = SubwordTextEncoder.build_from_corpus


@pytest.mark.parametrize("size", [258, 300, 1024])
def test_the_target_size_is_hit_from_a_stream_and_whatever_its_order(size):
    encoder = learn(iter(CORPUS), size)
    assert encoder.vocab_size == size
    assert encoder.subwords == learn(reversed(CORPUS), size).subwords


def test_reserved_tokens_and_caps_are_honoured():
    encoder = learn(CORPUS, 600, max_subword_length=4, reserved_tokens=["<EOS>"])
    assert encoder.encode("a<EOS>b")[1] == 1 and encoder.subwords[0] == "<EOS>"
    assert max(len(entry.rstrip("_")) for entry in encoder.subwords[1:]) <= 4
    assert "z" not in "".join(learn(["abc abc"] * 10 + ["zzz"] * 99, 300, max_corpus_chars=70).subwords)


def test_a_small_corpus_gives_what_it_can():
    assert 257 < learn(["ab ab"], 1000).vocab_size < 270
    with pytest.raises(nock.NockError, match="no text"):
        learn([], 1000)


@pytest.mark.slow
def test_a_vocabulary_learnt_from_imdb_is_no_worse_than_the_published_one(real):
    train, test = (nock.load("imdb_reviews", split)[:]["text"] for split in ("train", "test"))
    learnt, published = learn(train, 8192), nock.builder("imdb_reviews/subwords8k").info.features["text"].encoder
    assert learnt.vocab_size == 8192
    assert len(learnt.encode_batch(test).values) <= len(published.encode_batch(test).values)
