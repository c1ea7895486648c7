"""One URL into one file, with retries that go on from where the last attempt stopped."""

from __future__ import annotations

import contextlib
import email.message
import functools
import gzip
import re
import socket
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

import requests
import urllib3

from nock.download import pages
from nock.errors import DownloadError, StorageError
from nock.system import messages, settings
from nock.system.folders import check_space, writing
from nock.system.release import __version__

ATTEMPTS = 5  # In a row, without getting further.
MOST_ATTEMPTS = 200
BACKOFF_SECONDS = 0.25
LONGEST_WAIT_SECONDS = 30
HEADERS = {"Accept-Encoding": "identity", "User-Agent": f"nock/{__version__}"}
_CHUNK = 1 << 20


class _Again(Exception):
    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


class Transfer:
    """`pinned` says that a hash will judge the result. Otherwise a part goes on only if the server vouches."""

    def __init__(self, url: str, part: Path, *, pinned: bool, limit: int | None, cancelled: threading.Event) -> None:
        self.url, self.part, self.pinned, self.limit, self.cancelled = url, part, pinned, limit, cancelled
        self.encoding = ""  # The Content-Encoding that the bytes in the part still have.
        self.resumed = False
        self.name: str | None = None  # What the server calls the file.
        self._validator: str | None = None

    def run(self) -> None:
        failures, furthest = 0, self._held()
        with requests.Session() as session:
            for attempt in range(1, MOST_ATTEMPTS + 1):
                try:
                    self._attempt(session)
                    if target := self._confirmation():
                        self.url, self._validator = target, None
                        self.part.unlink()
                        self._attempt(session)
                    return
                except _Again as again:
                    failures, furthest = (0, self._held()) if self._held() > furthest else (failures + 1, furthest)
                    if failures >= ATTEMPTS or attempt == MOST_ATTEMPTS:
                        raise DownloadError(f"{again} (after {attempt} attempts)") from None
                    pause(failures - 1, again.wait)

    def _held(self) -> int:
        return self.part.stat().st_size if self.part.exists() else 0

    def _confirmation(self) -> str | None:
        with open(self.part, "rb") as file:
            head = file.read(1 << 16)
        return pages.confirmation(head, self.url) if pages.is_page(head) else None

    def _attempt(self, session: requests.Session) -> None:
        held = self._held() if (self.pinned or self._validator) and not self.encoding else 0
        headers = dict(HEADERS)
        if held:
            headers |= {"Range": f"bytes={held}-"} | ({"If-Range": self._validator} if self._validator else {})
        try:
            self._check_cancelled()
            with session.get(self.url, headers=headers, stream=True, timeout=settings.timeout()) as response:
                self._receive(response, self._start_of(response, held))
        except requests.TooManyRedirects:
            raise DownloadError("it redirects in a loop") from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            cause: BaseException = error
            while inner := cause.__cause__ or cause.__context__:
                cause = inner
            lasting = isinstance(error, (ValueError, requests.exceptions.SSLError)) or isinstance(
                cause, socket.gaierror
            )
            told = "timed out" if isinstance(cause, TimeoutError) else f"{type(cause).__name__}: {cause}"
            raise (DownloadError if lasting else _Again)(messages.redact(told)) from None

    def _start_of(self, response: requests.Response, held: int) -> int:
        """Where in the file this answer begins."""
        status, headers = response.status_code, response.headers
        told = f"HTTP {status} {response.reason}"
        if is_busy(status):
            raise _Again(told, retry_after(headers))
        if status == 416 or (status == 206 and not headers.get("Content-Range", "").startswith(f"bytes {held}-")):
            self.part.unlink(missing_ok=True)
            raise _Again(f"{told}, with the wrong range")
        if status not in (200, 206):
            raise DownloadError(told)
        tag, time_changed = headers.get("ETag"), headers.get("Last-Modified")
        validator = tag if tag and not tag.startswith("W/") else time_changed
        if status == 206 and held and validator and self._validator not in (None, tag, time_changed):
            self.part.unlink(missing_ok=True)
            raise _Again("the file changed while it was being fetched")
        self._validator = validator or (self._validator if status == 206 else None)
        self.name = name_of(response.headers, response.url)
        self.encoding = headers.get("Content-Encoding", "").lower().replace("identity", "")
        self.resumed = status == 206 and held > 0
        return held if status == 206 else 0

    def _receive(self, response: requests.Response, done: int) -> None:
        length = response.headers.get("Content-Length", "")
        whole = re.search(r"/(\d+)$", response.headers.get("Content-Range", ""))
        total = int(whole[1]) if whole else done + int(length) if length.isdecimal() else None
        check_space(self.part.parent, (total or done) - done)
        progress = messages.bar(self.part.stem, total=total, initial=done, unit="B")
        with progress as bar, writing(self.part.parent), open(self.part, "ab" if done else "wb") as file:
            while chunk := response.raw.read1(_CHUNK, decode_content=False):
                self._check_cancelled()
                file.write(chunk)
                done += len(chunk)
                bar.update(len(chunk))
                self._check_size(done)
        if total is not None and done < total:
            raise _Again(f"the connection closed after {done} of {total} bytes")

    def _check_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise StorageError("The download was cancelled.")

    def _check_size(self, done: int) -> None:
        if self.limit is not None and done > self.limit:
            with contextlib.suppress(OSError):
                self.part.unlink()
            raise DownloadError(f"it sends more than {self.limit} bytes, far more than the file has")

    def decode(self, target: Path) -> None:
        """Writes the part without its Content-Encoding."""
        from nock.download import compression

        most = compression.most_unpacked(self._held())
        with writing(target.parent), open(self.part, "rb") as raw, open(target, "wb") as file:
            try:
                for chunk in _decoded(raw, self.encoding):
                    file.write(chunk)
                    if file.tell() > most:
                        raise DownloadError(f"its Content-Encoding expands past {most} bytes")
            except (urllib3.exceptions.DecodeError, gzip.BadGzipFile, EOFError, zlib.error):
                raise DownloadError(
                    f"its content is cut off, or is not the {self.encoding} that it claims to be"
                ) from None


