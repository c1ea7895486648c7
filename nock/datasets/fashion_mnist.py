"""Fashion-MNIST."""

from nock import features
from nock.core import DatasetInfo
from nock.datasets.idx import IdxBuilder, sources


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
            sources=sources(
                [
                    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
                    "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
                    "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
                ],
                (26_421_880, "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"),
                (29_515, "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"),
                (4_422_102, "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"),
                (5_148, "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"),
            ),
        )
