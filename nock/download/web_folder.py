"""Stored data on a plain web server, which neither lists folders nor takes files."""

from collections.abc import Sequence
from typing import Any

from nock.download import ranges
from nock.errors import StorageError
from nock.system.buckets import BucketFolder


class WebFolder(BucketFolder):
    def read(self, name: str) -> bytes | None:
        base, mark, query = self.location.partition("?")
        answer, body = ranges.request(
            "GET", url := f"{base.rstrip('/')}/{name}{mark}{query}", {"Cache-Control": "no-cache"}
        )
        # A bucket that serves a site, and may not be listed, answers 403 for what it lacks.
        if answer.status in (404, 410) or (answer.status == 403 and name.endswith(".json")):
            return None
        if answer.status != 200:
            raise ranges.failure(url, answer)
        return body

    def sizes(self) -> dict[str, int]:
        return {}

    def write(self, name: Any, pieces: Sequence[Any]) -> None:
        self.delete([])

    def delete(self, names: Sequence[str]) -> None:
        raise StorageError(f"nock cannot change {self} over HTTP. Save to a folder or a bucket, and serve that.")
