"""Rock, paper, scissors."""

from nock import download, features
from nock.core import DatasetInfo
from nock.datasets.parsing import PhotoArchives


class RockPaperScissors(PhotoArchives):
    VERSION = "3.0.0"
    FOLDERS = {"rps": "train", "rps-test-set": "test"}

    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description="Rendered hands playing rock, paper, scissors.",
            homepage="http://laurencemoroney.com/rock-paper-scissors-dataset",
            citation="Moroney. Rock, Paper, Scissors Dataset. 2019.",
            license="CC BY 2.0",
            features={
                "image": features.Image(shape=(300, 300, 3)),
                "label": features.ClassLabel(names=["rock", "paper", "scissors"]),
            },
            supervised_keys=("image", "label"),
            splits={"train": 2520, "test": 372},
            sources=[
                download.Resource(
                    "https://storage.googleapis.com/download.tensorflow.org/data/rps.zip",
                    sha256="c2403444395842ad04c53612bad54b574443eae17a0723117a2ff87b9d72194f",
                    size=200_682_221,
                ),
                download.Resource(
                    "https://storage.googleapis.com/download.tensorflow.org/data/rps-test-set.zip",
                    sha256="c27ab9fa43ce40b2e453de711365b477f4424586edf0388116674fd320f07503",
                    size=29_516_758,
                ),
            ],
        )
