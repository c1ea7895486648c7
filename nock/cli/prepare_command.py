"""`nock prepare`."""

import contextlib
import json
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from typing import Any

import click

from nock.cli import naming
from nock.core.builder import location_of, recipe_of
from nock.download.manager import DownloadConfig
from nock.errors import WorkerError, require
from nock.store.info import info_facts
from nock.system import messages, settings


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@click.option("--force", is_flag=True, help="Build again, even if it is prepared.")
@click.option("--workers", type=click.IntRange(1), default=1, metavar="N", help="Run parts on N processes.")
@click.option("--scheduler", metavar="ADDRESS", help="Run parts on the Dask cluster at this address.")
@click.option("--max-shard-bytes", metavar="SIZE", help="The largest shard. Default: 128MiB.")
@click.option("--compression", type=click.Choice(["zstd"]), help="Compress the shards.")
@click.option("--manual-dir", metavar="DIR", help="The folder of files that you fetched by hand.")
@click.option("--register-checksums", is_flag=True, help="Pin the downloads in checksums.tsv beside the builder.")
@naming.trust
@naming.as_json
@naming.options
def command(
    names: tuple[str, ...],
    force: bool,
    workers: int,
    scheduler: str | None,
    max_shard_bytes: str | None,
    compression: str | None,
    manual_dir: str | None,
    register_checksums: bool,
    trust: tuple[str, ...],
    as_json: bool,
    **given: Any,
) -> None:
    """Download datasets and store them as Arrow shards.

    \b
    Examples:
      nock prepare mnist imdb_reviews/subwords8k
      nock prepare reviews.csv --label stars
      nock prepare my_data.py --max-examples 100
    """
    if scheduler and workers > 1:
        raise click.UsageError("Give --workers or --scheduler, not both.")
    builders = [naming.builder(name, given) for name in names]
    if register_checksums and any(recipe.published or recipe.inputs for recipe in map(recipe_of, builders)):
        raise click.UsageError("--register-checksums is for a builder of your own.")
    config = DownloadConfig(manual_dir=manual_dir, register_checksums=register_checksums)
    with _executor(workers, scheduler) as executor:
        for builder in builders:
            builder.download_and_prepare(
                executor=executor,
                force=force,
                trust=trust,
                max_shard_bytes=max_shard_bytes,
                download_config=config,
                compression=compression,
            )
            splits = ", ".join(f"{name} {split.num_examples:,}" for name, split in builder.info.splits.items())
            if not as_json:
                size = "an index" if builder.is_streamed else messages.size(builder.info.dataset_size)
                where = location_of(builder)
                click.echo(messages.printable(f"{where} is prepared: {splits} ({size} in {where.folder})"))
    if as_json:
        facts = [{**info_facts(each.info), "path": str(location_of(each).folder)} for each in builders]
        click.echo(json.dumps(facts, indent=2))


@contextlib.contextmanager
def _executor(workers: int, scheduler: str | None) -> Iterator[Executor | None]:
    if scheduler:
        try:
            client = require("distributed", "--scheduler", "dask").Client(scheduler, timeout=settings.timeout())
        except (OSError, ValueError) as error:
            raise WorkerError(messages.redact(f"Cannot reach a Dask scheduler at {scheduler}: {error}")) from None
        with client:
            if not client.nthreads():
                messages.say("The cluster has no workers yet. Parts wait until one joins.")
            yield client.get_executor(pure=False)
    elif workers > 1:
        # A forked worker would inherit the dataset's lock, and keep it if this process were killed.
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _follow_parent) as pool:
            yield pool
    else:
        yield None


def _follow_parent() -> None:
    """A worker ends, without a traceback of its own, at Ctrl-C or when its parent dies."""

    def watch(parent: Any) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, args=[multiprocessing.parent_process()], daemon=True).start()
