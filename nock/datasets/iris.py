"""Fisher's irises."""

from __future__ import annotations

from typing import Any

import numpy as np

from nock import download, features
from nock.core import DatasetInfo, GeneratorBasedBuilder
from nock.datasets import parsing
from nock.errors import DownloadError


class Iris(GeneratorBasedBuilder):
    VERSION = "2.1.0"

    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description=(
                "The length and width in centimetres of the sepals, and then the petals, of three species of iris."
            ),
            homepage="https://archive.ics.uci.edu/ml/datasets/iris",
            citation="Fisher. The use of multiple measurements in taxonomic problems. Annals of Eugenics, 1936.",
            license="CC BY 4.0",
            features={
                "features": features.Tensor(shape=(4,), dtype=np.float32),
                "label": features.ClassLabel(names=["Iris-setosa", "Iris-versicolor", "Iris-virginica"]),
            },
            supervised_keys=("features", "label"),
            splits={"train": 150},
            sources=[
                download.Resource(
                    "https://archive.ics.uci.edu/static/public/53/iris.zip",
                    sha256="d11fe30213d36434a0879aab7cb00ce3c812eb7ba2495874438abff7b7b762e9",
                    size=3_738,
                ),
                download.Resource(
                    "https://archive.ics.uci.edu/ml/machine-learning-databases/iris/iris.data",
                    sha256="6f608b71a7317216319b4d27b4d9bc84e6abd734eda7872b71a458569e2656c0",
                    size=4_551,
                ),
            ],
        )

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        archive, alone = self.info.sources
        try:
            (data,) = parsing.members(dl_manager.download(archive), alone.file)
        except DownloadError:
            data = dl_manager.download(alone).read_bytes()
        return {"train": ((key, {"features": row[:4], "label": row[4]}) for key, row in enumerate(parsing.rows(data)))}
