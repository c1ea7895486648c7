"""Kuzushiji-MNIST."""

from __future__ import annotations

from nock import download, features
from nock.core import DatasetInfo
from nock.datasets.idx import IdxBuilder


class KMNIST(IdxBuilder):
    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description="Ten cursive hiragana characters from classical Japanese books, as 28x28 greyscale images.",
            homepage="http://codh.rois.ac.jp/kmnist/index.html.en",
            citation=(
                "Clanuwat, Bober-Irizar, Kitamoto, Lamb, Yamamoto and Ha. Deep Learning for Classical Japanese "
                "Literature. arXiv:1812.01718, 2018."
            ),
            license="CC BY-SA 4.0",
            features={
                "image": features.Image(shape=(28, 28, 1)),
                "label": features.ClassLabel(names=["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]),
            },
            supervised_keys=("image", "label"),
            disable_shuffling=True,
            splits={"train": 60000, "test": 10000},
            sources=[
                download.Resource(
                    "http://codh.rois.ac.jp/kmnist/dataset/kmnist/train-images-idx3-ubyte.gz",
                    sha256="51467d22d8cc72929e2a028a0428f2086b092bb31cfb79c69cc0a90ce135fde4",
                    size=18_165_135,
                ),
                download.Resource(
                    "http://codh.rois.ac.jp/kmnist/dataset/kmnist/train-labels-idx1-ubyte.gz",
                    sha256="e38f9ebcd0f3ebcdec7fc8eabdcdaef93bb0df8ea12bee65224341c8183d8e17",
                    size=29_497,
                ),
                download.Resource(
                    "http://codh.rois.ac.jp/kmnist/dataset/kmnist/t10k-images-idx3-ubyte.gz",
                    sha256="edd7a857845ad6bb1d0ba43fe7e794d164fe2dce499a1694695a792adfac43c5",
                    size=3_041_136,
                ),
                download.Resource(
                    "http://codh.rois.ac.jp/kmnist/dataset/kmnist/t10k-labels-idx1-ubyte.gz",
                    sha256="20bb9a0ef54c7db3efc55a92eef5582c109615df22683c380526788f98e42a1c",
                    size=5_120,
                ),
            ],
        )
