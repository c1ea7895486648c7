"""The Oxford-IIIT pets."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from nock import download, features
from nock.core import DatasetInfo, GeneratorBasedBuilder
from nock.datasets import parsing
from nock.datasets.parsing import Examples

BREEDS = (
    "Abyssinian american_bulldog american_pit_bull_terrier basset_hound beagle Bengal Birman Bombay "
    "boxer British_Shorthair chihuahua Egyptian_Mau english_cocker_spaniel english_setter "
    "german_shorthaired great_pyrenees havanese japanese_chin keeshond leonberger Maine_Coon "
    "miniature_pinscher newfoundland Persian pomeranian pug Ragdoll Russian_Blue saint_bernard "
    "samoyed scottish_terrier shiba_inu Siamese Sphynx staffordshire_bull_terrier wheaten_terrier "
    "yorkshire_terrier"
)


class OxfordIIITPet(GeneratorBasedBuilder):
    VERSION = "3.2.0"

    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description=(
                "Photographs of 37 breeds of cat and dog. In a mask, 1 is the animal, 2 the background and 3 the "
                "border."
            ),
            homepage="http://www.robots.ox.ac.uk/~vgg/data/pets/",
            citation="Parkhi, Vedaldi, Zisserman and Jawahar. Cats and Dogs. CVPR, 2012.",
            license="CC BY-SA 4.0",
            features={
                "image": features.Image(),
                "label": features.ClassLabel(names=BREEDS.split()),
                "species": features.ClassLabel(names=["Cat", "Dog"]),
                "file_name": features.Text(),
                "segmentation_mask": features.Image(shape=(None, None, 1)),
            },
            supervised_keys=("image", "label"),
            splits={"train": 3680, "test": 3669},
            sources=[
                download.Resource(
                    "https://thor.robots.ox.ac.uk/~vgg/data/pets/images.tar.gz",
                    sha256="67195c5e1c01f1ab5f9b6a5d22b8c27a580d896ece458917e61d459337fa318d",
                    size=791_918_971,
                    mirrors=["https://www.robots.ox.ac.uk/~vgg/data/pets/data/images.tar.gz"],
                ),
                download.Resource(
                    "https://thor.robots.ox.ac.uk/~vgg/data/pets/annotations.tar.gz",
                    sha256="52425fb6de5c424942b7626b428656fcbd798db970a937df61750c0f1d358e91",
                    size=19_173_078,
                    mirrors=["https://www.robots.ox.ac.uk/~vgg/data/pets/data/annotations.tar.gz"],
                ),
            ],
        )

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        images, notes = dl_manager.download_and_extract(self.info.sources)
        lists = {"train": "trainval.txt", "test": "test.txt"}
        return {
            split: self._generate_examples(images / "images", notes / "annotations", name)
            for split, name in lists.items()
        }

    def _generate_examples(self, images: Path, notes: Path, listing: str) -> Examples:
        for name, breed, species, _ in parsing.rows(notes / listing, delimiter=" "):
            yield (
                name,
                {
                    "image": images / f"{name}.jpg",
                    "label": int(breed) - 1,
                    "species": int(species) - 1,
                    "file_name": f"{name}.jpg",
                    "segmentation_mask": notes / "trimaps" / f"{name}.png",
                },
            )
