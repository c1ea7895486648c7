"""`nock mirror`."""

import shutil
from pathlib import Path

import click

from nock import loading
from nock.cli import naming
from nock.core.builder import location_of, recipe_of
from nock.core.prepare import build
from nock.errors import InvalidValueError
from nock.system import messages, settings
from nock.system.atomic import replacing
from nock.system.folders import writing


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@naming.trust
@naming.data_dir
def command(names: tuple[str, ...], folder: Path, trust: tuple[str, ...], data_dir: str | None) -> None:
    """Copy datasets' checked source files into DIR, to serve as NOCK_MIRROR where there is no network.

    \b
    Example:
      nock mirror mnist imdb_reviews/subwords8k /media/usb/mirror
    """
    for builder in [loading.builder(name, data_dir=data_dir) for name in names]:
        if (recipe := recipe_of(builder)).inputs:
            raise InvalidValueError("Your own files need no mirror. Copy them.")
        options = build.BuildOptions(trusted=settings.trusted(trust))
        _, used = build.fetch(location_of(builder), recipe, recipe.describe(None), options)
        for path, source in used.fetched.items():
            target = folder / builder.name / source.file
            if path.is_file():
                with writing(target.parent), replacing(target) as aside:
                    shutil.copyfile(path, aside)
                note = f" It needs NOCK_TRUST={source.sha256}" if source.trusted_in_place_of else ""
                click.echo(f"Wrote {target} ({messages.size(target.stat().st_size)}).{note}")
