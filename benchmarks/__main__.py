"""Runs the scoreboard."""

import argparse
import shutil

from benchmarks import data, harness, report

jobs = harness.load_jobs()
parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(jobs)}; default: all")
parser.add_argument("--runs", type=int, default=5, help="the least number of timed runs")
parser.add_argument("--peers", default="", help="only the peers whose names hold one of these comma-separated words")
parser.add_argument("--publish", action="store_true", help="rewrite these jobs' rows in docs/benchmarks.md")
arguments = parser.parse_args()

results = {}
with open(data.WORK / "log", "w") as log:
    for name in arguments.jobs or jobs:
        results[name] = harness.measure(jobs[name], arguments.runs, log, arguments.peers)
        shutil.rmtree(data.WORK / "scratch", ignore_errors=True)
        print(report.scoreboard(jobs, {name: results[name]}).split("\n", 2)[2], flush=True)
        if arguments.publish:
            report.publish_job(jobs, name, results[name])
print(f"\n{report.goals(jobs, results)}")
if arguments.publish:
    report.chart()
