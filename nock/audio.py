"""The catalog's audio datasets, as builder classes."""

from nock.datasets.speech_commands import SpeechCommands
from nock.datasets.spoken_digit import SpokenDigit

__all__ = ["SpeechCommands", "SpokenDigit"]
