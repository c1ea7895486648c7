"""MNIST."""

from __future__ import annotations

from nock import download, features
from nock.core import DatasetInfo
from nock.datasets.idx import IdxBuilder


class MNIST(IdxBuilder):
    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description="Handwritten digits, as 28x28 greyscale images.",
            homepage="http://yann.lecun.com/exdb/mnist/",
            citation="LeCun, Cortes and Burges. The MNIST database of handwritten digits. 1998.",
            license="Not stated in the files; commonly given as CC BY-SA 3.0",
            features={"image": features.Image(shape=(28, 28, 1)), "label": features.ClassLabel(num_classes=10)},
            supervised_keys=("image", "label"),
            disable_shuffling=True,
            splits={"train": 60000, "test": 10000},
            sources=[
                download.Resource(
                    "https://storage.googleapis.com/cvdf-datasets/mnist/train-images-idx3-ubyte.gz",
                    sha256="440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
                    size=9_912_422,
                    mirrors=["https://ossci-datasets.s3.amazonaws.com/mnist/train-images-idx3-ubyte.gz"],
                ),
                download.Resource(
                    "https://storage.googleapis.com/cvdf-datasets/mnist/train-labels-idx1-ubyte.gz",
                    sha256="3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
                    size=28_881,
                    mirrors=["https://ossci-datasets.s3.amazonaws.com/mnist/train-labels-idx1-ubyte.gz"],
                ),
                download.Resource(
                    "https://storage.googleapis.com/cvdf-datasets/mnist/t10k-images-idx3-ubyte.gz",
                    sha256="8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
                    size=1_648_877,
                    mirrors=["https://ossci-datasets.s3.amazonaws.com/mnist/t10k-images-idx3-ubyte.gz"],
                ),
                download.Resource(
                    "https://storage.googleapis.com/cvdf-datasets/mnist/t10k-labels-idx1-ubyte.gz",
                    sha256="f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
                    size=4_542,
                    mirrors=["https://ossci-datasets.s3.amazonaws.com/mnist/t10k-labels-idx1-ubyte.gz"],
                ),
            ],
        )
