"""The catalog, a module for each dataset."""

_OWN_MODULES = (
    "ag_news_subset ai2_arc anli beans caltech101 cats_vs_dogs coco colorectal_histology digits dtd emnist eurosat "
    "fashion_mnist food101 glue gsm8k hellaswag horses_or_humans imagenet_v2 imagenette imdb_reviews iris kmnist "
    "lambada lfw librispeech ljspeech lm1b malaria mnist movielens multi_nli omniglot openbookqa oxford_flowers102 "
    "oxford_iiit_pet penguins piqa rock_paper_scissors sentiment140 snli speech_commands spoken_digit squad "
    "stanford_dogs stl10 sun397 super_glue svhn_cropped tf_flowers tiny_shakespeare titanic trec uc_merced voc "
    "wine_quality winogrande yelp_polarity_reviews "
)
CATALOG = {name: f"nock.datasets.{name}" for name in _OWN_MODULES.split()}
CATALOG |= dict.fromkeys(("cifar10", "cifar100"), "nock.datasets.cifar")
