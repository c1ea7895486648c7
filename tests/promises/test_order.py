"""What a seed gives, on every platform and in every release."""

import numpy as np

from nock import Dataset
from nock.pipeline import order
from tests.builders import numbers, plain


def rows(count):
    return Dataset.from_arrays(np.arange(count))


def test_shuffles():
    assert plain(rows(10).shuffle(seed=0).repeat(2)) == [3, 2, 7, 1, 6, 4, 0, 5, 8, 9, 5, 1, 2, 4, 9, 3, 7, 0, 6, 8]
    assert plain(rows(1025).shuffle(seed=42)[:5]) == [484, 472, 465, 121, 541]
    assert order.permute(np.arange(3), 10**12, 7, 0).tolist() == [194073424299, 953916023224, 669264292937]
    assert plain(Dataset.from_generator(lambda: range(10)).shuffle(4, seed=0)) == [3, 2, 0, 1, 4, 5, 9, 8, 7, 6]


def test_splits_and_the_bits_of_random_maps():
    assert plain(rows(10).train_test_split(0.3, seed=0)[1]) == [1, 3, 6]
    assert plain(rows(2).random_map(lambda x, rng: rng.bit_generator.random_raw() % 1000, seed=0)) == [341, 860]


def test_stored_and_windowed_order():
    dataset = numbers(3000).as_dataset("train")
    assert dataset[:5]["id"].tolist() == [841, 997, 374, 535, 307]
    assert dataset.shuffle(seed=0, shard_window=2)[:5]["id"].tolist() == [558, 821, 542, 97, 791]
