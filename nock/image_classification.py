"""`nock.image`, under the name that TFDS later gave it."""

from typing import TYPE_CHECKING

from nock.image import __all__ as __all__
from nock.image import __dir__ as __dir__
from nock.image import __getattr__ as __getattr__

if TYPE_CHECKING:
    from nock.image import *  # noqa: F403
