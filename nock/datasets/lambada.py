"""LAMBADA."""

from __future__ import annotations

from typing import Any

from nock import download
from nock.datasets import parsing
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, texts


class Lambada(Recorded):
    VERSION = "1.0.0"
    DESCRIPTION = (
        "Passages of novels whose last word can be guessed only from the whole passage. `train` is the publisher's "
        "development set."
    )
    CITATION = "Paperno et al. The LAMBADA Dataset: Word Prediction Requiring a Broad Discourse Context. ACL, 2016."

    def _features(self) -> dict[str, Any]:
        return texts("passage")

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        files = parsing.members(
            dl_manager.download(self.info.sources[0]),
            "lambada_development_plain_text.txt",
            "lambada_test_plain_text.txt",
        )
        return dict(zip(self.info.splits, map(self._generate_examples, files), strict=True))

    def _generate_examples(self, data: bytes) -> Examples:
        return enumerate({"passage": line.decode()} for line in data.splitlines(keepends=True))
