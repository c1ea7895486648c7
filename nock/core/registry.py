"""Finds a builder's class by its name."""

from __future__ import annotations

import importlib
import os
import re
import sys
from typing import Any, ClassVar, Protocol

from nock.errors import InvalidValueError, MissingFileError


class Named(Protocol):
    name: str
    builder_configs: ClassVar[dict[str, Any]]


ENTRY_POINTS = "nock.builders"
_defined: dict[str, type[Named]] = {}


def name_of(cls: type) -> str:
    """`MyData` is `my_data`. A class called `Builder` takes the name of its module."""
    if cls.__name__ == "Builder":
        return cls.__module__.rpartition(".")[2].removesuffix("_dataset_builder").strip("_")
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", cls.__name__).lower()


def check_name(kind: str, name: object) -> None:
    """Names become folders, so they may hold nothing that a path treats specially."""
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.=+-]{0,199}", name):
        raise InvalidValueError(f"A {kind}'s name is made of letters, digits, '_', '-' and '.', not {name!r}.")


def register(cls: type[Named]) -> None:
    """The latest definition wins, as a notebook needs. Loading the catalog never displaces a user's builder."""
    if cls.name not in _defined or not is_own(cls):
        _defined[cls.name] = cls


def is_own(cls: type) -> bool:
    return cls.__module__.startswith("nock.")


def find(name: str, catalog: dict[str, str]) -> type[Named] | None:
    """A class that is defined already, or in the module that `catalog` names, or in an installed package."""
    if name not in _defined and name in catalog:
        importlib.import_module(catalog[name])
    if name not in _defined and name in (installed := _installed()):
        loaded = installed[name].load()
        return loaded if isinstance(loaded, type) else _defined.get(name)
    return _defined.get(name)


def names(catalog: dict[str, str]) -> list[str]:
    return sorted({*_defined, *catalog, *_installed()})


def _installed() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=ENTRY_POINTS)}


def _package_of(folder: str) -> str:
    """The dotted name of the package that a folder is, made importable so that relative imports work."""
    names: list[str] = []
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder).isidentifier():
        folder, name = os.path.split(folder)
        names.insert(0, name)
    if names and folder not in sys.path:
        sys.path.insert(0, folder)
    return ".".join(names)


def from_file(path: str) -> type[Named]:
    """Runs a Python file, with its folder on the path, and gives the builder named after it, or else its last."""
    import importlib.util

    if not os.path.isfile(path):
        raise MissingFileError(f"There is no file {path}.")
    folder, file = os.path.split(os.path.abspath(path))
    name = stem = file.removesuffix(".py")
    if package := _package_of(folder):
        name = f"{package}.{name}"
    elif name in sys.modules and getattr(sys.modules[name], "__file__", None) != os.path.join(folder, file):
        name = f"_{name}"
    spec: Any = importlib.util.spec_from_file_location(name, os.path.join(folder, file))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if folder not in sys.path:
        sys.path.insert(0, folder)
    # Compiled afresh: cached bytecode misses an edit that keeps the file's size within one second.
    exec(spec.loader.source_to_code(spec.loader.get_data(spec.origin), spec.origin), vars(module))
    classes = [each for each in vars(module).values() if isinstance(each, type)]
    found = [cls for cls in classes if cls in _defined.values() and cls.__module__ == name]
    if not found:
        raise InvalidValueError(f"{path} defines no builder. Subclass nock.core.GeneratorBasedBuilder in it.")
    return next((cls for cls in found if cls.name == stem), found[-1])  # type: ignore[attr-defined]
