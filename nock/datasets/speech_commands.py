"""Speech Commands, version 2."""

from __future__ import annotations

from typing import Any

import numpy as np

from nock import download, features
from nock.core import DatasetInfo, GeneratorBasedBuilder
from nock.datasets import parsing
from nock.datasets.parsing import Examples

NAMES = ["down", "go", "left", "no", "off", "on", "right", "stop", "up", "yes", "_silence_", "_unknown_"]
RATE = 16_000


class SpeechCommands(GeneratorBasedBuilder):
    VERSION = "0.0.3"

    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            builder=self,
            description="Spoken words of up to a second: ten commands, other words, and background noise.",
            homepage="https://arxiv.org/abs/1804.03209",
            citation=(
                "Warden. Speech Commands: A Dataset for Limited-Vocabulary Speech Recognition. arXiv:1804.03209, 2018."
            ),
            license="CC BY 4.0",
            features={
                "audio": features.Audio(sample_rate=RATE, dtype=np.int16),
                "label": features.ClassLabel(names=NAMES),
            },
            supervised_keys=("audio", "label"),
            splits={"train": 85511, "validation": 10102, "test": 4890},
            sources=[
                download.Resource(
                    "http://download.tensorflow.org/data/speech_commands_v0.02.tar.gz",
                    sha256="af14739ee7dc311471de98f5f9d2c9191b18aedfe957f4a6ff791c709868ff58",
                    size=2_428_923_189,
                    mirrors=[
                        "https://storage.googleapis.com/download.tensorflow.org/data/speech_commands_v0.02.tar.gz"
                    ],
                ),
                download.Resource(
                    "http://download.tensorflow.org/data/speech_commands_test_set_v0.02.tar.gz",
                    sha256="cc2a00c1147c2254e9be3fa0f779d8c17421dc349b86366567a8edfa9acd51df",
                    size=112_563_277,
                    mirrors=[
                        "https://storage.googleapis.com/download.tensorflow.org/data/speech_commands_test_set_v0.02.tar.gz"
                    ],
                ),
            ],
        )

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        main, test = dl_manager.download(self.info.sources)
        validation, left_out = (
            data.decode().split() for data in parsing.members(main, "validation_list.txt", "testing_list.txt")
        )
        places = dict.fromkeys([*validation, "_background_noise_/running_tap.wav"], "validation") | dict.fromkeys(
            left_out
        )
        return {
            ("train", "validation"): self._generate_examples(dl_manager.iter_archive(main), places, "train"),
            "test": self._generate_examples(dl_manager.iter_archive(test), {}, "test"),
        }

    def _generate_examples(self, members: Any, places: dict[str, Any], default: str) -> Examples:
        for name, file in members:
            word, split = name.rpartition("/")[0], places.get(name, default)
            if not name.endswith(".wav") or split is None:
                continue
            if word == "_background_noise_":
                noise = self.info.features["audio"].encode_example(file)
                for start in range(0, len(noise) - RATE, RATE // 2):
                    yield split, (name, start), {"audio": noise[start : start + RATE], "label": "_silence_"}
            else:
                yield split, name, {"audio": file, "label": word if word in NAMES else "_unknown_"}
