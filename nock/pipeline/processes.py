"""Runs a task in worker processes, each driven by one thread.

`multiprocessing` is not used: its workers import the user's script again, and its resource tracker outlives the loop.
A worker here gets the function by value, and exits as soon as its parent's end of the pipe closes. Only the outline of
a message goes through that pipe. Arrays go through a scratch file, which the page cache keeps in memory.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import traceback
from typing import IO, Any

import cloudpickle
import numpy as np

from nock.errors import InvalidTypeError, WorkerError
from nock.pipeline.node import Stopped

_START = f"import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); import {__name__} as p; p.serve()"
_LARGE = 4096


class Channel:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes], scratch: str) -> None:
        self.incoming, self.outgoing = incoming, outgoing
        self.scratch = open(scratch, "r+b")  # noqa: SIM115 - it lives as long as the channel

    def send(self, message: Any) -> None:
        self.scratch.seek(0)
        sizes: list[int] = []

        def divert(buffer: pickle.PickleBuffer) -> bool:
            small = buffer.raw().nbytes < _LARGE
            if not small:
                sizes.append(self.scratch.write(buffer.raw()))
            return small

        outline = cloudpickle.dumps(message, protocol=5, buffer_callback=divert)
        self.scratch.flush()
        self.outgoing.write(pickle.dumps((outline, sizes)))
        self.outgoing.flush()

    def receive(self) -> Any:
        outline, sizes = pickle.load(self.incoming)
        buffers = [np.empty(size, np.uint8) for size in sizes]
        with open(self.scratch.name, "rb") as scratch:  # Opened anew, so that nothing stale is buffered.
            for buffer in buffers:
                scratch.readinto(buffer.data)
        return pickle.loads(outline, buffers=buffers)


class Processes:
    """A callable that hands each call to the calling thread's own process."""

    def __init__(self, task: Any, label: str) -> None:
        try:
            self.task = cloudpickle.dumps(task)
        except Exception as error:
            raise InvalidTypeError(
                f"The function of {label} cannot be sent to a process: {error}. Use threads."
            ) from error
        self.label, self.stopped, self.lock = label, False, threading.Lock()
        self.workers: dict[int, tuple[subprocess.Popen[bytes], Channel]] = {}

    def _start(self) -> None:
        with self.lock:
            if self.stopped:
                raise Stopped
            handle, scratch = tempfile.mkstemp(prefix="nock-worker-")
            os.close(handle)
            # In a session of its own, so that Ctrl-C reaches the parent alone, which then stops it.
            command = [sys.executable, "-c", _START, scratch]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
            assert process.stdin and process.stdout
            self.workers[threading.get_ident()] = process, Channel(process.stdout, process.stdin, scratch)
        process.stdin.write(pickle.dumps(sys.path) + pickle.dumps(self.task))

    def __call__(self, argument: Any) -> Any:
        try:
            if threading.get_ident() not in self.workers:
                self._start()
            channel = self.workers[threading.get_ident()][1]
            channel.send(argument)
            outcome, remote = channel.receive()
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            status = self.workers[threading.get_ident()][0].wait()
            killed = f"was killed by signal {-status}, perhaps for lack of memory"
            cause = killed if status < 0 else f"exited with status {status}"
            raise WorkerError(f"A worker process of {self.label} {cause}.") from None
        if outcome.error is not None:
            outcome.error.__cause__ = WorkerError(f"The traceback in the worker process:\n{remote}")
        return outcome

    def stop(self) -> None:
        with self.lock:
            self.stopped = True
            for process, _ in self.workers.values():
                process.kill()

    def join(self) -> None:
        for process, channel in self.workers.values():
            process.wait()
            for file in (channel.incoming, channel.outgoing, channel.scratch):
                with contextlib.suppress(OSError):
                    file.close()
            with contextlib.suppress(OSError):
                os.unlink(channel.scratch.name)


def serve() -> None:
    """A worker's life."""
    channel = Channel(sys.stdin.buffer, os.fdopen(os.dup(1), "wb"), sys.argv[1])
    os.dup2(2, 1)  # What the function prints must not land among the replies.
    try:
        task = pickle.loads(pickle.load(channel.incoming))
        while True:
            outcome, remote = task(channel.receive()), ""
            if outcome.error is not None:
                remote = "".join(traceback.format_exception(outcome.error))
                outcome.error = _portable(outcome.error)
            channel.send((outcome, remote))
    except (EOFError, BrokenPipeError):
        channel.scratch.close()
        with contextlib.suppress(OSError):
            os.unlink(sys.argv[1])


def _portable(error: Exception) -> Exception:
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error
