"""`nock audit`."""

import dataclasses
import json
from typing import Any

import click

from nock.cli import naming
from nock.core.builder import location_of
from nock.reports import audit
from nock.system import messages

SHOWN = 5


@click.command()
@click.argument("name")
@click.option("--strict", is_flag=True, help="Exit with status 1 if anything is found.")
@click.option("--ignore", type=click.Choice(audit.KINDS), multiple=True, help="Leave out this kind of finding.")
@click.option(
    "--max-imbalance",
    type=click.FloatRange(1),
    default=audit.MAX_IMBALANCE,
    show_default=True,
    help="The largest class may be this many times the smallest.",
)
@naming.as_json
@naming.options
def command(
    name: str, strict: bool, ignore: tuple[str, ...], max_imbalance: float, as_json: bool, **given: Any
) -> None:
    """Find duplicates, inputs shared between splits, conflicting labels, imbalance and empty values.

    Rows count from 0, as in dataset[row] and `nock show --row`. --json lists them all.

    \b
    Example:
      nock audit imdb_reviews --strict --ignore duplicates
    """
    builder = naming.prepared(name, given)
    findings = [finding for finding in audit.audit(builder.info, max_imbalance) if finding.kind not in ignore]
    inputs, labels = audit.roles(builder.info)
    if as_json:
        listed = list(map(dataclasses.asdict, findings))
        click.echo(
            json.dumps({"name": str(location_of(builder)), "inputs": inputs, "labels": labels, "findings": listed})
        )
    else:
        total = builder.info.splits.total_num_examples
        lines = [f"{location_of(builder)}: {total:,} examples, compared by {', '.join(inputs)}."]
        for finding in findings:
            lines.append(f"\n{finding.kind}: {finding.message}")
            lines += [
                f"  {'; '.join(f'{split} {messages.some(rows)}' for split, rows in group.items())}"
                for group in finding.groups[:SHOWN]
            ]
            lines += [f"  and {len(finding.groups) - SHOWN:,} more groups"] * (len(finding.groups) > SHOWN)
        click.echo(messages.printable("\n".join(lines + ["Nothing was found."] * (not findings))))
    if strict and findings:
        raise click.exceptions.Exit(1)
