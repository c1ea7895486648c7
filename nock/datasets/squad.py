"""The Stanford Question Answering Dataset."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from nock import download, features
from nock.core import BuilderConfig, DatasetInfo, GeneratorBasedBuilder
from nock.datasets.parsing import Examples


class Squad(GeneratorBasedBuilder):
    VERSION = "3.0.0"
    BUILDER_CONFIGS = [BuilderConfig("v1.1")]

    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description="Questions on paragraphs of Wikipedia, each answered by a span of its paragraph.",
            homepage="https://rajpurkar.github.io/SQuAD-explorer/",
            citation=(
                "Rajpurkar, Zhang, Lopyrev and Liang. SQuAD: 100,000+ Questions for Machine Comprehension of "
                "Text. EMNLP, 2016."
            ),
            license="CC BY-SA 4.0",
            features={
                **{name: features.Text() for name in ("id", "title", "context", "question")},
                "answers": features.Sequence({"text": features.Text(), "answer_start": np.int32}),
            },
            splits={"train": 87599, "validation": 10570},
            sources=[
                download.Resource(
                    "https://rajpurkar.github.io/SQuAD-explorer/dataset/train-v1.1.json",
                    sha256="3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955",
                    size=30_288_272,
                    mirrors=[
                        "https://raw.githubusercontent.com/rajpurkar/SQuAD-explorer/master/dataset/train-v1.1.json"
                    ],
                ),
                download.Resource(
                    "https://rajpurkar.github.io/SQuAD-explorer/dataset/dev-v1.1.json",
                    sha256="95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9",
                    size=4_854_279,
                    mirrors=["https://raw.githubusercontent.com/rajpurkar/SQuAD-explorer/master/dataset/dev-v1.1.json"],
                ),
            ],
        )

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        return dict(
            zip(self.info.splits, map(self._generate_examples, dl_manager.download(self.info.sources)), strict=True)
        )

    def _generate_examples(self, path: Path) -> Examples:
        for article in json.loads(path.read_bytes())["data"]:
            for paragraph in article["paragraphs"]:
                for asked in paragraph["qas"]:
                    own = {name: asked[name] for name in ("id", "question", "answers")}
                    yield asked["id"], {"title": article["title"], "context": paragraph["context"], **own}
