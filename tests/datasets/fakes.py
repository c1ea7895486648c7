"""A tiny source for each catalog dataset, in its publisher's layout, with what it must prepare to."""

import gzip
import json
import struct
from typing import NamedTuple

import numpy as np

from nock.datasets.cifar import COARSE
from tests.builders import picture, sound, tar, zipped


class Fake(NamedTuple):
    files: dict
    splits: dict
    example: dict  # Some of the values of one example of the first split.
    overlaps: bool = False  # Some splits are parts of others.


def idx(shape, first):
    values = (np.arange(np.prod(shape)) + first).astype(np.uint8)
    return gzip.compress(struct.pack(f">4B{len(shape)}I", 0, 0, 8, len(shape), *shape) + values.tobytes())


def idx_files(train="train", test="t10k"):
    parts = ((train, 3, 0), (test, 2, 5))
    images = {f"{stem}-images-idx3-ubyte.gz": idx((count, 28, 28), first) for stem, count, first in parts}
    return images | {f"{stem}-labels-idx1-ubyte.gz": idx((count,), first) for stem, count, first in parts}


_CIFAR_CLASSES = "airplane automobile bird cat deer dog frog horse ship truck".split()


def cifar(*labels):
    return bytes(labels) + bytes([labels[-1]]) * 1024 + b"\x64" * 1024 + b"\xc8" * 1024


def photos(folders, size=(8, 6), name="1.jpg", shade=0):
    form = "PNG" if name.endswith("png") else "JPEG"
    return {f"{folder}/{name}": picture((shade + 40 * n, 0, 0), size, form) for n, folder in enumerate(folders)}


def squad(number):
    asked = {"id": f"q{number}", "question": "Who?", "answers": [{"answer_start": 3, "text": "cat"}]}
    return json.dumps(
        {"version": "1.1", "data": [{"title": "Pets", "paragraphs": [{"context": "My cat.", "qas": [asked]}]}]}
    )


def problems(number):
    return json.dumps({"question": f"{number} + 1?", "answer": f"Add.\n#### {number + 1}"}) + "\n"


_IDX = {"train": 3, "test": 2}, {"image": (np.arange(784) % 256).reshape(28, 28, 1).tolist(), "label": 0}
_REVIEWS = {
    "train/pos/0_9": "Good <br />film ",
    "train/neg/0_1": "Bad",
    "test/neg/0_2": "Dull",
    "train/unsup/0_0": "Hm",
    "train/urls_pos": "u",
}
_IMDB = {"aclImdb_v1.tar.gz": tar({f"aclImdb/{name}.txt": text for name, text in _REVIEWS.items()})}
_IMDB_SPLITS = {"train": 2, "test": 1, "unsupervised": 1}
_VOCABULARY = "### SubwordTextEncoder\n### Metadata: {}\n'Bad'\n"
_MEASURES = "culmen_length_mm,culmen_depth_mm,flipper_length_mm,body_mass_g"
_WINE = (
    '"fixed acidity";"volatile acidity";"citric acid";"residual sugar";"chlorides";"free sulfur dioxide";'
    '"total sulfur dioxide";"density";"pH";"sulphates";"alcohol";"quality"\n7;0.25;0.5;20;0.5;45;170;1;3;0.5;8.5;6\n'
)
_MOVIELENS = {
    "ml-100k.zip": zipped(
        {
            "ml-100k/u.item": (
                "1|Misérables, Les (1995)|01-Jan-1995||http://example.org/1|0|0|0|1|1|1" + "|0" * 13 + "\n"
            ).encode("latin-1"),
            "ml-100k/u.user": "7|24|M|technician|05201\n",
            "ml-100k/u.data": "7\t1\t4\t881250949\n",
        }
    )
}
_RAW_PENGUINS = (
    "studyName,Sample Number,Species,Region,Island,Stage,Individual ID,Clutch Completion,Date Egg,Culmen Length (mm),"
    "Culmen Depth (mm),Flipper Length (mm),Body Mass (g),Sex,Delta 15 N (o/oo),Delta 13 C (o/oo),Comments\n"
    'PAL0708,1,Adelie Penguin,Anvers,Torgersen,"Adult, 1 Egg Stage",N1A1,Yes,11/11/07,39.5,18.5,181,3750,MALE,,,\n'
)

