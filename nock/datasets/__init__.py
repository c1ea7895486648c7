"""The catalog, a module for each dataset, and the builder of users' own files."""

_OWN_MODULES = (
    "ag_news_subset beans digits emnist fashion_mnist glue gsm8k imagenette imdb_reviews iris kmnist "
    "mnist movielens oxford_iiit_pet penguins rock_paper_scissors speech_commands spoken_digit squad "
    "tf_flowers tiny_shakespeare wine_quality yelp_polarity_reviews"
)
CATALOG = {name: f"nock.datasets.{name}" for name in _OWN_MODULES.split()}
CATALOG |= dict.fromkeys(("cifar10", "cifar100"), "nock.datasets.cifar")
