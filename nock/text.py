"""The catalog's text datasets, as builder classes."""

from typing import TYPE_CHECKING

from nock.lazy import exports as _exports

if TYPE_CHECKING:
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

__getattr__, __dir__ = _exports(
    __name__,
    {
        "nock.datasets.ag_news_subset": "AGNewsSubset",
        "nock.datasets.glue": "Glue",
        "nock.datasets.gsm8k": "Gsm8k",
        "nock.datasets.imdb_reviews": "IMDBReviews IMDBReviewsConfig",
        "nock.datasets.squad": "Squad",
        "nock.datasets.tiny_shakespeare": "TinyShakespeare",
        "nock.datasets.yelp_polarity_reviews": "YelpPolarityReviews",
    },
)
