"""Ranks stream a mixture that is larger than memory from S3 on loopback, and every example must come once.

A rank is killed in each phase, which ends the job. The next phase has another world size, and resumes from the last
checkpoint that all ranks had reached. In each phase the server stalls too.
"""

import contextlib
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet
import s3fs

import nock

ROW_BYTES, GROUP_ROWS, FILE_ROWS = 8192, 1024, 32 * 1024
BATCH, LANES, WINDOW, CHECKPOINT_STEPS = 256, 4, 4, 16
WORLD_SIZES, STALL_SECONDS = (4, 2, 4, 4), 8


def write_sources(bucket, quarter):
    """Two sources, of three quarters and a quarter of the files. Each row's bytes start with its id."""
    payload = np.random.default_rng(0).integers(0, 2**63, (FILE_ROWS, ROW_BYTES // 8))
    offsets = pa.py_buffer(np.arange(FILE_ROWS + 1, dtype=np.int32) * ROW_BYTES)
    for number in range(4 * quarter):
        payload[:, 0] = ids = np.arange(FILE_ROWS) + number * FILE_ROWS
        data = pa.Array.from_buffers(pa.binary(), FILE_ROWS, [None, offsets, pa.py_buffer(payload)])
        path = bucket / ("small" if number < quarter else "large") / f"{number}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        options = {"compression": None, "use_dictionary": False, "write_statistics": ["id", "data"]}
        pyarrow.parquet.write_table(pa.table({"id": ids, "data": data}), path, GROUP_ROWS, **options)


def train(world_size, rank, state, step, checkpoints, requests):
    call = s3fs.S3FileSystem._call_s3

    def counted(*arguments, **options):
        with requests.get_lock():
            requests.value += 1
        return call(*arguments, **options)

    s3fs.S3FileSystem._call_s3 = counted
    sources = [nock.load(f"s3://bucket/{name}/", "train", streaming=True) for name in ("large", "small")]
    mixed = nock.Dataset.mix([source.shuffle(seed=0, shard_window=WINDOW) for source in sources], [3, 1])
    batches, seen = iter(mixed.distributed_batch(BATCH, world_size, rank, lanes=LANES)), []
    if state:
        batches.load_state_dict(state)
    for batch in batches:
        assert [int.from_bytes(data[:8], "little") for data in batch["data"]] == batch["id"].tolist()
        seen += batch["id"][batch["valid"]].tolist()
        step += 1
        if step % CHECKPOINT_STEPS == 0:
            aside = checkpoints / f"aside{rank}"
            aside.write_text(json.dumps({"state": batches.state_dict(), "seen": seen}))
            aside.rename(checkpoints / f"{step}-{rank}")
            seen = []


def private_megabytes(ranks):
    total = 0
    for rank in ranks:
        with contextlib.suppress(psutil.Error):
            used = psutil.Process(rank.pid).memory_info()
            total = max(total, used.rss - used.shared)
    return total / 1e6


def disk_megabytes(folder):
    return int(subprocess.run(["du", "-sm", folder], capture_output=True, text=True).stdout.split()[0])


def run_phase(work, server, world_size, state, step, until, is_last):
    """Gives the folder of its checkpoints, the last step that all ranks saved, and the peak memory for each lane."""
    context, checkpoints = multiprocessing.get_context("spawn"), Path(tempfile.mkdtemp(dir=work))
    requests, began = context.Value("q"), time.monotonic()
    ranks = [
        context.Process(target=train, args=(world_size, rank, state, step, checkpoints, requests), daemon=True)
        for rank in range(world_size)
    ]
    for rank in ranks:
        rank.start()
    reached, memory, disk, first, has_stalled = step, 0, 0, 0, False
    while any(rank.is_alive() for rank in ranks) if is_last else reached < until:
        time.sleep(0.25)
        assert not any(rank.exitcode for rank in ranks), "A rank failed."
        while all((checkpoints / f"{reached + CHECKPOINT_STEPS}-{rank}").exists() for rank in range(world_size)):
            reached, first = reached + CHECKPOINT_STEPS, first or time.monotonic() - began
        memory, disk = max(memory, private_megabytes(ranks)), max(disk, disk_megabytes(work / "cache"))
        if not has_stalled and reached > (step + until) / 2:
            server.send_signal(signal.SIGSTOP)
            time.sleep(STALL_SECONDS)
            server.send_signal(signal.SIGCONT)
            has_stalled = True
    for rank in ranks:  # One dies, and the others notice a second later.
        rank.kill()
        time.sleep(rank is ranks[0])
    seconds, gigabytes = time.monotonic() - began - STALL_SECONDS - 1, (reached - step) * BATCH * ROW_BYTES / 1e9
    print(
        f"| {world_size} | {gigabytes:.1f} | {first:.1f} | {1000 * gigabytes / seconds:.0f} | {requests.value:,} | "
        f"{memory:.0f} | {disk:,} |",
        flush=True,
    )
    assert disk * 2**20 <= 1.05 * int(os.environ["NOCK_CACHE_SIZE"]), "The cache outgrew its limit."
    return checkpoints, reached, memory / (LANES / world_size)


def run(work, server, rows):
    counts, state, step, memories = np.zeros(rows, np.int64), None, 0, []
    print("| Ranks | GB | To the first checkpoint (s) | MB/s | Requests | Peak MB of a rank | Peak MiB of the cache |")
    for phase, world_size in enumerate(WORLD_SIZES, 1):
        until = rows // BATCH * phase // len(WORLD_SIZES)
        folder, reached, memory = run_phase(work, server, world_size, state, step, until, phase == len(WORLD_SIZES))
        for done in range(step + CHECKPOINT_STEPS, reached + 1, CHECKPOINT_STEPS):
            for rank in range(world_size):
                checkpoint = json.loads((folder / f"{done}-{rank}").read_text())
                np.add.at(counts, checkpoint["seen"], 1)
        state, step, memories = checkpoint["state"], reached, [*memories, memory]
    index = sum(path.stat().st_size for path in (work / "data").rglob("*") if path.is_file())
    print(f"{rows:,} rows: {(counts == 0).sum()} lost, {(counts > 1).sum()} repeated.")
    print(f"The state is {len(json.dumps(state)):,} bytes, and the index of {rows // GROUP_ROWS:,} pieces {index:,}.")
    assert (counts == 1).all() and memories[-1] < 1.3 * memories[0]


def main():
    size = float(sys.argv[1]) * 1e9 if sys.argv[1:] else 1.05 * psutil.virtual_memory().total
    quarter = -int(-size // (4 * FILE_ROWS * ROW_BYTES))
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        work, address = Path(folder), f"127.0.0.1:{probe.getsockname()[1]}"
        probe.close()
        write_sources(work / "s3" / "bucket", quarter)
        (work / "cache").mkdir()
        os.environ.update(
            AWS_ENDPOINT_URL=f"http://{address}",
            AWS_ACCESS_KEY_ID="key",
            AWS_SECRET_ACCESS_KEY="secret",
            AWS_EC2_METADATA_DISABLED="true",
            NOCK_DATA_DIR=str(work / "data"),
            NOCK_CACHE_DIR=str(work / "cache"),
            NOCK_CACHE_SIZE=str(int(size / 12)),
        )
        options = ["--addr", address, "--auth-key", "key,secret", "--etag-hash", ""]
        server = subprocess.Popen(["rclone", "serve", "s3", work / "s3", *options], stderr=subprocess.DEVNULL)
        try:
            time.sleep(2)
            run(work, server, 4 * quarter * FILE_ROWS)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
