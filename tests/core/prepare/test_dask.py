import json
import subprocess
import sys
import time

import pytest

from tests.builders import write

pytestmark = pytest.mark.slow
BUILDER = """
import os, signal, nock, numpy as np

def rows(start):
    if start == 300 and "DOOMED" in os.environ and not os.path.exists(os.environ["DOOMED"]):
        open(os.environ["DOOMED"], "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
    return ((key, {"id": key}) for key in range(start, start + 100))

class Spread(nock.core.GeneratorBasedBuilder):
    VERSION = "1.0.0"
    def _info(self):
        return nock.core.DatasetInfo(builder=self, features={"id": np.int64})
    def _split_generators(self, dl_manager):
        return {"train": [nock.core.Part(rows, start=start) for start in range(0, 800, 100)]}
"""


def test_a_cluster_that_loses_a_worker_writes_the_bytes_of_one_process(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    builder, meeting = write(tmp_path, {"code/spread.py": BUILDER}) / "code" / "spread.py", tmp_path / "scheduler.json"
    alone = json.loads(cli("prepare", builder, "--json", "--max-shard-bytes", 3000).stdout)[0]["splits"]
    dask, common = (
        [sys.executable, "-m", "dask"],
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", meeting],
    )
    monkeypatch.setenv("DOOMED", str(tmp_path / "doomed"))
    commands = [["scheduler", "--port", "0"], *[["worker", "--no-nanny", "--nthreads", "1"]] * 2]
    processes = [
        subprocess.Popen([*dask, *command, *common], cwd=tmp_path, stderr=subprocess.DEVNULL) for command in commands
    ]
    try:
        while not (meeting.exists() and meeting.read_text().endswith("}")):
            assert processes[0].poll() is None
            time.sleep(0.1)
        options = ["--scheduler", json.loads(meeting.read_text())["address"], "--data-dir", tmp_path / "other"]
        assert (
            json.loads(cli("prepare", builder, "--json", "--max-shard-bytes", 3000, *options).stdout)[0]["splits"]
            == alone
        )
        assert {process.poll() for process in processes[1:]} == {None, -9}
    finally:
        for process in processes:
            process.kill()
            process.wait()
