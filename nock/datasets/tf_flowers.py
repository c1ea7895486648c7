"""TensorFlow's flower photographs."""

from nock import download, features
from nock.core import DatasetInfo
from nock.datasets.parsing import PhotoArchives


class TFFlowers(PhotoArchives):
    VERSION = "3.0.1"
    FOLDERS = {"flower_photos": "train"}

    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description="Photographs of five kinds of flower, in many sizes.",
            homepage="https://www.tensorflow.org/tutorials/load_data/images",
            citation="The TensorFlow team. Flowers. 2019.",
            license="CC BY 2.0, credits in LICENSE.txt",
            features={
                "image": features.Image(),
                "label": features.ClassLabel(names=["dandelion", "daisy", "tulips", "sunflowers", "roses"]),
            },
            supervised_keys=("image", "label"),
            splits={"train": 3670},
            sources=[
                download.Resource(
                    "http://download.tensorflow.org/example_images/flower_photos.tgz",
                    sha256="4c54ace7911aaffe13a365c34f650e71dd5bf1be0a58b464e5a7183e3e595d9c",
                    size=228_813_984,
                    mirrors=["https://storage.googleapis.com/download.tensorflow.org/example_images/flower_photos.tgz"],
                )
            ],
        )
