"""The Large Movie Review Dataset."""

from __future__ import annotations

import dataclasses
import functools
import re
from typing import Any

from nock import download, features
from nock.core import BuilderConfig, DatasetInfo, GeneratorBasedBuilder
from nock.core.builder import location_of
from nock.datasets.parsing import Examples
from nock.encoders import ByteTextEncoder, SubwordTextEncoder, TextEncoderConfig

ARCHIVE = download.Resource(
    "http://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
    sha256="c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe",
    size=84_125_825,
    mirrors=["https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz"],
)
# The vocabularies that TFDS published, each with its size.
VOCABULARIES = {
    "subwords8k": (
        8185,
        download.Resource(
            "https://storage.googleapis.com/tfds-data/dataset_info/imdb_reviews/subwords8k/1.0.0/text.text.subwords",
            sha256="2ff64e46a73c58ec29828669efbbe04094ed82cc1f31c84a74e5476017a17569",
            size=63_228,
            mirrors=[
                "https://raw.githubusercontent.com/tensorflow/datasets/76ac5cb7df64d9ba2d7355c03669cf7068f6c0fe/tensorflow_datasets/testing/metadata/imdb_reviews/subwords8k/1.0.0/text.text.subwords"
            ],
            file="imdb8k.subwords",
        ),
    ),
    "subwords32k": (
        32650,
        download.Resource(
            "https://storage.googleapis.com/tfds-data/dataset_info/imdb_reviews/subwords32k/1.0.0/text.text.subwords",
            sha256="15c2dbce7f5dc0b831d199fefdde6d70b92ae0e93781ef30b4e80bb7041ccdc9",
            size=295_900,
            mirrors=[
                "https://raw.githubusercontent.com/tensorflow/datasets/76ac5cb7df64d9ba2d7355c03669cf7068f6c0fe/tensorflow_datasets/testing/metadata/imdb_reviews/subwords32k/1.0.0/text.text.subwords"
            ],
            file="imdb32k.subwords",
        ),
    ),
}
LABELS = {"neg": 0, "pos": 1, "unsup": -1}


@dataclasses.dataclass(eq=False)
class IMDBReviewsConfig(BuilderConfig):
    """`text_encoder_config` says how reviews become ids. Without one they stay text."""

    text_encoder_config: TextEncoderConfig | None = None


class IMDBReviews(GeneratorBasedBuilder):
    VERSION = "1.0.0"
    BUILDER_CONFIGS = [
        IMDBReviewsConfig("plain_text"),
        IMDBReviewsConfig("bytes", text_encoder_config=TextEncoderConfig(ByteTextEncoder())),
        *map(IMDBReviewsConfig, VOCABULARIES),
    ]

    def _info(self) -> DatasetInfo:
        text, sources = features.Text(encoder_config=self.builder_config.text_encoder_config), [ARCHIVE]
        if self.builder_config.name in VOCABULARIES and not self.builder_config.text_encoder_config:
            size, vocabulary = VOCABULARIES[self.builder_config.name]
            text.defer_encoder("SubwordTextEncoder", size, functools.partial(self._encoder, vocabulary))
            sources.append(vocabulary)
        return DatasetInfo(
            builder=self,
            description=(
                "Film reviews, labelled negative or positive by their ratings, and as many again with no label."
            ),
            homepage="http://ai.stanford.edu/~amaas/data/sentiment/",
            citation="Maas, Daly, Pham, Huang, Ng and Potts. Learning Word Vectors for Sentiment Analysis. ACL, 2011.",
            license="Not stated; the authors ask to be cited",
            features={"text": text, "label": features.ClassLabel(names=["neg", "pos"])},
            supervised_keys=("text", "label"),
            splits={"train": 25000, "test": 25000, "unsupervised": 50000},
            sources=sources,
        )

    def _encoder(self, vocabulary: download.Resource, dl_manager: download.DownloadManager | None = None) -> Any:
        from nock.core.prepare.build import BuildOptions, download_manager

        path = (dl_manager or download_manager(location_of(self), BuildOptions())).download(vocabulary)
        return SubwordTextEncoder.load_from_file(path.with_suffix(""))

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        for vocabulary in self.info.sources[1:]:
            text = self.info.features["text"]
            text.defer_encoder(
                "SubwordTextEncoder", text.vocab_size, functools.partial(self._encoder, vocabulary, dl_manager)
            )
        return {tuple(self.info.splits): self._generate_examples(dl_manager.iter_archive(dl_manager.download(ARCHIVE)))}

    def _generate_examples(self, members: Any) -> Examples:
        is_review = re.compile(r"aclImdb/(train|test)/(neg|pos|unsup)/\d+_\d+\.txt").fullmatch
        for name, file in members:
            if match := is_review(name):
                # Bytes are stripped, as TFDS does: `str.strip` would take the U+0085 at the edge of some reviews too.
                split = "unsupervised" if match[2] == "unsup" else match[1]
                yield split, name, {"text": file.read().strip(), "label": LABELS[match[2]]}
