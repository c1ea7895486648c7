"""The catalog's tables, as builder classes."""

from typing import TYPE_CHECKING

from nock.lazy import exports as _exports

if TYPE_CHECKING:
    from nock.datasets.iris import Iris
    from nock.datasets.movielens import Movielens
    from nock.datasets.penguins import Penguins
    from nock.datasets.wine_quality import WineQuality

__all__ = ["Iris", "Movielens", "Penguins", "WineQuality"]

__getattr__, __dir__ = _exports(
    __name__,
    {
        "nock.datasets.iris": "Iris",
        "nock.datasets.movielens": "Movielens",
        "nock.datasets.penguins": "Penguins",
        "nock.datasets.wine_quality": "WineQuality",
    },
)
