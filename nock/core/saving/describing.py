"""`Dataset.features`, and what else is known of a pipeline before it is saved."""

from __future__ import annotations

import itertools
from typing import Any

from nock.core.prepare.fingerprint import Fingerprint
from nock.core.saving.kinds import kind_of
from nock.core.saving.layout import features_for
from nock.features.feature import Feature
from nock.features.types.containers import FeaturesDict
from nock.pipeline.batching import Unbatch
from nock.pipeline.iterator import draws_of
from nock.pipeline.mapping import WATCHED
from nock.pipeline.node import Node, Pass, as_uncounted
from nock.pipeline.sources import Feed, Source
from nock.store.files import STAGING


def features_of(node: Node) -> Any:
    """Those of a batch are those of its rows."""
    known = node.features
    if not _is_whole(known):
        if not node.can_seek:
            return None
        rows, first = Unbatch(node) if node.batched else node, []
        if any(each.learns_spec for each in node.walk()) or rows.spec is None:
            with Pass({}, serial=True) as run:
                first = [element for element, _ in itertools.islice(run.scan(rows, None, 0), WATCHED)]
        if not first and rows.spec is None:
            return None
        known = features_for(kind_of(first, rows.spec, node.features, True))
    return _as_features(known)


def _is_whole(known: Any) -> bool:
    if isinstance(known, (dict, tuple)):
        return all(map(_is_whole, known.values() if isinstance(known, dict) else known))
    return isinstance(known, Feature)


def _as_features(known: Any) -> Any:
    if isinstance(known, tuple):
        return tuple(map(_as_features, known))
    if not isinstance(known, dict):
        return known
    fields = {name: _as_features(child) for name, child in known.items()}
    is_plain = all(isinstance(name, str) and isinstance(child, Feature) for name, child in fields.items())
    return FeaturesDict(fields) if is_plain else fields


def code_of(node: Node, portable: bool = False) -> Fingerprint:
    """A digest of the data, the steps and the code of their functions."""
    code = Fingerprint(portable=portable)
    # It does not depend on whether a length has been found since.
    unplanned = as_uncounted(node, [step for step in node.walk() if step.may_be_stream])
    for index, (step, twin) in enumerate(zip(node.walk(), unplanned.walk(), strict=True)):
        features = getattr(step.table, "_features", None) if isinstance(step, Source) else None
        source = getattr(step.produce, "source", None) if isinstance(step, Feed) else None
        function = getattr(step, "function", None)
        own = getattr(function, "__self__", None) is step
        code.add(
            str(index), (step.label, str(step), step.rank, twin.length, features, source, None if own else function)
        )
    return code


def can_repeat(code: Fingerprint, nodes: list[Node]) -> bool:
    """Whether another run with this digest gives the same rows."""
    steps = [step for node in nodes for step in node.walk()]
    is_unseeded = any(step.randomness and not step.randomness.seeded for step in steps)
    return not (code.opaque or is_unseeded or not all(node.can_seek for node in nodes))


def staging_of(code: Fingerprint, nodes: list[Node]) -> str | None:
    """The folder for notes of progress, if a rerun can use them."""
    epochs = [list(draws_of(node).values()) for node in nodes]
    return f"{STAGING}/{Fingerprint().add('', (str(code), epochs))}" if can_repeat(code, nodes) else None
