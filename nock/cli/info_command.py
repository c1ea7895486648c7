"""`nock info`."""

import json
from typing import Any

import click

from nock.cli import naming
from nock.core.builder import location_of
from nock.store.info import info_facts
from nock.system import messages


@click.command()
@click.argument("name")
@naming.as_json
@naming.options
def command(name: str, as_json: bool, **given: Any) -> None:
    """Describe a dataset, without downloading it.

    \b
    Example:
      nock info imdb_reviews/subwords8k --json
    """
    builder = naming.to_look_at(name, given)
    prepared, info = builder.is_prepared(), builder.info
    if as_json:
        return click.echo(
            json.dumps({**info_facts(info), "prepared": prepared, "path": str(location_of(builder).folder)}, indent=2)
        )
    facts = {
        "Configs": ", ".join(builder.builder_configs),
        "Splits": ", ".join(f"{split} ({each:rows})" for split, each in info.splits.items()),
        "Features": "\n".join(f"{column}: {feature!r}" for column, feature in info.features.items()),
        "Supervised": info.supervised_keys,
        "Download": info.download_size and messages.size(info.download_size),
        "Prepared": f"{messages.size(info.dataset_size)} in {location_of(builder).folder}"
        if prepared and not builder.is_streamed
        else "no",
        "Commit": info.metadata.get("import", {}).get("commit"),
        "Trusted": ", ".join(
            f"{each.file}, which is not the pinned file" for each in info.sources if each.trusted_in_place_of
        ),
        "Homepage": info.homepage,
        "Licence": info.license,
        "Citation": info.citation,
    }
    rows = (f"{key:<12}" + str(value).replace("\n", "\n" + " " * 12) for key, value in facts.items() if value)
    click.echo(messages.printable("\n".join([str(location_of(builder)), *filter(None, [info.description]), "", *rows])))
