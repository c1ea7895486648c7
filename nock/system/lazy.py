"""Public names that are imported when they are first used, so that a program pays only for what it touches."""

import importlib
import sys
from collections.abc import Callable

from nock.system.unsupported import missing


def exports(module: str, homes: dict[str, str]) -> tuple[list[str], Callable[[str], object], Callable[[], list[str]]]:
    """A module's `__all__`, `__getattr__` and `__dir__`.

    `homes` maps each module to the names it gives, with spaces between. Those under "" are submodules.
    """
    home_of = {name: home for home, names in homes.items() for name in names.split()}

    def find(name: str) -> object:
        if name not in home_of:
            raise missing(module, name)
        home = home_of[name]
        found = getattr(importlib.import_module(home), name) if home else importlib.import_module(f"{module}.{name}")
        setattr(sys.modules[module], name, found)
        return found

    return sorted(home_of), find, lambda: sorted(home_of)
