"""`nock remove`."""

import re
import shutil
from pathlib import Path
from typing import Any

import click

from nock.cli import naming
from nock.errors import NotPreparedError
from nock.store import upkeep
from nock.system import messages, settings
from nock.system.folders import Folder


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@click.option("--downloads", is_flag=True, help="Delete its downloaded and extracted files too.")
@naming.options
def command(names: tuple[str, ...], downloads: bool, **given: Any) -> None:
    """Delete prepared data: every config and version, unless NAME has one.

    Only files that nock wrote are deleted. Programs that are reading them on this machine can finish.

    \b
    Example:
      nock remove imdb_reviews/bytes
    """
    for location in [each for name in names for each in naming.stored(name, given)]:
        freed = upkeep.remove(location) if location.folder.sizes() else 0
        if downloads:
            freed += _remove_downloads(Path(settings.local_dir(location.root), "downloads", location.name))
        if not freed:
            raise NotPreparedError(f"There is nothing of {location} to remove in {location.folder}.")
        click.echo(f"Removed {location}: {messages.size(freed)}.")


def _remove_downloads(folder: Path) -> int:
    own = [each for each in folder.glob("*") if re.fullmatch(r"(extracted-)?[0-9a-f]{12}(\.part)?", each.name)]
    freed = sum(sum(Folder(str(each)).sizes().values()) for each in own)
    for each in own:
        shutil.rmtree(each)
    return freed
