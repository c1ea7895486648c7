"""LibriSpeech's layout: `part/speaker/chapter/`, with a line in its `.trans.txt` for each recording."""

from __future__ import annotations

import posixpath
import re

import numpy as np

from nock import features
from nock.importing import splitting
from nock.importing.arrangements import Arranged, Context
from nock.importing.entries import Item


def arrange(context: Context) -> Arranged | None:
    papers = [each for each in context.entries if each.name.endswith(".trans.txt")]
    sounds = {posixpath.splitext(each.path)[0]: each for each in context.entries if papers and each.format == "audio"}
    if not sounds or context.options.format:
        return None
    items: list[Item] = []
    absent = []
    for paper in papers:
        with paper.text(context.options.encoding) as lines:
            rows = [([*line.strip().split(None, 1), ""])[:2] for line in lines if line.strip()]
        parts = [name for name in paper.name.split("/")[:-1] if splitting.split_in(name)]
        split = paper.split or (re.sub(r"\W", "_", parts[-1].lower()) if parts else "train")
        for key, text in rows:
            if sound := sounds.pop(f"{posixpath.dirname(paper.path)}/{key}", None):
                numbers = [int(each) if each.isdecimal() else -1 for each in [*key.split("-"), ""][:2]]
                others = {"text": text, "id": key, "speaker_id": numbers[0], "chapter_id": numbers[1]}
                items.append((sound.name, sound._replace(split=split, folder=""), others))
            else:
                absent.append(f"{paper.name}: {key}")
    context.report.leave_out(absent, "These lines name no recording", context.options.skip_unreadable)
    context.report.ignored += [each.name for each in sounds.values()]
    items.sort(key=lambda item: splitting.order(str(item[1].split)))
    columns = {
        "text": features.Text(),
        "id": features.Text(),
        "speaker_id": features.Scalar(np.int64),
        "chapter_id": features.Scalar(np.int64),
    }
    return Arranged("audio", items, columns, papers)
