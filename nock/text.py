"""The catalog's text datasets, as builder classes."""

from nock.datasets.ag_news_subset import AGNewsSubset
from nock.datasets.glue import Glue
from nock.datasets.gsm8k import Gsm8k
from nock.datasets.imdb_reviews import IMDBReviews, IMDBReviewsConfig
from nock.datasets.squad import Squad
from nock.datasets.tiny_shakespeare import TinyShakespeare
from nock.datasets.yelp_polarity_reviews import YelpPolarityReviews

__all__ = [
    "AGNewsSubset",
    "Glue",
    "Gsm8k",
    "IMDBReviews",
    "IMDBReviewsConfig",
    "Squad",
    "TinyShakespeare",
    "YelpPolarityReviews",
]
