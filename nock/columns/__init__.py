"""Columns, and what is done to many rows at once: cut, join, gather, stack."""

from nock.columns.gathering import *  # noqa: F403
from nock.columns.kinds import *  # noqa: F403
from nock.columns.stacking import *  # noqa: F403
