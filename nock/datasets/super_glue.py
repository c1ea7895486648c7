"""SuperGLUE."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from nock import download, features
from nock.core import BuilderConfig
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, json_lines, texts

# For each task: its texts, its numbers and its classes.
TASKS = {
    "boolq": ("question passage", "", "False True"),
    "cb": ("premise hypothesis", "", "entailment contradiction neutral"),
    "copa": ("premise choice1 choice2 question", "", "choice1 choice2"),
    "multirc": ("paragraph question answer", "", "False True"),
    "record": ("passage query", "", ""),
    "rte": ("premise hypothesis", "", "entailment not_entailment"),
    "wic": ("word sentence1 sentence2", "start1 start2 end1 end2", "False True"),
    "wsc": ("text span1_text span2_text", "span1_index span2_index", "False True"),
    "axb": ("sentence1 sentence2", "", "entailment not_entailment"),
    "axg": ("premise hypothesis", "", "entailment not_entailment"),
}


def _answers(row: dict[str, Any]) -> Examples:
    for question in row["passage"]["questions"]:
        for answer in question["answers"]:
            idx = {"paragraph": row["idx"], "question": question["idx"], "answer": answer["idx"]}
            words = {"paragraph": row["passage"]["text"], "question": question["question"], "answer": answer["text"]}
            yield tuple(idx.values()), {**words, "idx": idx, "label": answer.get("label", -1)}


def _queries(row: dict[str, Any]) -> Examples:
    text = row["passage"]["text"]
    entities = sorted({text[each["start"] : each["end"] + 1] for each in row["passage"]["entities"]})
    for asked in row["qas"]:
        answers, idx = (
            sorted({each["text"] for each in asked.get("answers", ())}),
            {"passage": row["idx"], "query": asked["idx"]},
        )
        yield (
            asked["idx"],
            {"passage": text, "query": asked["query"], "entities": entities, "answers": answers, "idx": idx},
        )


def _with_spans_as_written(example: dict[str, Any]) -> dict[str, Any]:
    """A span may differ from the text in its first letter's case, a full stop or a line break. Some have no match."""
    for column in ("span1_text", "span2_text"):
        span = example[column].rstrip(".").replace("\n", " ")
        spellings = (example[column], span[:1].lower() + span[1:], span[:1].upper() + span[1:])
        example[column] = next((each for each in spellings if each in example["text"]), example[column])
    return example


class SuperGlue(Recorded):
    VERSION = "1.0.2"
    BUILDER_CONFIGS = [
        BuilderConfig(name)
        for name in ["boolq", "cb", "copa", "multirc", "record", "rte", "wic", "wsc", "wsc.fixed", "axb", "axg"]
    ]
    DESCRIPTION = (
        "Hard tasks of language understanding, a config for each. The test splits have no labels, except those of "
        "`axb` and `axg`. In `wsc.fixed`, spans are spelt as they are in the text."
    )
    CITATION = (
        "Wang et al. SuperGLUE: A Stickier Benchmark for General-Purpose Language Understanding Systems. NeurIPS, 2019."
    )

    def _features(self) -> dict[str, Any]:
        task = self.builder_config.name.removesuffix(".fixed")
        words, numbers, classes = TASKS[task]
        levels = {"multirc": ("paragraph", "question", "answer"), "record": ("passage", "query")}.get(task)
        lists = {name: features.Sequence(features.Text()) for name in ("entities", "answers") if task == "record"}
        label = {"label": features.ClassLabel(names=classes.split())} if classes else {}
        idx = dict.fromkeys(levels, np.int32) if levels else np.int32
        return {**texts(words), **dict.fromkeys(numbers.split(), np.int32), **lists, "idx": idx, **label}

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        task = self.info.sources[0].file.removesuffix(".zip")
        root, parts = (
            self._unpacked(dl_manager) / task,
            {"validation": "val", "test": task if task.startswith("AX") else "test"},
        )
        return {split: self._generate_examples(root / f"{parts.get(split, split)}.jsonl") for split in self.info.splits}

    def _generate_examples(self, path: Path) -> Examples:
        task = self.builder_config.name
        for _, row in json_lines(path):
            if task in ("multirc", "record"):
                yield from (_answers if task == "multirc" else _queries)(row)
                continue
            row |= row.get("target", {}) | {"label": row.get("label", -1)}
            example = {name: row[name] for name in self.info.features}
            yield row["idx"], _with_spans_as_written(example) if task == "wsc.fixed" else example
