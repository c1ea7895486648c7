"""Work that a low layer offers as a method, and a higher layer does. `nock/__init__.py` says who does what."""

import pkgutil
from typing import Any

PROVIDERS: dict[str, str] = {}  # From the name of the work to `module:function`.


def call(work: str, *arguments: object) -> Any:
    return pkgutil.resolve_name(PROVIDERS[work])(*arguments)
