"""Whether prepared data was made from the code and files as they are now."""

from __future__ import annotations

from nock.core.prepare.recipe import Recipe
from nock.store import manifest
from nock.store.location import Location
from nock.store.manifest import Manifest
from nock.system import messages


def current(location: Location, recipe: Recipe) -> Manifest | None:
    """The manifest, unless there is none or it is stale."""
    stored = manifest.read(location.folder)
    return None if stored is None or change(location, recipe, stored) else stored


def change(location: Location, recipe: Recipe, stored: Manifest) -> str | None:
    """What has changed, if anything. A file that is gone is no change: the prepared data is then all there is."""
    before = stored["inputs"]
    if (recipe.published and not before) or not recipe.code():
        return None
    if recipe.published or not before:
        return "it was prepared by another builder or config of the same name"
    from nock.core.prepare import inputs

    now = inputs.code_of(recipe).digests
    for name, digest in before["code"].items():
        if now.get(name) != digest:
            return f"{name} has changed"
    for path, digest in before["files"].items():
        if inputs.stamp(path, location.root) not in (None, digest):
            return f"{messages.redact(path)} has changed"
    return None
