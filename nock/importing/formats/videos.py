"""Video files."""

from __future__ import annotations

from typing import Any

from nock import features
from nock.features.feature import Feature
from nock.importing.entries import Entry
from nock.importing.formats import register
from nock.importing.report import Report


class Videos:
    def content(self, entry: Entry, encoding: str) -> bytes:
        return entry.read()

    def feature(self, entries: list[Entry], report: Report) -> tuple[Feature, dict[str, list[Any]]]:
        return features.Video(), {}


register("video", "mp4 m4v mov mkv webm avi flv mpg mpeg ogv wmv", whole=Videos())