FAKES = {
    **{name: Fake(idx_files(), *_IDX) for name in ("mnist", "fashion_mnist", "kmnist")},
    **{
        f"emnist/{name}": Fake(
            {"gzip.zip": zipped(idx_files(f"gzip/emnist-{name}-train", f"gzip/emnist-{name}-test"))}, *_IDX
        )
        for name in ("byclass", "bymerge", "balanced", "letters", "digits", "mnist")
    },
    "digits": Fake(
        {"digits.csv.gz": gzip.compress(b"16," * 64 + b"7\n")}, {"train": 1}, {"label": 7, "image": [[[16]] * 8] * 8}
    ),
    "cifar10": Fake(
        {
            "cifar-10-binary.tar.gz": tar(
                {
                    f"cifar-10-batches-bin/{name}.bin": cifar(n)
                    for n, name in enumerate([*[f"data_batch_{n}" for n in range(1, 6)], "test_batch"])
                }
                | {"cifar-10-batches-bin/batches.meta.txt": "\n".join(_CIFAR_CLASSES)}
            )
        },
        {"train": 5, "test": 1},
        {"label": 3, "image": [[[3, 100, 200]] * 32] * 32},
    ),
    "cifar100": Fake(
        {
            "cifar-100-binary.tar.gz": tar(
                {
                    "cifar-100-binary/train.bin": cifar(19, 99),
                    "cifar-100-binary/test.bin": cifar(0, 1),
                    "cifar-100-binary/fine_label_names.txt": "".join(f"c{n}\n" for n in range(100)),
                    "cifar-100-binary/coarse_label_names.txt": "\n".join(COARSE),
                }
            )
        },
        {"train": 1, "test": 1},
        {"coarse_label": 19, "label": 99, "image": [[[99, 100, 200]] * 32] * 32},
    ),
    "imdb_reviews/plain_text": Fake(_IMDB, _IMDB_SPLITS, {"text": "Good <br />film", "label": 1}),
    "imdb_reviews/bytes": Fake(_IMDB, _IMDB_SPLITS, {"text": [67, 98, 101], "label": 0}),
    **{
        f"imdb_reviews/subwords{size}": Fake(
            _IMDB | {f"imdb{size}.subwords": _VOCABULARY}, _IMDB_SPLITS, {"text": [1], "label": 0}
        )
        for size in ("8k", "32k")
    },
    "ag_news_subset": Fake(
        {
            "ag_news_csv.tar.gz": tar(
                {
                    "ag_news_csv/train.csv": '"3","Oil, again","He said ""up""."\n',
                    "ag_news_csv/test.csv": '"1","A","B"\n',
                }
            )
        },
        {"train": 1, "test": 1},
        {"label": 2, "title": "Oil, again", "description": 'He said "up".'},
    ),
    "yelp_polarity_reviews": Fake(
        {
            "yelp_review_polarity_csv.tgz": tar(
                {
                    "yelp_review_polarity_csv/train.csv": '"2","Fine.\\nYes."\n',
                    "yelp_review_polarity_csv/test.csv": '"1","No"\n',
                }
            )
        },
        {"train": 1, "test": 1},
        {"label": 1, "text": "Fine.\\nYes."},
    ),
    "tiny_shakespeare": Fake(
        {"input.txt": "a" * 18 + "bc"}, {"train": 1, "validation": 1, "test": 1}, {"text": "a" * 18}
    ),
    "gsm8k": Fake(
        {f"{name}.jsonl": problems(n) for n, name in enumerate(("train", "test", "train_socratic", "test_socratic"))},
        {"train": 1, "test": 1, "train_socratic": 1, "test_socratic": 1},
        {"question": "0 + 1?", "annotation": "Add.\n", "short_answer": "1"},
    ),
    "spoken_digit": Fake(
        {
            "free-spoken-digit-dataset-1.0.9.tar.gz": tar(
                {"free-spoken-digit-dataset-1.0.9/recordings/4_theo_0.wav": sound([1, -2])}
            )
        },
        {"train": 1},
        {"audio": [1, -2], "label": 4, "audio/filename": "4_theo_0.wav"},
    ),
    "speech_commands": Fake(
        {
            "speech_commands_v0.02.tar.gz": tar(
                {
                    **{
                        f"./{name}_nohash_0.wav": sound([n], 16000)
                        for n, name in enumerate(("go/a", "cat/a", "go/b", "go/c"))
                    },
                    "./_background_noise_/white_noise.wav": sound(np.arange(25_000), 16000),
                    "./_background_noise_/running_tap.wav": sound(-np.arange(17_000), 16000),
                    "./validation_list.txt": "go/b_nohash_0.wav\n",
                    "./testing_list.txt": "go/c_nohash_0.wav\n",
                }
            ),
            "speech_commands_test_set_v0.02.tar.gz": tar({"./_silence_/a.wav": sound([9], 16000), "./README.md": ""}),
        },
        {"train": 4, "validation": 2, "test": 1},
        {"audio": [1], "label": 11},
    ),
    "squad/v1.1": Fake(
        {"train-v1.1.json": squad(1), "dev-v1.1.json": squad(2)},
        {"train": 1, "validation": 1},
        {"id": "q1", "answers": {"text": ["cat"], "answer_start": [3]}},
    ),
    "glue/sst2": Fake(
        {
            "SST-2.zip": zipped(
                {
                    "SST-2/train.tsv": 'sentence\tlabel\n" so good \t1\n',
                    "SST-2/dev.tsv": "sentence\tlabel\nbad\t0\n",
                    "SST-2/test.tsv": "index\tsentence\n0\thm\n",
                }
            )
        },
        {"train": 1, "validation": 1, "test": 1},
        {"sentence": '" so good ', "label": 1, "idx": 0},
    ),
    "iris": Fake(
        {"iris.zip": zipped({"bezdekIris.data": "", "iris.data": "5.5,3.5,1.5,0.25,Iris-virginica\n\n"})},
        {"train": 1},
        {"features": [5.5, 3.5, 1.5, 0.25], "label": 2},
    ),
    **{
        f"wine_quality/{name}": Fake({f"winequality-{name}.csv": _WINE}, {"train": 1}, {"quality": 6})
        for name in ("white", "red")
    },
    "penguins/processed": Fake(
        {"penguins_processed.csv": f"species,{_MEASURES}\n2,0.5,0.25,1,0\n"},
        {"train": 1},
        {"species": 2, "features": [0.5, 0.25, 1, 0]},
    ),
    "penguins/simple": Fake(
        {"penguins_size.csv": f"species,island,{_MEASURES},sex\nGentoo,Dream,NA,18,181,3750,.\n"},
        {"train": 1},
        {"species": 2, "island": 1, "sex": 2, "body_mass_g": 3750},
    ),
    "penguins/raw": Fake(
        {"penguins_lter.csv": _RAW_PENGUINS}, {"train": 1}, {"Stage": "Adult, 1 Egg Stage", "Culmen Length (mm)": 39.5}
    ),
    "movielens/100k-movies": Fake(
        _MOVIELENS, {"train": 1}, {"movie_title": "Misérables, Les (1995)", "movie_genres": [3, 4, 5]}
    ),
    "movielens/100k-ratings": Fake(
        _MOVIELENS,
        {"train": 1},
        {"user_rating": 4, "user_zip_code": "05201", "bucketized_user_age": 18, "movie_id": "1"},
    ),
    "tf_flowers": Fake(
        {
            "flower_photos.tgz": tar(
                photos(["flower_photos/daisy", "flower_photos/roses"]) | {"flower_photos/LICENSE.txt": ""}
            )
        },
        {"train": 2},
        {"label": 4},
    ),
    "beans": Fake(
        {
            f"{split}.zip": zipped(
                photos([f"{split}/healthy"], (500, 500), shade=60 * n) | {f"{split}/healthy/healthy_train.120tore": ""}
            )
            for n, split in enumerate(("train", "validation", "test"))
        },
        {"train": 1, "validation": 1, "test": 1},
        {"label": 2},
    ),
    "rock_paper_scissors": Fake(
        {
            f"{name}.zip": zipped(photos([f"{name}/paper"], (300, 300), "paper01-000.png", 60 * n))
            for n, name in enumerate(("rps", "rps-test-set"))
        },
        {"train": 1, "test": 1},
        {"label": 1},
    ),
    **{
        f"imagenette/{config}-v2": Fake(
            {f"{stem}.tgz": tar(photos([f"{stem}/train/n03888257", f"{stem}/val/n01440764"], name="1.JPEG"))},
            {"train": 1, "validation": 1},
            {"label": 9},
        )
        for config, stem in (("160px", "imagenette2-160"), ("320px", "imagenette2-320"), ("full-size", "imagenette2"))
    },
    "oxford_iiit_pet": Fake(
        {
            "images.tar.gz": tar(
                {"images/beagle_1.jpg": picture(form="JPEG"), "images/Bengal_1.jpg": picture((0, 0, 0), form="JPEG")}
            ),
            "annotations.tar.gz": tar(
                {
                    "annotations/trainval.txt": "beagle_1 5 2 4\n",
                    "annotations/test.txt": "Bengal_1 6 1 2\n",
                    **{
                        f"annotations/trimaps/{name}_1.png": picture((2, 2, 2), (1, 1), mode="L")
                        for name in ("beagle", "Bengal")
                    },
                }
            ),
        },
        {"train": 1, "test": 1},
        {"label": 4, "species": 1, "segmentation_mask": [[[2]]]},
    ),
}
