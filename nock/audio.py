"""The catalog's audio datasets, as builder classes."""

from typing import TYPE_CHECKING

from nock.lazy import exports as _exports

if TYPE_CHECKING:
    from nock.datasets.speech_commands import SpeechCommands
    from nock.datasets.spoken_digit import SpokenDigit

__all__ = ["SpeechCommands", "SpokenDigit"]

__getattr__, __dir__ = _exports(
    __name__, {"nock.datasets.speech_commands": "SpeechCommands", "nock.datasets.spoken_digit": "SpokenDigit"}
)
