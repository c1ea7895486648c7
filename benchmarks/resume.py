"""Stops each loader at 40% of a shuffled epoch, resumes a new one from its state, and counts what went wrong."""

import collections
import io
import itertools
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from benchmarks import data, report

ROWS, FILES = 240_000, 8
STOP = ROWS * 2 // 5


def ids(file):
    return np.arange(ROWS).reshape(FILES, -1)[file]


def parquet():
    folder = data.scratch()
    for file in range(FILES):
        pyarrow.parquet.write_table(pa.table({"id": ids(file)}), f"{folder}/{file}.parquet", row_group_size=5000)
    return folder


def first_part(rows):
    return [next(rows) for _ in range(STOP)]


def with_nock():
    import nock

    folder = parquet()
    run, again = (iter(nock.load(folder, "train", streaming=True).shuffle(seed=0)) for _ in range(2))
    before = first_part(run)
    again.load_state_dict(run.state_dict())
    return before, again


def hugging_face():
    import datasets

    files = f"{parquet()}/*.parquet"
    run, again = (
        datasets.load_dataset("parquet", data_files=files, split="train", streaming=True).shuffle(0, buffer_size=10_000)
        for _ in range(2)
    )
    rows = iter(run)
    before = first_part(rows)
    again.load_state_dict(run.state_dict())
    return before, again


def with_litdata():
    import litdata
    from litdata.streaming.item_loader import ParquetLoader

    litdata.index_parquet_dataset(folder := parquet())
    run, again = (
        litdata.StreamingDataLoader(
            litdata.StreamingDataset(folder, item_loader=ParquetLoader(), shuffle=True), batch_size=100
        )
        for _ in range(2)
    )
    batches = iter(run)
    before = [{"id": each} for _ in range(STOP // 100) for each in next(batches)["id"]]
    again.load_state_dict(run.state_dict())
    return before, ({"id": each} for batch in again for each in batch["id"])


def with_mosaic():
    import streaming

    with streaming.MDSWriter(out=(folder := data.scratch()), columns={"id": "int"}, size_limit=1 << 19) as writer:
        for n in range(ROWS):
            writer.write({"id": n})
    streaming.base.util.clean_stale_shared_memory()
    run, again = (
        streaming.StreamingDataLoader(
            streaming.StreamingDataset(local=folder, shuffle=True, batch_size=100), batch_size=100
        )
        for _ in range(2)
    )
    batches = iter(run)
    before = [{"id": each} for _ in range(STOP // 100) for each in next(batches)["id"]]
    again.load_state_dict(run.state_dict())
    return before, ({"id": each} for batch in again for each in batch["id"])


def with_grain():
    import grain

    rows = grain.MapDataset.source([{"id": n} for n in range(ROWS)]).shuffle(0).to_iter_dataset(grain.ReadOptions(0, 0))
    run, again = iter(rows), iter(rows)
    before = first_part(run)
    again.set_state(run.get_state())
    return before, again


def with_webdataset():
    import webdataset

    folder = data.scratch()
    for file in range(FILES):
        with tarfile.open(f"{folder}/{file}.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
            for n in ids(file):
                archive.addfile(tarfile.TarInfo(f"{n}.txt"), io.BytesIO())
    run, again = (
        (
            {"id": row["__key__"]}
            for row in webdataset.WebDataset(f"{folder}/{{0..7}}.tar", shardshuffle=8).shuffle(1000)
        )
        for _ in range(2)
    )
    return first_part(run), itertools.islice(again, ROWS - STOP)


MOSAIC = "Mosaic Streaming, after converting to its own format"
LOADERS = {
    "nock, Parquet in place": with_nock,
    "Hugging Face streaming, Parquet in place": hugging_face,
    "LitData, Parquet after indexing": with_litdata,
    MOSAIC: with_mosaic,
    "Grain, rows in memory": with_grain,
    "WebDataset, which has no state: it starts again, for the steps that were left": with_webdataset,
}


def count(name):
    seen = collections.Counter(int(row["id"]) for row in itertools.chain(*LOADERS[name]()))
    return f"| {name} | {ROWS - len(seen):,} | {seen.total() - len(seen):,} |"


if sys.argv[1:]:
    print(count(sys.argv[1]))
else:
    lines = ["| Loader | Lost | Repeated |", "|---|--:|--:|"]
    for name in LOADERS:
        python = data.python_of("mosaic") if name == MOSAIC else sys.executable
        lines.append(subprocess.check_output([python, "-m", "benchmarks.resume", name], text=True).splitlines()[-1])
        print(lines[-1], flush=True)
    shutil.rmtree(data.WORK / "scratch")
    report.publish("resume", "\n".join(lines))
