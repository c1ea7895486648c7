"""`nock.image`, under the name that TFDS later gave it."""

from nock.image import *  # noqa: F403
from nock.image import __all__ as __all__
