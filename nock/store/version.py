"""The version of a dataset."""

from __future__ import annotations

import functools
import re

from nock.errors import InvalidValueError


@functools.total_ordering
class Version:
    """`major.minor.patch`. It compares with other versions and with text. TFDS's other arguments have no effect.

    >>> Version("1.10.0") > "1.9.0", Version("1.2.3").match("1.*.*")
    (True, True)
    """

    def __init__(
        self, version: str | Version, experiments: object = None, tfds_version_to_prepare: object = None
    ) -> None:
        match = re.fullmatch(r"(\d+)\.(\d+)\.(\d+)", str(version), re.ASCII)
        if not match:
            raise InvalidValueError(f"A version is three numbers, such as '1.0.0', not {version!r}.")
        self.major, self.minor, self.patch = self._numbers = tuple(map(int, match.groups()))

    def match(self, pattern: str | Version) -> bool:
        """Whether this is the version that `pattern` names. Any of its numbers may be `*`."""
        Version(str(pattern).replace("*", "0"))
        parts = zip(str(pattern).split("."), self._numbers, strict=True)
        return all(wanted == "*" or int(wanted) == own for wanted, own in parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (str, Version)) and str(self) == str(other)

    def __lt__(self, other: str | Version) -> bool:
        return self._numbers < Version(other)._numbers

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return ".".join(map(str, self._numbers))

    def __repr__(self) -> str:
        return f"Version('{self}')"
