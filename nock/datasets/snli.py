"""Stanford Natural Language Inference."""

from __future__ import annotations

import csv
from typing import Any

from nock import download
from nock.datasets import parsing
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, texts


class Snli(Recorded):
    VERSION = "1.1.0"
    DESCRIPTION = (
        "Pairs of sentences, where the first entails, contradicts or is neutral to the second. Where the raters did "
        "not agree, the label is -1."
    )
    CITATION = (
        "Bowman, Angeli, Potts and Manning. A Large Annotated Corpus for Learning Natural Language Inference. "
        "EMNLP, 2015."
    )

    def _features(self) -> dict[str, Any]:
        return {**texts("premise hypothesis"), "label": self._classes()}

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        names = (f"snli_1.0/snli_1.0_{part}.txt" for part in ("train", "dev", "test"))
        tables = parsing.members(dl_manager.download(self.info.sources[0]), *names)
        return dict(zip(self.info.splits, map(self._generate_examples, tables), strict=True))

    def _generate_examples(self, table: bytes) -> Examples:
        for key, (label, _, _, _, _, premise, hypothesis, *_) in enumerate(
            parsing.rows(table, delimiter="\t", quoting=csv.QUOTE_NONE)
        ):
            if key:
                yield key, {"premise": premise, "hypothesis": hypothesis, "label": -1 if label == "-" else label}
