"""The builder behind `nock.load(path)`."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from nock.core.builder import BuilderConfig, GeneratorBasedBuilder
from nock.core.prepare.recipe import Build, Recipe
from nock.download import hub
from nock.errors import InvalidTypeError, InvalidValueError, MissingFileError, NockError, brief, whole_number
from nock.features import serial
from nock.features.feature import as_dtype
from nock.features.types.containers import as_feature
from nock.importing import arrangements
from nock.importing.formats import table_formats
from nock.importing.options import ARCHIVE, ImportOptions, WrongGuess
from nock.store.info import DatasetInfo
from nock.store.manifest import Manifest
from nock.store.splits import Shard
from nock.system import messages, patterns, settings

if TYPE_CHECKING:
    from nock.download.manager import DownloadManager

REVISION = 1


class Files(GeneratorBasedBuilder, register=False):
    """Each set of paths and options is a config of its own. `info.metadata["import"]` says what was found."""

    VERSION = "1.0.0"
    name = "your files"
    _declares = False

    def __init__(
        self,
        source: Any = None,
        *,
        data_files: Any = None,
        data_dir: Any = None,
        max_examples: int | None = None,
        **options: Any,
    ) -> None:
        if data_files is not None and source in table_formats():
            source, options = None, {"format": source, **options}
        paths = _paths(source, data_files)
        if options.get("format") is None and (implied := _implied_format(source, data_files, options)):
            options["format"] = implied
        chosen = _checked(ImportOptions(**{name: value for name, value in options.items() if value is not None}))
        self._inputs = [path for listed in paths.values() for path in listed]
        stem = os.path.basename(messages.redact(self._inputs[0]).partition("?")[0].rstrip("/")).split(".")[0]
        if hub.is_hub(self._inputs[0]):
            stem = hub.parse(self._inputs[0]).repository
        self.name = f"local_{re.sub('[^a-z0-9]+', '_', stem.lower())[:40].strip('_') or 'files'}"
        # Only what differs from the defaults counts, so a later option leaves stored imports where they are.
        given = {name: value for name, value in vars(chosen).items() if value != getattr(ImportOptions(), name)}
        described = json.dumps([list(paths.items()), serial.to_json(given, vocabularies=True)])
        config = BuilderConfig(hashlib.sha256(described.encode()).hexdigest()[:12])
        super().__init__(data_dir=data_dir, config=config, max_examples=max_examples)
        self._import: dict[str, Any] = {"paths": paths, "options": chosen, "plan": None}
        self._import["described"] = json.dumps(serial.to_json(given, vocabularies=True))
        absent = [path for path in self._inputs if not (settings.is_url(path) or patterns.local(path)[1])]
        if absent and (self.is_streamed or not self.is_prepared()):
            raise MissingFileError(f"No file or folder matches {absent[0]}.")

    def _make_recipe(self) -> Recipe:
        recipe = super()._make_recipe()
        return recipe._replace(
            published=False, inputs=self._inputs, run=self._run, revision=REVISION, is_sound=self._is_sound
        )

    def _is_sound(self, stored: Manifest) -> bool:
        from nock.importing import revisions

        if any(map(settings.is_url, self._inputs)) or any(map(ARCHIVE.search, self._inputs)):
            return False
        try:
            return revisions.is_sound(stored, self._plan(thorough=False), self)
        except NockError:
            return False

    def _found(self) -> Any:
        from nock.importing.finding import find

        return find(self._locate(), self._import["paths"], self._import["options"], in_place=False)

    def _plan(self, *, thorough: bool) -> Any:
        from nock.importing.finding import plan

        made = plan(self._found())
        if thorough:
            made.survey()
        return made

    def _info(self) -> DatasetInfo:
        return (self._import["plan"] or self._plan(thorough=True)).info(self)  # type: ignore[no-any-return]

    def _split_generators(self, dl_manager: DownloadManager) -> Any:
        dl_manager.extract(self._import["folders"])  # A folder is left as it is, and is watched from then on.
        return self._import["plan"].parts()

    def _run(self, build: Build, before: Manifest | None) -> Manifest:
        from nock.importing import finding, growing

        found, folder = self._found(), self._locate().folder
        self._import["folders"] = [path for path in found.folders if not settings.is_url(path)]
        stored = None
        if before and before["inputs"].get("revision") == REVISION and not self._max_examples:
            with contextlib.suppress(growing.CannotGrow):
                whole: Any = growing.Growth(folder, before, found)
                kept = {name: [Shard(**each) for each in split["shards"]] for name, split in before["splits"].items()}
                plan, stored = whole.plan, self._built(whole, lambda: build(kept))
        if stored is None:
            whole = plan = finding.plan(found)
            stored = self._built(plan, lambda: build({}))
        growing.note(folder, stored, found, plan)
        messages.say(whole.summary(self.info))
        if before and whole is plan:
            growing.say_changes(serial.from_json(before["features"]), self.info.features)
        return stored

    def _built(self, plan: Any, build: Callable[[], Manifest]) -> Manifest:
        """Types are first guessed from the start of each file. Only if the rest differs is everything read twice."""
        self._import["plan"] = plan
        try:
            while True:
                try:
                    return build()
                except WrongGuess:
                    plan.survey()
        finally:
            self._import["plan"] = None


def _paths(source: Any, data_files: Any) -> dict[str | None, list[str]]:
    """Absolute paths by split. Under None, the splits are still to be found."""
    base = (
        settings.local_path(os.fspath(source))
        if data_files is not None and isinstance(source, (str, os.PathLike))
        else ""
    )
    given = source if data_files is None else data_files
    paths: dict[str | None, list[str]] = {}
    for split, listed in given.items() if isinstance(given, Mapping) else [(None, given)]:
        listed = [listed] if isinstance(listed, (str, os.PathLike)) else listed
        if (
            not isinstance(listed, (list, tuple))
            or not listed
            or not all(isinstance(path, (str, os.PathLike)) and path for path in listed)
        ):
            raise InvalidTypeError(f"Expected a dataset's name, or one or more paths, not {brief(listed)}.")
        whole = (_absolute(settings.local_path(os.fspath(path)), base) for path in listed)
        paths[split] = [_with_bin(path) for pattern in whole for path in patterns.expanded(pattern)]
    if not paths:
        raise InvalidValueError("data_files names no files.")
    return paths


def _with_bin(path: str) -> str:
    """Megatron's data goes by its name without a suffix, or by either of its files."""
    stem = path.removesuffix(".idx")
    return (
        f"{stem}.bin"
        if os.path.isfile(f"{stem}.idx") and not os.path.exists(stem) and os.path.isfile(f"{stem}.bin")
        else path
    )


