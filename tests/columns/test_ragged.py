import numpy as np
import pytest
from hypothesis import given, strategies as st

from nock import Ragged

lists = st.lists(st.lists(st.integers(-9, 9), max_size=6), min_size=1, max_size=8)


@given(lists, st.slices(8))
def test_it_behaves_as_a_list_of_lists(rows, chosen):
    ragged = Ragged.from_rows(rows)
    assert (ragged.tolist(), ragged[chosen].tolist(), ragged[-1].tolist()) == (rows, rows[chosen], rows[-1])
    assert ragged[[0, -1, 0]].tolist() == [rows[0], rows[-1], rows[0]]


@given(lists, st.integers(0, 7))
def test_padding(rows, length):
    padded = Ragged.from_rows(rows).pad(-1, length=length, truncate=True)
    assert padded.tolist() == [(row + [-1] * length)[:length] for row in rows]


def test_nothing_is_lost_quietly():
    ragged = Ragged.from_rows([[1, 2], [3]], np.uint8)
    for attempt in (
        lambda: ragged.pad(length=1),
        lambda: ragged.pad(-1),
        lambda: np.asarray(ragged),
        lambda: Ragged([1], [0, 2]),
    ):
        with pytest.raises(ValueError):
            attempt()
