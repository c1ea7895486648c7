"""Resampling images: the specification of `pixels.c`, which takes uint8 with up to four channels."""

from __future__ import annotations

import numpy as np


def resample(
    image: np.ndarray,
    shape: tuple[int, ...],
    row_starts: np.ndarray,
    row_weights: np.ndarray,
    column_starts: np.ndarray,
    column_weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Along each axis, output `i` is the sum over `k` of `weights[i, k]` times input `starts[i] + k`."""
    rows = _filter(image.reshape(shape), row_starts, row_weights)
    sums = _filter(rows.swapaxes(0, 1), column_starts, column_weights).swapaxes(0, 1)
    out[...] = sums if out.dtype.kind == "f" else np.floor(sums + np.float32(0.5))


def _filter(values: np.ndarray, starts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total: np.ndarray = weights[:, 0, None, None] * values[starts]
    for tap in range(1, weights.shape[1]):
        total += weights[:, tap, None, None] * values[starts + tap]
    return total
