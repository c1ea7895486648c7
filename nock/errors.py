"""Every expected failure. Each is a `NockError` and, where one fits, the built-in a caller would catch."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any


class NockError(Exception):
    """A failure that nock expects. The message says what was wrong, where, and what to do."""

    # KeyError would print its message in quotes.
    __str__ = Exception.__str__


class InvalidValueError(NockError, ValueError):
    """An argument, an example or a file holds a value that cannot be used."""


class InvalidTypeError(NockError, TypeError):
    """An argument has the wrong type, or an object cannot do what was asked."""


class OutOfBoundsError(NockError, IndexError, ValueError):
    """A row, label or id lies outside its range."""


class UnknownNameError(NockError, KeyError, ValueError):
    """No dataset, config, split, column or label has this name."""


class UnsupportedError(NockError, NotImplementedError, ValueError):
    """Something that TensorFlow Datasets offers, and nock does not."""


class MissingExtraError(NockError, ImportError):
    """An optional dependency is not installed."""


class DownloadError(NockError, OSError):
    """A source file could not be fetched, or is not the file that was expected."""


class StorageError(NockError, OSError):
    """Prepared data could not be written."""


class MissingFileError(NockError, FileNotFoundError):
    """A path names nothing."""


class NotPreparedError(NockError, FileNotFoundError):
    """The dataset has not been prepared."""


class DamagedDataError(NockError, ValueError):
    """Stored data is not what was written."""


class WorkerError(NockError, RuntimeError):
    """A worker process died."""


def unknown(kind: str, name: object, known: Iterable[object], *, advice: str = "") -> UnknownNameError:
    """The error for a wrong name, with near misses and, when they are few, all the right ones."""
    import difflib

    names = [str(each) for each in known]
    by_lower = {each.lower(): each for each in names}
    close = difflib.get_close_matches(str(name).lower()[:200], by_lower, n=3)
    message = f"Unknown {kind} {name!r}."
    if close:
        message += f" Did you mean {' or '.join(repr(by_lower[each]) for each in close)}?"
    if 0 < len(names) <= 12:
        message += f" Choose from: {', '.join(names)}."
    return UnknownNameError(f"{message} {advice}".rstrip())


def whole_number(name: str, value: Any, minimum: int | None = None) -> int:
    """`value` as an `int`, or an error that names the argument."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise InvalidTypeError(f"{name} must be an integer, not {value!r}.")
    number = operator.index(value)
    if minimum is not None and number < minimum:
        raise InvalidValueError(f"{name} must be at least {minimum}, not {number}.")
    return number


def require(module: str, purpose: str, extra: str | None = None) -> Any:
    """Imports an optional dependency, or says how to add it."""
    import importlib

    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        how = f"Install nock with its extra, nock[{extra}], or run" if extra else "Run"
        package = str(error.name).partition(".")[0]
        raise MissingExtraError(f"{purpose} needs {package}. {how}: pip install {package}") from error


def brief(value: object, limit: int = 80) -> str:
    """A `repr` short enough for a message."""
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 3] + "..."
