"""Results as the tables and the chart of docs/benchmarks.md."""

import importlib.metadata
import platform
import re
from pathlib import Path

from benchmarks import data

DOCS = Path(__file__).parent.parent / "docs"
VERSIONS = "numpy pyarrow tensorflow-datasets tensorflow-cpu datasets grain torch mlx-data tokenizers sentencepiece"


def fastest(rows, kind):
    return min((row["median"] for row in rows.values() if row["kind"] == kind), default=None)


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def scoreboard(jobs, results):
    lines = [
        "| Job | Contender | Median | Range | Peak MB | × fastest peer | × floor |",
        "|---|---|--:|--:|--:|--:|--:|",
    ]
    for key, rows in results.items():
        job, yardsticks = jobs[key], [fastest(rows, "peer"), fastest(rows, "floor")]
        for place, (name, row) in enumerate(
            sorted(rows.items(), key=lambda item: (item[1]["kind"] != "nock", item[1]["median"]))
        ):
            median, *ends = (
                job.amount / seconds if job.amount else seconds
                for seconds in (row["median"], min(row["times"]), max(row["times"]))
            )
            shown = {"nock": f"**{name}**", "floor": f"floor: {name}"}.get(row["kind"], name)
            ratios = [f"{other / row['median']:.2f}" if other else "" for other in yardsticks]
            cells = [
                f"{job.title} ({job.unit})" * (not place),
                shown,
                figure(median),
                "–".join(map(figure, sorted(ends))),
                f"{row['megabytes']:,.0f}",
                *ratios,
            ]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def goals(jobs, results):
    lines = ["| Job | Speed of | Against | Goal | Measured | |", "|---|---|---|--:|--:|---|"]
    for key, rows in results.items():
        for name, rival, goal in jobs[key].goals:
            if other := fastest(rows, "peer") if rival == "peers" else rows.get(rival, {}).get("median"):
                ratio, against = other / rows[name]["median"], "the fastest peer" if rival == "peers" else rival
                lines.append(
                    f"| {jobs[key].title} | {name} | {against} | {goal:.2f}× | {ratio:.2f}× | "
                    f"{'met' if ratio >= goal else '**missed**'} |"
                )
    return "\n".join(lines)


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in VERSIONS.split())
    processor = model[1] if model else platform.machine()
    return f"Measured on {data.CORES} cores of {processor}, Python {platform.python_version()}, with {versions}."


def published(section):
    """The rows of a table in the page, by the first cell of their job."""
    found = {}
    for line in re.findall(r"^\|.*", (DOCS / "benchmarks.md").read_text("utf-8").split(f"<!-- {section} -->")[1], re.M)[
        2:
    ]:
        found.setdefault(line.split("|")[1].strip() or next(reversed(found)), []).append(line)
    return found


def publish_job(jobs, name, rows):
    for section, table, preface in (("goals", goals, ""), ("scoreboard", scoreboard, f"{machine()}\n\n")):
        titles = {key: job.title if table is goals else f"{job.title} ({job.unit})" for key, job in jobs.items()}
        lines = table(jobs, {name: rows}).split("\n")
        found = published(section) | {titles[name]: lines[2:]}
        publish(
            section,
            preface + "\n".join(lines[:2] + [line for title in titles.values() for line in found.get(title, ())]),
        )


def chart():
    import matplotlib.pyplot as plt

    ratios = {}
    for title, lines in published("scoreboard").items():
        leads = {cells[2]: cells[6] for cells in ([cell.strip() for cell in line.split("|")] for line in lines)}
        if leads["**nock**"]:
            peer = next(name for name, lead in reversed(leads.items()) if lead == "1.00")
            ratios[f"{title.rpartition(' (')[0]}\nagainst {peer}".replace("`", "")] = float(leads["**nock**"])
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "nock", "font.size": 9})
    _, axes = plt.subplots(figsize=(8.5, 0.45 * len(ratios) + 0.8), layout="constrained")
    colours = ["#2f7fd8" if ratio >= 1 else "#d8662f" for ratio in ratios.values()]
    axes.bar_label(axes.barh(list(ratios), list(ratios.values()), color=colours), fmt="%.1f×", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xscale("log")
    axes.set_xlabel("nock's speed over that of the fastest peer")
    axes.spines[["top", "right"]].set_visible(False)
    plt.savefig(DOCS / "benchmarks.svg", metadata={"Date": None})


def publish(section, text):
    """Replaces what stands between a section's two markers."""
    page, marker = DOCS / "benchmarks.md", f"<!-- {section} -->"
    before, _, after = page.read_text("utf-8").split(marker)
    page.write_text(f"{before}{marker}\n{text}\n{marker}{after}", "utf-8")
