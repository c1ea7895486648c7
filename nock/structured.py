"""The catalog's tables, as builder classes."""

from nock.datasets.iris import Iris
from nock.datasets.movielens import Movielens
from nock.datasets.penguins import Penguins
from nock.datasets.wine_quality import WineQuality

__all__ = ["Iris", "Movielens", "Penguins", "WineQuality"]
