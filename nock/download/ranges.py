"""Parts of a file behind HTTP, with retries, and with a check that it is still the same file."""

from __future__ import annotations

import fnmatch
import functools
import html
import os
import re
import socket
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import requests
import urllib3

from nock.download import http
from nock.download.resource import changed
from nock.errors import DownloadError
from nock.system import messages, settings

CONNECTIONS = 48
ATTEMPTS = 8


class NoRanges(Exception):
    """The server answers a request for a part with the whole."""


@functools.cache
def _pool(pid: int, origin: str, proxies: tuple[str, ...]) -> urllib3.PoolManager:
    """requests finds the proxy and the certificates, but takes too long over each of many small requests."""
    found = requests.Session().merge_environment_settings(origin, {}, None, None, None)
    certificates = found["verify"] if isinstance(found["verify"], str) else requests.utils.DEFAULT_CA_BUNDLE_PATH
    options: dict[str, Any] = {
        "maxsize": CONNECTIONS,
        "ca_cert_dir" if os.path.isdir(certificates) else "ca_certs": certificates,
    }
    if not (proxy := requests.utils.select_proxy(origin, found["proxies"])):
        return urllib3.PoolManager(**options)
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    signed = _signed(proxy).get("Authorization")
    return urllib3.ProxyManager(proxy, proxy_headers={"Proxy-Authorization": signed} if signed else {}, **options)


def _signed(url: str) -> dict[str, str]:
    user, password = requests.utils.get_auth_from_url(url) if "@" in url else ("", "")
    return {"Authorization": urllib3.make_headers(basic_auth=f"{user}:{password}")["authorization"]} if user else {}


def request(
    method: str, url: str, headers: Mapping[str, str], *, most: int | None = None, attempts: int = ATTEMPTS
) -> tuple[Any, bytes]:
    """The answer and its body, which is left unread if a part was asked for and the whole is longer than `most`."""
    if settings.offline():
        raise DownloadError(f"NOCK_OFFLINE is set, and {messages.redact(url)} is not in the cache.")
    parts = urlsplit(url)
    proxies = tuple(
        os.environ.get(name, "")
        for kind in ("http", "https", "all", "no")
        for name in (f"{kind}_proxy", f"{kind.upper()}_PROXY")
    )
    pool = _pool(os.getpid(), f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", proxies)
    headers = {**http.HEADERS, **_signed(url), **headers}
    # On a redirect to another host, urllib3 leaves the token behind.
    redirects = urllib3.Retry(None, connect=0, read=0, other=0, redirect=20, respect_retry_after_header=False)
    for attempt in range(attempts):
        wait = 0.0
        try:
            answer = pool.request(
                method,
                url,
                headers=headers,
                preload_content=False,
                decode_content=False,
                retries=redirects,
                timeout=settings.timeout(),
            )
            if most is not None and answer.status == 200 and (answer.length_remaining or most + 1) > most:
                answer.close()
                return answer, b""
            body = answer.read()
            answer.release_conn()
            if not http.is_busy(answer.status) or answer.status == 501:
                return answer, body
            cause, wait = f"HTTP {answer.status} {answer.reason}", http.retry_after(answer.headers)
        except urllib3.exceptions.HTTPError as error:
            reason = getattr(error, "reason", None) or error
            cause = messages.redact(f"{type(reason).__name__}: {reason}")
            is_lasting = isinstance(reason.__cause__, socket.gaierror) or isinstance(
                reason, (urllib3.exceptions.SSLError, ValueError)
            )
            if is_lasting or (isinstance(reason.__cause__, ConnectionRefusedError) and attempt >= 4):
                break
        if attempt + 1 < attempts:
            http.pause(attempt, wait)
    raise DownloadError(f"Cannot read {messages.redact(url)}: {cause} (after {attempt + 1} attempts).")


def _mark(answer: Any) -> str:
    return str(answer.headers.get("ETag", "").removeprefix("W/") or answer.headers.get("Last-Modified", ""))


def size_of(answer: Any) -> int | None:
    told = answer.headers.get("Content-Range", "").rpartition("/")[2] or answer.headers.get("Content-Length", "")
    return int(told) if told.isdecimal() else None


def failure(url: str, answer: Any) -> DownloadError:
    return DownloadError(f"Cannot read {messages.redact(url)}: HTTP {answer.status} {answer.reason}.")


def facts(url: str) -> tuple[int, str, str]:
    """A file's size, its ETag or time, and the name that its server gives it."""
    answer, _ = request("HEAD", url, {})
    if answer.status not in (200, 404) or size_of(answer) is None:  # A signed URL allows only GET.
        answer, _ = request("GET", url, {"Range": "bytes=0-0"}, most=1)
    if answer.status not in (200, 206, 416):
        raise failure(url, answer)
    if (size := size_of(answer)) is None:
        raise DownloadError(f"The server does not give the size of {messages.redact(url)}. Load it without streaming.")
    return size, _mark(answer), http.name_of(answer.headers, answer.url or url)


def facts_and_tail(url: str, count: int) -> tuple[tuple[int, str, str], bytes]:
    """With its last `count` bytes, from the same request. There are none if the server cannot count from the end."""
    try:
        answer, body = request("GET", url, {"Range": f"bytes=-{count}"}, most=count, attempts=1)
    except DownloadError:
        return facts(url), b""
    size = size_of(answer)
    if (
        answer.status != 206
        or not size
        or answer.headers.get("Content-Range") != f"bytes {size - len(body)}-{size - 1}/{size}"
    ):
        return facts(url), b""
    return (size, _mark(answer), http.name_of(answer.headers, answer.url or url)), body


def read(url: str, start: int, stop: int, size: int, mark: str | None, headers: Mapping[str, str]) -> tuple[Any, bytes]:
    """The answer, and the bytes if it has them. With a `mark`, the file must still have it."""
    answer, body = request("GET", url, {**headers, "Range": f"bytes={start}-{stop - 1}"}, most=stop - start)
    if answer.status in (200, 206, 416):
        if size_of(answer) not in (size, None) or answer.status == 416 or (mark and _mark(answer) not in (mark, "")):
            raise changed(url)
        if answer.status == 200 and stop - start < size:
            raise NoRanges
        begins = answer.status == 200 or answer.headers.get("Content-Range", "").startswith(f"bytes {start}-")
        if len(body) != stop - start or not begins:
            raise DownloadError(
                f"{messages.redact(url)} is cut off: its server sent {len(body)} bytes for {stop - start}."
            )
    return answer, body


def is_listing(url: str) -> bool:
    return bool(re.match("https?://", url)) and (url.endswith("/") or "*" in urlsplit(url).path)


def listing(url: str) -> tuple[str, list[str]]:
    """The folder, and the files that a server's pages link to within it, or those of them that match a glob."""
    base = url.partition("*")[0].rpartition("/")[0] + "/"
    pattern = url[len(base) :] or "**"
    folders, files = [base], []
    for folder in folders:
        answer, page = request("GET", folder, {})
        if answer.status != 200:
            raise failure(folder, answer)
        links = (
            urljoin(folder, html.unescape(link))
            for link in re.findall(r'(?i)href="([^"?#]+)"', page.decode(errors="replace"))
        )
        for link in dict.fromkeys(link for link in links if link.startswith(folder) and link != folder):
            if not link.endswith("/"):
                files.append(link)
            elif link not in folders and link[len(base) :].count("/") <= (
                30 if "**" in pattern else pattern.count("/")
            ):
                folders.append(link)
    matching = [file for file in files if fnmatch.fnmatchcase(unquote(file[len(base) :]), pattern.replace("**/", "*"))]
    return base, matching
