"""Fashion-MNIST."""

from __future__ import annotations

from nock import download, features
from nock.core import DatasetInfo
from nock.datasets.idx import IdxBuilder


class FashionMNIST(IdxBuilder):
    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description="Ten kinds of clothing from Zalando's shop, as 28x28 greyscale images.",
            homepage="https://github.com/zalandoresearch/fashion-mnist",
            citation=(
                "Xiao, Rasul and Vollgraf. Fashion-MNIST: a Novel Image Dataset for Benchmarking Machine Learning"
                " Algorithms. arXiv:1708.07747, 2017."
            ),
            license="MIT",
            features={
                "image": features.Image(shape=(28, 28, 1)),
                "label": features.ClassLabel(
                    names=[
                        "T-shirt/top",
                        "Trouser",
                        "Pullover",
                        "Dress",
                        "Coat",
                        "Sandal",
                        "Shirt",
                        "Sneaker",
                        "Bag",
                        "Ankle boot",
                    ]
                ),
            },
            supervised_keys=("image", "label"),
            disable_shuffling=True,
            splits={"train": 60000, "test": 10000},
            sources=[
                download.Resource(
                    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/train-images-idx3-ubyte.gz",
                    sha256="3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
                    size=26_421_880,
                    mirrors=[
                        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/train-images-idx3-ubyte.gz",
                        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/train-images-idx3-ubyte.gz",
                    ],
                ),
                download.Resource(
                    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/train-labels-idx1-ubyte.gz",
                    sha256="a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
                    size=29_515,
                    mirrors=[
                        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/train-labels-idx1-ubyte.gz",
                        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/train-labels-idx1-ubyte.gz",
                    ],
                ),
                download.Resource(
                    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/t10k-images-idx3-ubyte.gz",
                    sha256="346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
                    size=4_422_102,
                    mirrors=[
                        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/t10k-images-idx3-ubyte.gz",
                        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/t10k-images-idx3-ubyte.gz",
                    ],
                ),
                download.Resource(
                    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/t10k-labels-idx1-ubyte.gz",
                    sha256="67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
                    size=5_148,
                    mirrors=[
                        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/t10k-labels-idx1-ubyte.gz",
                        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/t10k-labels-idx1-ubyte.gz",
                    ],
                ),
            ],
        )
