"""`nock new`."""

import keyword
import re
import string
import sys
from importlib import resources
from pathlib import Path

import click

from nock.datasets import CATALOG
from nock.errors import InvalidValueError, StorageError
from nock.system.folders import writing

_FILES = {"$name.py": "builder.txt", "test_$name.py": "test.txt", "${name}_fake/examples.jsonl": "examples.txt"}


@click.command()
@click.argument("name")
@click.option("--dir", "folder", type=click.Path(file_okay=False, path_type=Path), default=".", help="Where to write.")
def command(name: str, folder: Path) -> None:
    """Write a builder, a tiny fake source and a test, ready to edit.

    \b
    Example:
      nock new my_data && pytest test_my_data.py && nock prepare my_data.py
    """
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise InvalidValueError(
            f"A builder's name is lower-case letters, digits and '_', such as my_data, not {name!r}."
        )
    if keyword.iskeyword(name) or name in (*sys.stdlib_module_names, *CATALOG, "nock"):
        raise InvalidValueError(f"Python or the catalog already uses the name {name!r}. Choose another.")
    words = {"name": name, "Name": name.title().replace("_", "")}
    files = {folder / string.Template(target).substitute(words): template for target, template in _FILES.items()}
    if present := [path for path in files if path.exists()]:
        raise StorageError(f"{present[0]} exists, so nothing was written.")
    for path, template in files.items():
        text = resources.files("nock.cli").joinpath("templates").joinpath(template).read_text("utf-8")
        with writing(path.parent):
            path.write_text(string.Template(text).substitute(words), "utf-8")
        click.echo(f"Wrote {path}.")
    click.echo(
        f"Test it with `pytest {folder / f'test_{name}.py'}`, and build it with `nock prepare {folder / name}.py`."
    )
