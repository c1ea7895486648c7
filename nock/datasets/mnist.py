"""MNIST."""

from nock import features
from nock.core import DatasetInfo
from nock.datasets.idx import IdxBuilder, sources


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
            sources=sources(
                [
                    "https://storage.googleapis.com/cvdf-datasets/mnist/",
                    "https://ossci-datasets.s3.amazonaws.com/mnist/",
                ],
                (9_912_422, "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"),
                (28_881, "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"),
                (1_648_877, "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"),
                (4_542, "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"),
            ),
        )
