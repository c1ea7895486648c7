"""`rename`, `drop`, `assign` and `flat_map`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from nock import columns
from nock.columns import tree
from nock.columns.spec import Specs
from nock.errors import InvalidTypeError, InvalidValueError, brief
from nock.pipeline.deferring import Waiting, lazily
from nock.pipeline.mapping import WATCHED, Map, call, name_of, origins_of, varying_leaves, with_origin
from nock.pipeline.node import Block, Node, Pass, Request, Rows, Scan, with_history
from nock.pipeline.regrouping import located_elements
from nock.pipeline.selecting import Columnwise, Select, as_dict, is_separable, select
from nock.pipeline.sources import ArrayTable, Source, snapshot

_DEFERRED_ROWS = 1024


class Rename(Columnwise):
    def __init__(self, parent: Node, names: Mapping[str, str]) -> None:
        if not all(isinstance(name, str) and name for name in names.values()):
            raise InvalidTypeError(f"rename takes old='new', not {brief(dict(names))}.")
        self.names = dict(names)
        super().__init__(parent, f"rename({self.names})", functools.partial(_renamed, self.names))

    def _old(self, name: str) -> str:
        return next((old for old, new in self.names.items() if new == name), name)

    def varies(self, path: tree.Path) -> int:
        return self.parent.varies((self._old(path[0]), *path[1:]))

    def selected(self, names: list[str]) -> Node | None:
        if not self.has_known_columns:
            return None
        kept = {self._old(name): name for name in names if self._old(name) != name}
        narrow = select(self.parent, list(map(self._old, names)))
        return Rename(narrow, kept) if kept else narrow


def _renamed(names: dict[str, str], element: Any) -> dict[str, Any]:
    row = as_dict(element, "rename", names)
    renamed = {names.get(name, name): value for name, value in row.items()}
    if len(renamed) < len(row):
        raise InvalidValueError(f"rename({names}) would give two of the columns {list(row)} one name. Drop one first.")
    return renamed


def drop(node: Node, names: list[str]) -> Node:
    if node.has_known_columns:
        return select(node, list(_dropped(names, node.spec)))
    return Columnwise(node, f"drop({', '.join(map(repr, names))})", functools.partial(_dropped, names))


def _dropped(names: list[str], element: Any) -> dict[str, Any]:
    if kept := {name: value for name, value in as_dict(element, "drop", names).items() if name not in names}:
        return kept
    raise InvalidValueError("drop would leave no column.")


def assign(node: Node, name: str, given: Any, vectorized: bool) -> Node:
    if node.spec is not None:
        as_dict(node.spec, "assign")
    if callable(given):
        return Assign(node, name, given, vectorized)
    is_constant = given is None or np.isscalar(given)
    return Assign(node, name, functools.partial(_constant, given), False) if is_constant else _Attach(node, name, given)


def _constant(value: Any, row: Any) -> Any:
    return value


def _assigned(name: str, function: Callable[[Any], Any], row: Any) -> dict[str, Any]:
    return {**row, name: function(lazily(dict(as_dict(row, "assign"))))}


class Assign(Map):
    """A map that is known to hand the other columns through."""

    resolves_lazily = True

    def __init__(self, parent: Node, name: str, function: Callable[[Any], Any], vectorized: bool) -> None:
        super().__init__(parent, functools.partial(_assigned, name, function), vectorized=vectorized)
        self.name, self.label = name, f"assign({name}={name_of(function)})"

    @property
    def has_known_columns(self) -> bool:
        return self.parent.has_known_columns

    @property
    def spec(self) -> Specs:
        known = self.parent.spec
        return {**known, self.name: tree.at(self._spec, (self.name,))} if isinstance(known, dict) else self._spec

    @property
    def features(self) -> Any:
        known = self.parent.features
        return {**known, self.name: tree.at(super().features, (self.name,))} if isinstance(known, dict) else None

    def selected(self, names: list[str]) -> Node | None:
        if not self.has_known_columns:
            return None
        if self.name not in names:
            return select(self.parent, names)
        if self.parent.length is None or self.parent.batched or not is_separable(self.parent):
            return None
        return Select(self.over(_Defer(self.parent, [name for name in names if name != self.name])), names)


class _Defer(Node):
    """Reads the columns `eager`. Any other is read, some rows at a time, only if a function asks for it."""

    rowwise = True

    def __init__(self, parent: Node, eager: list[str]) -> None:
        super().__init__(parent)
        self.eager = eager

    def __repr__(self) -> str:
        return "defer()"

    def trace(self, request: Request, run: Pass) -> tuple[Node, Request]:
        return self.parent.trace(request, run)

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        return run.scan(self.parent, cursor, epoch)

    def read(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        parts = {name: select(self.parent, [name]) for name in as_dict(self.spec, "assign")}
        decodes = [node.table.decode_rows for node in self.walk() if isinstance(node, Source)]
        size = 8 * min(filter(None, decodes), default=_DEFERRED_ROWS // 8)

        def column(name: str, request: Request) -> Any:
            return parts[name].join(list(run.read(parts[name], [request])))[name]

        for request in (whole[start : start + size] for whole in requests for start in range(0, len(whole), size)):
            waiting = {name: Waiting(functools.partial(column, name, request), len(request)) for name in parts}
            held = {name: each.column if name in self.eager else each.handles() for name, each in waiting.items()}
            yield Rows(held, len(request))


class _Attach(Node):
    """A column from a value for each row."""

    keeps_columns = needs_positions = True

    def __init__(self, parent: Node, name: str, values: Any) -> None:
        super().__init__(parent)
        self.name, self.table = name, ArrayTable({name: values}, "")
        if (given := int(self.table.starts[-1])) != parent.finite_length("assign with an array"):
            raise InvalidValueError(f"{name!r} has {given:,} values, and the dataset has {parent.length:,} rows.")
        if any(randomness.reorders and randomness.each_epoch for randomness, _ in parent.random_steps()):
            raise InvalidValueError(f"The rows change places with each epoch. Assign {name!r} before you shuffle.")
        self.label = f"assign({name}=values {self.table.identity})"

    @property
    def spec(self) -> Specs:
        return None if self.parent.spec is None else {**as_dict(self.parent.spec, "assign"), **self.table.spec}

    @property
    def features(self) -> Any:
        return {**known, self.name: None} if isinstance(known := self.parent.features, dict) else None

    def selected(self, names: list[str]) -> Node | None:
        if not self.has_known_columns:
            return None
        if not (others := [name for name in names if name != self.name]):
            return Source(self.table)
        narrow = select(self.parent, others)
        return Select(self.over(narrow), names) if self.name in names else narrow

    def read(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        requests, seen = with_history(requests)
        rows = itertools.chain.from_iterable(request.rows.tolist() for request in seen)
        for block in run.read(self.parent, requests):
            added: Any = self.table.gather(np.fromiter(rows, np.int64, len(block)))
            if isinstance(block, Rows):
                yield Rows({**block.columns, **added}, len(block))
            else:
                yield [{**row, **value} for row, value in zip(block, columns.unstack(added), strict=True)]


class FlatMap(Node):
    """Its cursor is the number of elements before one, the cursor before that one, and the rows that it has given."""

    learns_spec = True
    _varying: dict[tree.Path, int] | None = None

    def __init__(self, parent: Node, function: Callable[..., Any]) -> None:
        super().__init__(parent)
        self.label, self.function, self.length = f"flat_map({name_of(function)})", function, None
        self.origins: list[Any] = []

    @property
    def spec(self) -> Specs:
        return None

    features = Map.features

    def varies(self, path: tree.Path) -> int:
        if self._varying is None:
            self._varying = varying_leaves(self)
        return self._varying.get(path, 0)

    def samples(self) -> list[Any]:
        rows = (itertools.islice(call(self.function, sample), 1024) for sample in super().samples())
        return [snapshot(row) for row in itertools.chain.from_iterable(rows)]

    def _rows(self, element: Any) -> Iterator[Any]:
        given = {id(leaf): list(path) for path, leaf in tree.leaves(element)}
        rows = call(self.function, element)
        if isinstance(rows, (Mapping, str, bytes)) or not isinstance(rows, Iterable):
            raise InvalidTypeError(f"flat_map needs a list or a generator of rows, not {brief(rows)}.")
        for row in rows:
            if len(self.origins) < WATCHED:
                self.origins.append(origins_of(row, given, {}, ()))
            yield snapshot(row)

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        seen, inner, done = cursor or (0, None, 0)
        for place, (element, before, _) in enumerate(located_elements(self.parent, inner, epoch, run), seen):
            rows = enumerate(itertools.islice(self._rows(element), done, None), done + 1)
            while True:
                try:
                    found = next(rows, None)
                except Exception as error:
                    raise with_origin(error, self, (place, epoch), run)  # noqa: B904 - it is the same exception
                if found is None:
                    break
                yield found[1], (place, before, found[0])
            done = 0