def _decoded(raw: IO[bytes], encoding: str) -> Iterator[bytes]:
    """urllib3 takes a gzip or deflate body that is cut off for a whole one."""
    if encoding in ("gzip", "x-gzip"):
        yield from iter(functools.partial(gzip.GzipFile(fileobj=raw).read, _CHUNK), b"")
    elif encoding == "deflate":
        data = raw.read(_CHUNK)
        stream = zlib.decompressobj(15 if data[:1] == b"x" else -15)  # Servers send it with a header or without.
        while not stream.eof:
            yield (content := stream.decompress(data, _CHUNK))
            if not (data := stream.unconsumed_tail or raw.read(_CHUNK)) and not content and not stream.eof:
                raise EOFError
    else:
        body = urllib3.HTTPResponse(raw, {"Content-Encoding": encoding}, preload_content=False)
        yield from body.stream(_CHUNK, decode_content=True)


def is_busy(status: int) -> bool:
    """Whether the same request may succeed later."""
    return status in (408, 425, 429) or status >= 500


def pause(attempt: int, asked: float) -> None:
    """Twice as long after each attempt, or as long as the server has asked for."""
    time.sleep(min(LONGEST_WAIT_SECONDS, max(asked, BACKOFF_SECONDS * 2**attempt)))


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that a server asks for, as a number or as a date."""
    if window := re.search(r"\bt=(\d+)", headers.get("RateLimit", "")):
        return int(window[1])
    with contextlib.suppress(urllib3.exceptions.InvalidHeader):
        return urllib3.Retry().parse_retry_after(headers.get("Retry-After", ""))
    return 0


def name_of(headers: Mapping[str, str], url: str) -> str:
    header = email.message.Message()
    header["Content-Disposition"] = headers.get("Content-Disposition", "")
    return re.split(r"[/\\]", header.get_filename() or unquote(urlsplit(url).path))[-1]


def version_of(url: str) -> str | None:
    """What tells one content of a URL from the next, or None if the server cannot be asked or gives no sign."""
    # Not HEAD, which a signed URL does not allow. The body is left unread.
    with (
        contextlib.suppress(requests.RequestException, urllib3.exceptions.HTTPError),
        requests.get(url, headers=HEADERS, stream=True, timeout=min(5, settings.timeout())) as response,
    ):
        marks = [response.headers.get(name) for name in ("ETag", "Last-Modified", "Content-Length")]
        if response.ok and any(marks) and "html" not in response.headers.get("Content-Type", ""):
            return str(marks[::2] if marks[0] else marks)
    return None
