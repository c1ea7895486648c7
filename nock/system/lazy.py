"""Public names that are imported when they are first used, so that a program pays only for what it touches."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable

from nock.system.unsupported import missing


def exports(module: str, homes: dict[str, str]) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """A module's `__getattr__` and `__dir__`. `homes` maps each module to the names it gives, with spaces between.

    A name in the module's `__all__` that has no home is a submodule.
    """

    def find(name: str) -> object:
        home = next((home for home, names in homes.items() if name in names.split()), None)
        if home is None and name not in sys.modules[module].__all__:
            raise missing(module, name)
        found = getattr(importlib.import_module(home), name) if home else importlib.import_module(f"{module}.{name}")
        setattr(sys.modules[module], name, found)
        return found

    return find, lambda: list(sys.modules[module].__all__)
