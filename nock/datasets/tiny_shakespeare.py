"""Tiny Shakespeare."""

from __future__ import annotations

from typing import Any

from nock import download, features
from nock.core import DatasetInfo, GeneratorBasedBuilder


class TinyShakespeare(GeneratorBasedBuilder):
    VERSION = "1.0.0"

    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description="40,000 lines of Shakespeare's plays. Each split is one example: 90%, 5% and 5% of the text.",
            homepage="https://github.com/karpathy/char-rnn",
            citation="Karpathy. char-rnn. 2015.",
            license="Public-domain text; the repository is MIT",
            features={"text": features.Text()},
            splits={"train": 1, "validation": 1, "test": 1},
            sources=[
                download.Resource(
                    "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/input.txt",
                    sha256="86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed",
                    size=1_115_394,
                )
            ],
        )

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        text = dl_manager.download(self.info.sources[0]).read_bytes().decode()
        first = len(text) * 9 // 10
        second = (first + len(text)) // 2
        pieces = {"train": text[:first], "validation": text[first:second], "test": text[second:]}
        return {split: [(0, {"text": piece})] for split, piece in pieces.items()}
