"""`nock verify`."""

import json
from typing import Any

import click

from nock.cli import naming
from nock.datasets import CATALOG
from nock.errors import DamagedDataError
from nock.store import upkeep
from nock.store.location import Location
from nock.system import messages


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@naming.as_json
@naming.options
def command(names: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Check every byte of prepared data against its manifest. Damage gives status 1.

    \b
    Example:
      nock verify mnist
    """
    results: list[dict[str, Any]] = []
    for location in (each for name in names for each in naming.stored(name, given)):
        try:
            shards, errors = upkeep.verify(location.folder)
        except DamagedDataError as error:
            shards, errors = [], [error]
        problems = [
            f"{error.problem} Rebuild it with `nock prepare {_rebuilt_by(location, names)} --force`."
            for error in errors
        ]
        size = sum(shard.bytes for shard in shards)
        facts = {"name": str(location), "ok": not errors, "shards": len(shards), "bytes": size}
        results.append({**facts, "problems": problems})
        if not as_json and not errors:
            click.echo(f"{location} is intact: {len(shards):,} shards, {messages.size(size)}.")
    if as_json:
        click.echo(json.dumps(results, indent=2))
    if found := [problem for result in results for problem in result["problems"]]:
        raise click.ClickException(messages.printable("\n".join(found)))


def _rebuilt_by(location: Location, names: tuple[str, ...]) -> str:
    return str(location).partition(":")[0] if location.name in CATALOG or len(names) > 1 else names[0]
