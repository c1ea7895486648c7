"""Parsers that several catalog datasets share."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nock import download
from nock.core import GeneratorBasedBuilder
from nock.errors import InvalidValueError, require

Examples = Iterator[Any]


def members(archive: Path, *endings: str) -> list[bytes]:
    """The content of the members whose names end as given, in one pass."""
    from nock.download import archives

    found: dict[str, bytes] = {}
    for name, file in archives.members(archive):
        found |= {ending: file.read() for ending in endings if f"/{name}".endswith(f"/{ending}")}
    if absent := set(endings) - found.keys():
        raise InvalidValueError(f"The archive {archive} has no {min(absent)}.")
    return [found[ending] for ending in endings]


def rows(source: Path | bytes, encoding: str = "utf-8-sig", **dialect: Any) -> Iterator[list[str]]:
    import csv

    with io.TextIOWrapper(
        io.BytesIO(source) if isinstance(source, bytes) else source.open("rb"), encoding, newline=""
    ) as file:
        yield from filter(None, csv.reader(file, **dialect))


def records(source: Path | bytes, **dialect: Any) -> Iterator[dict[str, str]]:
    """Rows by the names in the first."""
    lines = rows(source, **dialect)
    names = next(lines)
    return (dict(zip(names, row, strict=True)) for row in lines)


class PhotoArchives(GeneratorBasedBuilder):
    """Its sources are archives of `<folder>/<class>/<picture>`. `FOLDERS` gives each folder's split."""

    FOLDERS: dict[str, str]

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        archives = map(dl_manager.iter_archive, dl_manager.download(self.info.sources))
        return {tuple(self.info.splits): self._generate_examples(list(archives))}

    def _generate_examples(self, archives: list[Any]) -> Examples:
        for name, file in (member for archive in archives for member in archive):
            match = re.search(r"([^/]+)/([^/]+)/[^/.][^/]*\.(?i:jpe?g|png)$", name)
            if match and match[1] in self.FOLDERS:
                yield self.FOLDERS[match[1]], name, {"image": file, "label": match[2]}


def voc_objects(path: Path) -> Iterator[tuple[Any, list[float]]]:
    """Each object in one of PASCAL VOC's XML files, with its box."""
    from xml.etree import ElementTree

    root = ElementTree.parse(path).getroot()
    size = [float(root.findtext(f"size/{side}", "")) for side in ("height", "width")] * 2
    for each in root.findall("object"):
        edges = [float(each.findtext(f"bndbox/{edge}", "")) for edge in ("ymin", "xmin", "ymax", "xmax")]
        yield each, [min(1.0, edge / side) for edge, side in zip(edges, size, strict=True)]


def matlab(path: Path) -> Any:
    return require("scipy.io", "A MATLAB file").loadmat(path)