def _implied_format(source: Any, data_files: Any, options: dict[str, Any]) -> str | None:
    if options.get("dtype") is not None or options.get("length") is not None:
        return "tokens"
    return "webdataset" if re.search(r"\{\d+\.\.\d+}[^/']*\.(tar|tgz)", str([source, data_files])) else None


def _absolute(path: str, base: str) -> str:
    if settings.is_url(path) or settings.is_url(base):
        return path if settings.is_url(path) else f"{base.rstrip('/')}/{path}"
    return os.path.abspath(os.path.join(base if os.path.isdir(base) else "", os.path.expanduser(path)))


def _checked(options: ImportOptions) -> ImportOptions:
    import codecs

    try:
        encoding = codecs.lookup(options.encoding).name
    except LookupError:
        raise InvalidValueError(
            f"Unknown encoding {options.encoding!r}. Common ones are cp1252, latin-1 and utf-16."
        ) from None
    delimiter = "\t" if options.delimiter in ("\\t", "tab") else options.delimiter
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '\r\n"'):
        raise InvalidValueError(f"A delimiter is one ASCII character, not {delimiter!r}.")
    if options.decimal not in (None, ".", ","):
        raise InvalidValueError(f"decimal is '.' or ',', not {options.decimal!r}.")
    for name in ("header", "quoting"):  # In pandas, 0 means that there is a header, and that fields may be quoted.
        if not isinstance(value := getattr(options, name), bool | None):
            raise InvalidTypeError(f"{name} is True or False, not {brief(value)}.")
    if options.format is not None and options.format not in (known := [*table_formats(), *arrangements.FORMATS]):
        raise InvalidValueError(f"format is one of {', '.join(known)}, not {options.format!r}.")
    if options.dtype is not None and getattr(dtype := as_dtype(options.dtype), "kind", "O") not in "iu":
        raise InvalidValueError(f"The dtype of token ids is a whole-number type, not {brief(options.dtype)}.")
    if isinstance(options.column_names, str) or not isinstance(options.features, Mapping):
        raise InvalidTypeError("column_names is a list of names, and features a dict from names to features.")
    return dataclasses.replace(
        options,
        features={name: as_feature(feature) for name, feature in options.features.items()},
        column_names=options.column_names and list(options.column_names),
        delimiter=delimiter,
        dtype=None if options.dtype is None else str(dtype),
        length=None if options.length is None else whole_number("length", options.length, 1),
        encoding="utf-8-sig" if encoding == "utf-8" else encoding,
    )
