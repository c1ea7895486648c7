"""Source files, and the options for fetching them."""

from typing import TYPE_CHECKING

from nock.system.lazy import exports as _exports

if TYPE_CHECKING:
    from nock.download.manager import DownloadConfig, DownloadManager, ExtractMethod, GenerateMode
    from nock.download.resource import Resource

__all__ = ["DownloadConfig", "DownloadManager", "ExtractMethod", "GenerateMode", "Resource"]

__getattr__, __dir__ = _exports(
    __name__,
    {
        "nock.download.manager": "DownloadConfig DownloadManager ExtractMethod GenerateMode",
        "nock.download.resource": "Resource",
    },
)
