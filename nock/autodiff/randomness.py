"""Where layers get their seeds."""

from __future__ import annotations

import numpy as np

from nock.errors import whole_number

_seeds = [np.random.default_rng()]


def manual_seed(seed: int) -> None:
    """Fixes the initial weights and the dropout masks of the layers that are made from now on."""
    _seeds[0] = np.random.default_rng(whole_number("seed", seed, 0))


def draw(seed: int | None) -> int:
    return int(_seeds[0].integers(2**53)) if seed is None else whole_number("seed", seed, 0)
