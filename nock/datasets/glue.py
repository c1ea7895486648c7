"""SST-2, from the GLUE benchmark."""

from __future__ import annotations

import csv
from typing import Any

import numpy as np

from nock import download, features
from nock.core import BuilderConfig, DatasetInfo, GeneratorBasedBuilder
from nock.datasets import parsing
from nock.datasets.parsing import Examples


class Glue(GeneratorBasedBuilder):
    VERSION = "2.0.0"
    BUILDER_CONFIGS = [BuilderConfig("sst2")]

    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description=(
                "Sentences and phrases from film reviews, labelled negative or positive. The test split has no labels."
            ),
            homepage="https://nlp.stanford.edu/sentiment/index.html",
            citation=(
                "Socher et al. Recursive Deep Models for Semantic Compositionality Over a Sentiment Treebank. "
                "EMNLP, 2013. Wang et al. GLUE: A Multi-Task Benchmark and Analysis Platform for Natural Language"
                " Understanding. ICLR, 2019."
            ),
            license="Not stated",
            features={
                "idx": np.int32,
                "sentence": features.Text(),
                "label": features.ClassLabel(names=["negative", "positive"]),
            },
            supervised_keys=("sentence", "label"),
            splits={"train": 67349, "validation": 872, "test": 1821},
            sources=[
                download.Resource(
                    "https://dl.fbaipublicfiles.com/glue/data/SST-2.zip",
                    sha256="d67e16fb55739c1b32cdce9877596db1c127dc322d93c082281f64057c16deaa",
                    size=7_439_277,
                )
            ],
        )

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        files = parsing.members(
            dl_manager.download(self.info.sources[0]), "SST-2/train.tsv", "SST-2/dev.tsv", "SST-2/test.tsv"
        )
        return dict(zip(self.info.splits, map(self._generate_examples, files), strict=True))

    def _generate_examples(self, data: bytes) -> Examples:
        for key, row in enumerate(parsing.records(data, delimiter="\t", quoting=csv.QUOTE_NONE)):
            yield key, {"idx": key, "sentence": row["sentence"], "label": int(row.get("label", -1))}
