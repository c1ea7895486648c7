import os

import pytest

import nock
from tests.builders import make


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ({"train": [(0, {"x": b"a"})], "test": [(0, {"x": b"b"}), (1, {"x": b"c"})]}, "have the sizes"),
        ({"train": [(0, {"x": b"a"})], "test": [(0, {"x": b"a"})]}, "allow_overlap"),
        (lambda _: {name: [(0, {"x": os.urandom(8)})] for name in ("train", "test")}, "Two builds differ"),
    ],
)
def test_the_check_fails_a_faulty_builder(splits, message, tmp_path):
    with pytest.raises(AssertionError, match=message):
        nock.testing.check_builder(type(make({"x": bytes}, splits)), tmp_path, splits={"train": 1, "test": 1})
