"""Grade School Math 8K."""

from __future__ import annotations

import json
import warnings
from pathlib import Path
from typing import Any

from nock import download, features
from nock.core import DatasetInfo, GeneratorBasedBuilder
from nock.datasets.parsing import Examples
from nock.errors import DownloadError

SOURCES = {
    "train": download.Resource(
        "https://raw.githubusercontent.com/openai/grade-school-math/master/grade_school_math/data/train.jsonl",
        sha256="17f347dc51477c50d4efb83959dbb7c56297aba886e5544ee2aaed3024813465",
        size=4_166_206,
    ),
    "test": download.Resource(
        "https://raw.githubusercontent.com/openai/grade-school-math/master/grade_school_math/data/test.jsonl",
        sha256="3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14",
        size=749_738,
    ),
    "train_socratic": download.Resource(
        "https://raw.githubusercontent.com/openai/grade-school-math/master/grade_school_math/data/train_socratic.jsonl",
        sha256="153d86551187cfd64ef7afb59bfd0ef75cea3ae9388e7ad31e43920b6dd77872",
        size=5_401_739,
    ),
    "test_socratic": download.Resource(
        "https://raw.githubusercontent.com/openai/grade-school-math/master/grade_school_math/data/test_socratic.jsonl",
        sha256="c96673362fa7a699f4836a9b6474a067448f95fe58064727501ee63ba4c3fdb6",
        size=972_978,
    ),
}


class Gsm8k(GeneratorBasedBuilder):
    VERSION = "1.0.0"

    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description=(
                "Arithmetic word problems with worked answers. In the Socratic splits, a question leads each step."
            ),
            homepage="https://github.com/openai/grade-school-math",
            citation="Cobbe et al. Training Verifiers to Solve Math Word Problems. arXiv:2110.14168, 2021.",
            license="MIT",
            features={name: features.Text() for name in ("question", "answer", "annotation", "short_answer")},
            splits={"train": 7473, "test": 1319, "train_socratic": 7473, "test_socratic": 1319},
            sources=SOURCES.values(),
        )

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        paths = {}
        for split, source in SOURCES.items():
            try:
                paths[split] = dl_manager.download(source)
            except DownloadError as error:
                # The Socratic files only restate the others, and many mirrors leave them out.
                if not split.endswith("socratic"):
                    raise
                warnings.warn(
                    f"gsm8k is prepared without {split}. To add it later, prepare with --force.\n{error}", stacklevel=2
                )
                del self.info.splits[split]
        return {split: self._generate_examples(path) for split, path in paths.items()}

    def _generate_examples(self, path: Path) -> Examples:
        for key, problem in enumerate(map(json.loads, path.read_bytes().splitlines())):
            annotation, _, short_answer = problem["answer"].rpartition("#### ")
            yield key, {**problem, "annotation": annotation, "short_answer": short_answer}
