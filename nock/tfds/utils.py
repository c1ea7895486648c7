"""`tfds.core.utils`, as far as builders use it."""

import functools

from nock.store.version import Version

__all__ = ["Version", "memoize", "memoized_property"]

memoize = functools.lru_cache
memoized_property = functools.cached_property
