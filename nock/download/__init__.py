"""Source files, and the options for fetching them."""

from typing import TYPE_CHECKING

from nock.system.lazy import exports as _exports

if TYPE_CHECKING:
    from nock.download.manager import (
        DownloadConfig as DownloadConfig,
        DownloadManager as DownloadManager,
        ExtractMethod as ExtractMethod,
        GenerateMode as GenerateMode,
    )
    from nock.download.resource import Resource as Resource


_HOMES = {
    "nock.download.manager": "DownloadConfig DownloadManager ExtractMethod GenerateMode",
    "nock.download.resource": "Resource",
    "nock.errors": "DownloadError",
    "nock.tfds.building": "iter_archive",
}
__all__, __getattr__, __dir__ = _exports(__name__, _HOMES)
