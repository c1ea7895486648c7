"""`nock list`."""

import json
from typing import Any

import click

from nock import loading
from nock.cli import naming
from nock.errors import NockError
from nock.store import manifest, upkeep
from nock.store.location import Location
from nock.system import messages, settings


@click.command()
@click.option("--prepared", "only_prepared", is_flag=True, help="Leave out what is not prepared.")
@naming.data_dir
@naming.as_json
def command(only_prepared: bool, data_dir: str | None, as_json: bool) -> None:
    """List the catalog, and what is prepared with its size.

    \b
    Example:
      nock list --prepared
    """
    found: dict[str, list[dict[str, Any]]] = {name: [] for name in ([] if only_prepared else loading.list_builders())}
    for each in upkeep.prepared(settings.data_dir(data_dir)):
        found.setdefault(each.name, []).append(_facts(each))
    if as_json:
        return click.echo(json.dumps([{"name": name, "prepared": found[name]} for name in sorted(found)], indent=2))
    rows = [row for name in sorted(found) for row in [_row(facts) for facts in found[name]] or [(name, "")]]
    for name, state in rows:
        click.echo(messages.printable(f"{name:<{max(len(name) for name, _ in rows)}}  {state}".rstrip()))


def _facts(location: Location) -> dict[str, Any]:
    facts = {"name": str(location), "path": str(location.folder), "max_examples": location.max_examples}
    try:
        stored = manifest.read(location.folder) or {"splits": {}}
    except NockError as error:
        return facts | {"problem": str(error)}
    shards = manifest.shards_of(stored)
    return facts | {"examples": sum(shard.rows for shard in shards), "bytes": sum(shard.bytes for shard in shards)}


def _row(facts: dict[str, Any]) -> tuple[str, str]:
    state = facts.get("problem") or f"prepared  {messages.size(facts['bytes']):>10}  {facts['examples']:>11,} examples"
    return facts["name"], state
