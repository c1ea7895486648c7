"""Time and throughput for each step of a pipeline."""

from __future__ import annotations

import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from nock.pipeline.iterator import DatasetIterator
from nock.pipeline.node import Block, Node, Pass, Request, Scan


@dataclass(frozen=True)
class Stage:
    """One step's own time, without that of the steps before it. For a parallel step, the time spent waiting on it."""

    name: str
    elements: int
    seconds: float


class _Timed(Pass):
    def __init__(self, draws: Any, seconds: dict[Node, float], elements: Counter[Node]) -> None:
        super().__init__(draws)
        self.seconds, self.elements, self.local = seconds, elements, threading.local()
        self.asker: Node | None = None

    def read(self, node: Node, requests: Iterable[Request]) -> Iterator[Block]:
        # Rewriting a request is the work of the node that asks, though it runs when the one below pulls.
        asked = self._timed(self.asker, iter(requests), lambda _: 0)
        return self._timed(node, node.read(asked, self.with_settings(asker=node)), len)

    def scan(self, node: Node, cursor: Any, epoch: int) -> Scan:
        elements = node.scan(cursor, epoch, self.with_settings(asker=node))
        return elements if node.length is not None else self._timed(node, elements, lambda _: 1)

    def _stack(self) -> list[Any]:
        return vars(self.local).setdefault("stack", [])  # type: ignore[no-any-return]

    def _timed(self, node: Any, items: Iterator[Any], count: Callable[[Any], int]) -> Iterator[Any]:
        while True:
            stack, began = self._stack(), time.perf_counter()
            stack.append(0.0)
            try:
                item = next(items, self)
            finally:
                spent = time.perf_counter() - began
                self.seconds[node] = self.seconds.get(node, 0.0) + spent - stack.pop()
                if stack:
                    stack[-1] += spent
            if item is self:
                return
            self.elements[node] += count(item)
            yield item


def profile(node: Node, limit: int) -> list[Stage]:
    seconds: dict[Node, float] = {}
    elements: Counter[Node] = Counter()
    iterator = DatasetIterator(node, counts=False, make_pass=lambda draws: _Timed(draws, seconds, elements))
    for _ in itertools.islice(iterator, limit):
        pass
    iterator.close()
    return [Stage(repr(each), elements[each], seconds.get(each, 0.0)) for each in dict.fromkeys(node.walk())]


def table(stages: list[Stage]) -> str:
    width, total = max(len("step"), *[len(stage.name) for stage in stages]), sum(stage.seconds for stage in stages) or 1
    lines = [f"{'step':<{width}}  {'elements':>10}  {'seconds':>8}  {'share':>5}  {'elements/s':>12}"]
    for stage in stages:
        rate = f"{stage.elements / stage.seconds:,.0f}" if stage.seconds else "-"
        lines.append(
            f"{stage.name:<{width}}  {stage.elements:>10,}  {stage.seconds:>8.3f}  "
            f"{stage.seconds / total:>5.0%}  {rate:>12}"
        )
    return "\n".join(lines)
