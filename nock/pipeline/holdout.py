"""Chooses the rows of a train and a test part."""

from __future__ import annotations

import copy
import heapq
import zlib
from typing import Any

import numpy as np

from nock.errors import InvalidTypeError, InvalidValueError
from nock.pipeline import order
from nock.pipeline.node import Node
from nock.pipeline.order import Randomness
from nock.pipeline.reindex import Subset

_SALT = 0x5B117  # So that a split and a shuffle with one seed are unrelated.


def hold_order(node: Node) -> Node:
    """The pipeline with each shuffle held at its first order: parts of an order that changes would overlap."""
    other = copy.copy(node)
    other.parents = tuple(map(hold_order, node.parents))
    if node.randomness and node.randomness.reorders:
        other.randomness = Randomness(node.randomness.seed, reorders=True, each_epoch=False)
        other.randomness.seeded = node.randomness.seeded
    return other


def split(node: Node, test_size: Any, seed: int, strata: Any, groups: Any) -> tuple[Node, Node]:
    total = node.finite_length("train_test_split")
    if not isinstance(test_size, (int, float, np.integer, np.floating)):
        raise InvalidTypeError(f"test_size is a fraction or a count, not {test_size!r}.")
    wanted = int(test_size) if isinstance(test_size, (int, np.integer)) else round(test_size * total)
    if not 0 < wanted < total:
        raise InvalidValueError(f"A test size of {test_size} leaves one part of {total} examples empty.")
    classes = np.zeros(total, np.int64) if strata is None else _numbered(strata, "stratify")
    quotas = _quotas(np.bincount(classes), wanted, seed)
    chosen = (
        _by_row(classes, quotas, seed)
        if groups is None
        else _by_group(_numbered(groups, "group"), classes, quotas, seed)
    )
    digest = zlib.crc32(np.packbits(chosen).tobytes())
    return (
        Subset(node, f"train_test_split(train, rows {digest:08x})", np.flatnonzero(~chosen)),
        Subset(node, f"train_test_split(test, rows {digest:08x})", np.flatnonzero(chosen)),
    )


def _numbered(column: Any, option: str) -> np.ndarray:
    if not isinstance(column, np.ndarray) or column.ndim != 1:
        raise InvalidValueError(f"{option} needs a column with one value for each example.")
    if column.dtype.hasobject:
        ids: dict[Any, int] = {}
        return np.array([ids.setdefault(value, len(ids)) for value in column], np.int64)
    return np.unique(column, return_inverse=True)[1]


def _quotas(counts: np.ndarray, wanted: int, seed: int) -> np.ndarray:
    """Each class's share of `wanted`, rounded so that the largest remainders go up.

    Ties go to the first classes where one row more makes little difference, which keeps the rows of older splits.
    Otherwise the seed picks one from each run of tied classes, so that a column of measurements is covered evenly.
    """
    quotas, remainders = np.divmod(counts * wanted, counts.sum())
    rising = np.argsort(-remainders, kind="stable")[: wanted - quotas.sum()]
    if len(rising):
        last = remainders[rising[-1]]
        tied, sure = np.flatnonzero(remainders == last), rising[remainders[rising] > last]
        if quotas[tied].min() < (10 if len(tied) > 10 else 1):
            runs = np.arange(len(tied)) * (len(rising) - len(sure)) // len(tied)
            drawn = order.permutation(len(tied), seed, _SALT, 1)
            rising = np.concatenate([sure, tied[drawn[np.unique(runs[drawn], return_index=True)[1]]]])
    quotas[rising] += 1
    return quotas  # type: ignore[no-any-return]


def _by_row(classes: np.ndarray, quotas: np.ndarray, seed: int) -> np.ndarray:
    rows = order.permutation(len(classes), seed, _SALT)
    rows = rows[np.argsort(classes[rows], kind="stable")]
    counts = np.bincount(classes)
    place_in_class = np.arange(len(rows)) - (counts.cumsum() - counts).repeat(counts)
    chosen = np.zeros(len(rows), bool)
    chosen[rows[place_in_class < quotas.repeat(counts)]] = True
    return chosen


def _by_group(groups: np.ndarray, classes: np.ndarray, quotas: np.ndarray, seed: int) -> np.ndarray:
    """Takes whole groups, in a random order, whenever one brings the test part nearer to its quotas."""
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        raise InvalidValueError("Every example is in one group, so they cannot be split by group.")
    members = np.split(classes[np.argsort(groups, kind="stable")], sizes.cumsum()[:-1])
    lacking, taken = quotas.copy(), np.zeros(len(sizes), bool)
    drawn = order.permutation(len(sizes), seed, _SALT).tolist()
    for group in drawn:
        present, counts = np.unique(members[group], return_counts=True)
        if ((lacking[present] - counts) ** 2).sum() < (lacking[present] ** 2).sum():
            lacking[present] -= counts
            taken[group] = True
    if abs(lacking.sum()) > max(sizes.max(), quotas.sum() / 10):
        _meet_total(members, drawn, lacking, taken)
    if taken.all() or not taken.any():
        taken[sizes.argmin()] ^= True
    return taken[groups]  # type: ignore[no-any-return]


def _meet_total(members: list[np.ndarray], drawn: list[int], lacking: np.ndarray, taken: np.ndarray) -> None:
    """Groups that are large beside their quotas all round one way. Moves those that upset the classes least."""
    sign = int(np.sign(lacking.sum()))

    def harm(group: int) -> float:
        present, counts = np.unique(members[group], return_counts=True)
        return float((counts * (counts - 2 * sign * lacking[present])).sum() / counts.sum())

    heap = sorted((harm(group), place, group) for place, group in enumerate(drawn) if taken[group] == (sign < 0))
    short = abs(int(lacking.sum()))
    while heap and short > 0:
        before, place, group = heapq.heappop(heap)
        if (now := harm(group)) > before:
            heapq.heappush(heap, (now, place, group))
        elif len(members[group]) < 2 * short:
            np.subtract.at(lacking, members[group], sign)
            taken[group], short = sign > 0, short - len(members[group])
