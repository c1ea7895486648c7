"""Source files, and the options for fetching them."""

from typing import TYPE_CHECKING

from nock.lazy import exports as _exports

if TYPE_CHECKING:
    from nock.core.downloads.manager import DownloadConfig, DownloadManager, ExtractMethod, GenerateMode
    from nock.core.downloads.resource import Resource

__all__ = ["DownloadConfig", "DownloadManager", "ExtractMethod", "GenerateMode", "Resource"]

__getattr__, __dir__ = _exports(
    __name__,
    {
        "nock.core.downloads.manager": "DownloadConfig DownloadManager ExtractMethod GenerateMode",
        "nock.core.downloads.resource": "Resource",
    },
)
