"""Tasks on threads, with results in the order of the tasks."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from nock.pipeline.node import Pass

_T = TypeVar("_T")
TASKS_PER_WORKER = 3


class Threads(ThreadPoolExecutor):
    def stop(self) -> None:
        self.shutdown(wait=False, cancel_futures=True)

    def join(self) -> None:
        # The garbage collector may close a pass from one of its own workers, which cannot wait for itself.
        self.shutdown(wait=not threading.current_thread().name.startswith("nock-worker"))


def in_order(function: Callable[[Any], _T], tasks: Iterable[Any], run: Pass, owner: Any, workers: int) -> Iterator[_T]:
    if run.serial:
        yield from map(function, tasks)
        return
    pool = run.hold(owner, lambda: Threads(workers, "nock-worker"))
    pending: deque[Future[_T]] = deque()
    tasks = iter(tasks)
    while True:
        try:
            pending.append(pool.submit(function, next(tasks)))
        except StopIteration:
            break
        except Exception as error:
            # It waits its turn, so that the output up to an error is the same as without workers.
            pending.append(Future())
            pending[-1].set_exception(error)
            break
        if len(pending) >= TASKS_PER_WORKER * workers:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def as_they_come(
    function: Callable[[Any], _T], tasks: Iterable[Any], run: Pass, owner: Any, workers: int
) -> Iterator[_T]:
    """The same for tasks that may be long in coming. A thread waits for them, so that no result does."""
    from nock.pipeline.prefetch import ahead

    pool = run.hold(owner, lambda: Threads(workers, "nock-worker"))
    futures = (pool.submit(function, task) for task in tasks)
    return (future.result() for future in ahead(futures, workers, run))
