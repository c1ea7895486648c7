"""Pictures."""

from __future__ import annotations

from typing import Any

from nock import features
from nock.errors import NockError
from nock.features.feature import Feature
from nock.importing.entries import Entry
from nock.importing.formats import register
from nock.importing.report import Report


class Pictures:
    def content(self, entry: Entry, encoding: str) -> bytes:
        return entry.read()

    def feature(self, entries: list[Entry], report: Report) -> tuple[Feature, dict[str, list[Any]]]:
        """Pictures of one size get that shape, so that they batch as an array."""
        sizes = filter(None, map(_picture_size, entries))
        first = next(sizes, None)
        return features.Image(shape=(*first, 3) if first and all(size == first for size in sizes) else None), {}


def _picture_size(entry: Entry) -> tuple[int, int] | None:
    from nock.features import pictures

    try:
        with entry.open() as file:
            return pictures.size_of(file)
    except NockError:
        return None


register("image", "jpg jpeg jpe jfif png gif bmp webp tif tiff ppm pgm pbm avif heic", whole=Pictures())
