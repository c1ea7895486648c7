"""The Free Spoken Digit Dataset."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from nock import download, features
from nock.core import DatasetInfo, GeneratorBasedBuilder
from nock.datasets.parsing import Examples


class SpokenDigit(GeneratorBasedBuilder):
    VERSION = "1.0.9"

    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description="The ten digits, spoken in English by five people and recorded at 8 kHz.",
            homepage="https://github.com/Jakobovski/free-spoken-digit-dataset",
            citation="Jackson and contributors. Free Spoken Digit Dataset, version 1.0.9.",
            license="CC BY-SA 4.0",
            features={
                "audio": features.Audio(sample_rate=8000, dtype=np.int16),
                "label": features.ClassLabel(num_classes=10),
                "audio/filename": features.Text(),
            },
            supervised_keys=("audio", "label"),
            splits={"train": 2500},
            sources=[
                download.Resource(
                    "https://github.com/Jakobovski/free-spoken-digit-dataset/archive/v1.0.9.tar.gz",
                    sha256="8bc44cde129d505cbbb6b365c09f80c663f2aa77578afc634e6141a2f87100c0",
                    size=11_975_353,
                    file="free-spoken-digit-dataset-1.0.9.tar.gz",
                )
            ],
        )

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        return {"train": self._generate_examples(dl_manager.iter_archive(dl_manager.download(self.info.sources[0])))}

    def _generate_examples(self, members: Any) -> Examples:
        for name, file in members:
            if match := re.search(r"/recordings/((\d)_[^/]+\.wav)$", name):
                yield match[1], {"audio": file, "label": match[2], "audio/filename": match[1]}
