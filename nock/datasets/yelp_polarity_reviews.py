"""Yelp review polarity."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from nock import download, features
from nock.core import DatasetInfo, GeneratorBasedBuilder
from nock.datasets import parsing
from nock.datasets.parsing import Examples


class YelpPolarityReviews(GeneratorBasedBuilder):
    VERSION = "0.2.0"

    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description=(
                "Reviews of businesses: class 1 is negative and 2 positive. Line breaks are a backslash and an n,"
                " as published."
            ),
            homepage="https://course.fast.ai/datasets",
            citation=(
                "Zhang, Zhao and LeCun. Character-level Convolutional Networks for Text Classification. NeurIPS, 2015."
            ),
            license="Yelp dataset terms of use",
            features={"text": features.Text(), "label": features.ClassLabel(names=["1", "2"])},
            supervised_keys=("text", "label"),
            splits={"train": 560000, "test": 38000},
            sources=[
                download.Resource(
                    "https://s3.amazonaws.com/fast-ai-nlp/yelp_review_polarity_csv.tgz",
                    sha256="528f22e286cad085948acbc3bea7e58188416546b0e364d0ae4ca0ce666abe35",
                    size=166_373_201,
                )
            ],
        )

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        folder = dl_manager.download_and_extract(self.info.sources[0]) / "yelp_review_polarity_csv"
        return {split: self._generate_examples(folder / f"{split}.csv") for split in self.info.splits}

    def _generate_examples(self, path: Path) -> Examples:
        for key, (label, text) in enumerate(parsing.rows(path)):
            yield key, {"text": text, "label": label}
