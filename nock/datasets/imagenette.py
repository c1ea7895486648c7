"""Imagenette."""

from nock import download, features
from nock.core import BuilderConfig, DatasetInfo
from nock.datasets.parsing import PhotoArchives

SOURCES = {
    "160px-v2": download.Resource(
        "https://s3.amazonaws.com/fast-ai-imageclas/imagenette2-160.tgz",
        sha256="64d0c4859f35a461889e0147755a999a48b49bf38a7e0f9bd27003f10db02fe5",
        size=99_003_388,
    ),
    "320px-v2": download.Resource(
        "https://s3.amazonaws.com/fast-ai-imageclas/imagenette2-320.tgz",
        sha256="569b4497c98db6dd29f335d1f109cf315fe127053cedf69010d047f0188e158c",
        size=341_663_724,
    ),
    "full-size-v2": download.Resource(
        "https://s3.amazonaws.com/fast-ai-imageclas/imagenette2.tgz",
        sha256="6cbfac238434d89fe99e651496f0812ebc7a10fa62bd42d6874042bf01de4efd",
        size=1_557_161_267,
    ),
}
SYNSETS = "n01440764 n02102040 n02979186 n03000684 n03028079 n03394916 n03417042 n03425413 n03445777 n03888257"


class Imagenette(PhotoArchives):
    VERSION = "1.0.0"
    BUILDER_CONFIGS = [BuilderConfig(name) for name in SOURCES]
    DEFAULT_BUILDER_CONFIG_NAME = "full-size-v2"
    FOLDERS = {"train": "train", "val": "validation"}

    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description=(
                "Ten easy classes of ImageNet: tench, English springer, cassette player, chain saw, church, "
                "French horn, garbage truck, gas pump, golf ball, parachute."
            ),
            homepage="https://github.com/fastai/imagenette",
            citation="Howard. Imagenette. 2019.",
            license="The images are under the ImageNet terms of access",
            features={"image": features.Image(), "label": features.ClassLabel(names=SYNSETS.split())},
            supervised_keys=("image", "label"),
            splits={"train": 9469, "validation": 3925},
            sources=[SOURCES[self.builder_config.name]],
        )
