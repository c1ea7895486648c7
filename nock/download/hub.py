"""Dataset repositories on the Hugging Face Hub: `hf://datasets/owner/name[@revision][/path]`."""

from __future__ import annotations

import contextlib
import json
import os
import re
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote

from nock.errors import DownloadError, InvalidValueError, NockError, require
from nock.system import settings
from nock.system.folders import Folder

_T = TypeVar("_T")
_URL = re.compile(
    r"hf://datasets/([\w.-]+(?:/[\w.-]+)?)(?:@(refs/convert/\w+|refs/pr/\d+|[^/]+))?(?:/(.*))?", re.DOTALL
)
_ACCESS = "If it is private or gated, ask for access on its page, and set HF_TOKEN or run `hf auth login`."


class Place(NamedTuple):
    repository: str
    revision: str
    path: str

    def __str__(self) -> str:
        return f"hf://datasets/{self.repository}@{quote(self.revision, safe='')}/{self.path}".rstrip("/")


class _Unreachable(DownloadError):
    pass


def is_hub(url: object) -> bool:
    return isinstance(url, str) and url.startswith("hf://")


def parse(url: str) -> Place:
    if not (match := _URL.fullmatch(url)):
        raise InvalidValueError(f"A dataset on the Hub is written hf://datasets/owner/name[@revision], not {url!r}.")
    return Place(match[1], unquote(match[2] or "main").replace("~parquet", "refs/convert/parquet"), match[3] or "")


def _library() -> Any:
    return require("huggingface_hub", "The Hugging Face Hub", "hub")


def _endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or _library().constants.ENDPOINT).rstrip("/")


def is_offline() -> bool:
    return settings.offline() or os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE")


def _asking(place: Place, call: Callable[[], _T]) -> _T:
    """Retries while the Hub is busy, and turns the library's exceptions into nock's."""
    from nock.download import http

    for attempt in range(http.ATTEMPTS):
        try:
            return call()
        except NockError:
            raise
        except Exception as error:
            answer = getattr(error, "response", getattr(error.__cause__, "response", None))
            status = getattr(answer, "status_code", None)
            if status is not None and not http.is_busy(status):
                raise refusal(place, status, answer.headers) from None  # type: ignore[union-attr]
            cause = f"HTTP {status}" if status else f"{type(error).__name__}: {error}"
            if status is None and attempt:
                break
            http.pause(attempt, http.retry_after(answer.headers) if answer is not None else 0)
    raise _Unreachable(f"Cannot reach the Hub for {place}: {cause}.")


def refusal(place: Place, status: int, headers: Any) -> DownloadError:
    code = headers.get("X-Error-Code")
    if code == "RevisionNotFound":
        return DownloadError(f"The dataset {place.repository} has no revision {place.revision!r}.")
    if code == "EntryNotFound" and place.path:
        return DownloadError(f"{place} is not on the Hub.")
    problem = "is gated" if code == "GatedRepo" else "is not on the Hub, or you may not read it"
    return DownloadError(f"The dataset {place.repository} {problem} (HTTP {status}). {_ACCESS}")


def _notes(place: Place) -> Folder:
    return Folder(os.path.join(settings.cache_dir(), "hub", quote(f"{_endpoint()}/{place.repository}", safe="")))


def _remember(place: Place, name: str, value: Any) -> None:
    with contextlib.suppress(OSError):
        _notes(place).write(
            f"{quote(name, safe='')}.json", [json.dumps({"format_version": 1, "value": value}).encode()]
        )


def _recall(place: Place, name: str) -> Any:
    with contextlib.suppress(OSError, ValueError, KeyError):
        return json.loads(_notes(place).read(f"{quote(name, safe='')}.json") or "")["value"]
    return None


def pinned(place: Place) -> Place:
    """The same place, at the commit that its revision is now or, with no network, was last seen to be."""
    name = f"commit of {place.revision}"
    try:
        if is_offline():
            raise _Unreachable(f"nock is offline, and {place} is not in the cache.")
        api = _library().HfApi(_endpoint())
        commit = _asking(
            place._replace(path=""),
            lambda: api.dataset_info(place.repository, revision=place.revision, timeout=settings.timeout()).sha,
        )
    except _Unreachable:
        if not (commit := _recall(place, name) or os.path.basename(_snapshot(place) or "")):
            raise
    if commit != _recall(place, name):
        _remember(place, name, commit)
    return place._replace(revision=commit)


def _snapshot(place: Place) -> str | None:
    """The folder of the files that other programs have fetched."""
    top = os.path.join(_library().constants.HF_HUB_CACHE, f"datasets--{place.repository.replace('/', '--')}")
    commit = (Folder(top).read(f"refs/{place.revision}") or place.revision.encode()).decode().strip()
    return folder if os.path.isdir(folder := os.path.join(top, "snapshots", commit)) else None


def is_unlisted(place: Place) -> bool:
    """Whether all that can be known of a commit's files is those that other programs happen to have fetched."""
    return is_offline() and _recall(place, f"files of {place.revision}") is None


def files(place: Place) -> dict[str, int]:
    """The size of every file at a commit."""
    if (found := _recall(place, name := f"files of {place.revision}")) is None:
        if is_offline():
            if not (snapshot := _snapshot(place)):
                return {}
            warnings.warn(
                f"nock is offline and has never listed {place.repository}, so it reads just the files that are in "
                "Hugging Face's cache. They may be only a part of it.",
                stacklevel=2,
            )
            return Folder(snapshot).sizes()
        api, options = (
            _library().HfApi(_endpoint()),
            {"repo_type": "dataset", "revision": place.revision, "recursive": True},
        )
        tree = _asking(place._replace(path=""), lambda: list(api.list_repo_tree(place.repository, **options)))
        _remember(place, name, found := {each.path: each.size for each in tree if hasattr(each, "size")})
    return found  # type: ignore[no-any-return]


def cached(place: Place) -> str | None:
    snapshot = _snapshot(place)
    return path if snapshot and os.path.isfile(path := os.path.join(snapshot, place.path)) else None


def download(place: Place) -> str:
    """The whole file, in the cache that Hugging Face's own libraries use."""
    if path := cached(place):
        return path
    if is_offline():
        raise DownloadError(f"nock is offline, and {place} is not in the cache.")
    options = {"repo_type": "dataset", "revision": place.revision, "endpoint": _endpoint()}
    return _asking(place, lambda: _library().hf_hub_download(place.repository, place.path, **options))  # type: ignore[no-any-return]


def read(place: Place, start: int, stop: int, size: int) -> bytes:
    from nock.download import ranges

    if is_offline():
        raise DownloadError(f"nock is offline, and this part of {place} is not in the cache.")
    url = _library().hf_hub_url(
        place.repository, place.path, repo_type="dataset", revision=place.revision, endpoint=_endpoint()
    )
    token = _library().get_token()
    answer, body = ranges.read(url, start, stop, size, None, {"Authorization": f"Bearer {token}"} if token else {})
    if answer.status >= 400:
        raise refusal(place, answer.status, answer.headers)
    return body
