"""The sources beneath a concatenation or a mixture as one table, so that a batch of them all is still one gather."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from nock import columns
from nock.columns import Column
from nock.columns.ragged import offsets_of
from nock.pipeline.node import Block, Node, Pass, Request
from nock.pipeline.reindex import Reindex, Shuffle
from nock.pipeline.sources import Source, Table


class _Joined(Table):
    def __init__(self, tables: list[Table], parts: list[list[Any]], decode: Callable[[Any], Column]) -> None:
        self._tables, self._decode, self._parts = tables, decode, [part for own in parts for part in own]
        self.starts, self.firsts = (
            offsets_of(list(map(columns.count, self._parts))),
            offsets_of([each.starts[-1] for each in tables]),
        )
        self.row_bytes, self.decode_rows = max(each.row_bytes for each in tables), tables[0].decode_rows
        self._gather, self.name, self.spec = columns.gatherer(self._parts), "", tables[0].spec

    def gather(self, rows: np.ndarray, as_spans: bool = False) -> Column:
        try:
            return self._decode(self._gather(*columns.locate(self.starts, rows)))
        except (ValueError, LookupError):
            for row in rows.tolist():  # Its own table names the shard that is damaged.
                self.view(row, row + 1)
            raise

    def view(self, start: int, stop: int) -> Column:
        index = int(self.firsts.searchsorted(start, "right")) - 1
        return self._tables[index].view(start - int(self.firsts[index]), stop - int(self.firsts[index]))

    @property
    def identity(self) -> str:
        return "+".join(each.identity for each in self._tables)

    def select(self, names: list[str]) -> Table:
        raise NotImplementedError


def read_as_one(node: Node, requests: Iterable[Request], run: Pass) -> Iterator[Block] | None:
    """None unless every step beneath only moves indices, and every table is at hand and stored alike."""
    steps = list(node.walk())
    sources = [each for each in dict.fromkeys(steps) if not each.parents]
    only_moves = all(hasattr(each, "choose") or isinstance(each, (Reindex, Source)) for each in steps)
    if not only_moves or any(isinstance(each, Shuffle) and type(each) is not Shuffle for each in steps):
        return None
    tables = [each.table for each in sources if isinstance(each, Source)]
    forms = [each.stored_form() for each in tables]
    if forms[0] is None or any(form != forms[0] for form in forms) or not all(each.starts[-1] for each in tables):
        return None
    held = [each.stored_parts() for each in tables]
    table = _Joined(tables, [parts for parts, _ in held], held[0][1])
    route = functools.partial(_route, node, dict(zip(sources, table.firsts.tolist(), strict=False)), run)
    return Source(table).read((request.to(route(request)) for request in requests), run)


def _route(node: Any, firsts: dict[Node, int], run: Pass, request: Request) -> np.ndarray:
    while isinstance(node, Reindex):
        node, request = node.parent, node.route(request, run)
    if not node.parents:
        return request.rows + firsts[node]  # type: ignore[no-any-return]
    which, rows = node.choose(request.rows)
    if not any(parent.parents for parent in node.parents):
        return rows + np.array([firsts[parent] for parent in node.parents])[which]  # type: ignore[no-any-return]
    for index, parent in enumerate(node.parents):
        if len(chosen := np.flatnonzero(which == index)):
            rows[chosen] = _route(parent, firsts, run, request[chosen].to(rows[chosen]))
    return rows  # type: ignore[no-any-return]
