"""What TFDS's builders call while they are prepared."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterator
from pathlib import Path as Path
from typing import IO, Any

from nock.download import archives
from nock.errors import UnsupportedError, require
from nock.system.unsupported import INSTEAD

# The name, then what is imported. The first of those is what the name gives.
_LIBRARIES = {
    "PIL_Image": "PIL.Image",
    "PIL_ImageDraw": "PIL.ImageDraw",
    "envlogger": "envlogger envlogger.reader",
    "matplotlib": "matplotlib matplotlib.pyplot",
    "pycocotools": "pycocotools.mask",
    "scipy": "scipy scipy.io scipy.io.wavfile scipy.ndimage",
    "skimage": "skimage skimage.color skimage.filters",
}


class _LazyImports:
    """Each attribute is the library of that name, imported when it is asked for."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "apache_beam":
            raise UnsupportedError(f"nock does not run Beam. {INSTEAD['nock.beam']}")
        first, *others = _LIBRARIES.get(name, name).split()
        library = require(first, "This builder")
        list(map(importlib.import_module, others))
        return library


lazy_imports = _LazyImports()


def iter_archive(path: str | os.PathLike[str], method: Any = None) -> Iterator[tuple[str, IO[bytes]]]:
    """The name and the open file of each member.

    The kind of archive is known by its content, whatever `method` says.
    """
    return archives.members(Path(path))


def gcs_path(*parts: str) -> str:
    """The URL of a file in TFDS's public bucket, for `dl_manager.download`."""
    return "/".join(["https://storage.googleapis.com/tfds-data", *[str(part).strip("/") for part in parts]])
