"""A self-contained page, and the cards that a notebook shows. All text from data goes through `_text`."""

import base64
import html
import io
import itertools
import wave
from collections.abc import Iterable, Mapping
from importlib import resources
from typing import Any

import numpy as np

from nock import transforms
from nock.columns import tree
from nock.features import film
from nock.pipeline.dataset import Dataset, node_of
from nock.pipeline.reindex import Pin, Reindex
from nock.pipeline.selecting import Columnwise
from nock.pipeline.sources import Source
from nock.reports import cells, previews
from nock.reports.charts import Chart
from nock.store.info import DatasetInfo
from nock.system import messages
from nock.transforms import pictures

CARD_EXAMPLES = 6
_THUMBNAIL = 256
_MOST_SECONDS = 30
_MOST_FRAMES = 600
_POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"


def page(info: DatasetInfo, split: str, examples: Mapping[int, Any], charts: list[Chart]) -> str:
    drawn = f'<h2>In {_text(split)}</h2><div class="charts">{"".join(map(_chart, charts))}</div>' if charts else ""
    body = f"{_about(info)}<h2>Examples from {_text(split)}</h2>{_grid(examples.items(), info.features)}{drawn}"
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}"><title>{_text(info.full_name)}</title>'
        "<style>:root { color-scheme: light dark } body { max-width: 72rem; margin: auto; padding: 2rem }</style>"
        f"<body>{_styled(body)}</body></html>\n"
    )


def info_card(info: DatasetInfo) -> str:
    return _styled(_about(info))


def dataset_card(dataset: Dataset) -> str:
    """Examples are shown only where reading them runs none of the user's code, and fetches nothing."""
    source, *steps = node_of(dataset).walk()
    grid = ""
    if (
        isinstance(source, Source)
        and not source.table.is_remote
        and not any(len(spec.shape) == 4 and spec.variable for _, spec in tree.leaves(source.spec))  # Whole videos.
        and all(isinstance(step, (Reindex, Pin, Columnwise)) for step in steps)
    ):
        rows = range(min(CARD_EXAMPLES, node_of(dataset).length or 0))
        grid = _grid(((row, dataset[row]) for row in rows), node_of(dataset).features)
    return _styled(f"<pre>{_text(repr(dataset))}</pre>{grid}")


def _text(value: object) -> str:
    return html.escape(messages.printable(str(value)))


def _styled(body: str) -> str:
    style = resources.files("nock.reports").joinpath("style.css").read_text("utf-8")
    return f'<style>{style}</style><div class="nock">{body}</div>'


def _about(info: DatasetInfo) -> str:
    link = info.homepage.startswith(("http://", "https://"))
    facts = {
        "Trial": info.max_examples and f"at most {info.max_examples:,} examples of each split, not the whole dataset",
        "Splits": _text(" · ".join(f"{name} {split:rows}" for name, split in info.splits.items())),
        "Features": "<br>".join(
            f"{_text(name)}: <code>{_text(feature)}</code>"
            for name, feature in itertools.islice(info.features.items(), 100)
        ),
        "Size": info.dataset_size and messages.size(info.dataset_size),
        "Homepage": f'<a href="{_text(info.homepage)}">{_text(info.homepage)}</a>' if link else _text(info.homepage),
        "Licence": _text(info.license),
        "Citation": _text(info.citation),
    }
    rows = "".join(f"<dt>{name}</dt><dd>{value}</dd>" for name, value in facts.items() if value)
    return f"<h1>{_text(info.full_name)}</h1><p>{_text(info.description)}</p><dl>{rows}</dl>"


def _grid(examples: Iterable[tuple[int, Any]], features: Any) -> str:
    found = [(row, list(cells.of(example, features))) for row, example in examples]
    pictured = any(cell.kind in ("image", "video") for _, held in found for cell in held)
    cards = (f"<figure><small>row {row:,}</small>{''.join(map(_cell, held))}</figure>" for row, held in found)
    return f'<div class="examples{" pictured" * pictured}">{"".join(cards)}</div>'


def _cell(cell: cells.Cell) -> str:
    name, kind, content = cell
    if kind == "image":
        small = ' class="small"' * (max(content.shape[:2]) < _THUMBNAIL // 2)
        return f'<img{small} alt="{_text(name)}" src="{_data("image/png", _thumbnail(content))}">'
    if kind == "audio":
        return f'<audio controls aria-label="{_text(name)}" src="{_data("audio/wav", _wave(*content))}"></audio>'
    if kind == "video":
        played = film.encode(map(previews.small, content[0][:_MOST_FRAMES]), content[1], for_browser=True)
        return f'<video controls loop muted aria-label="{_text(name)}" src="{_data("video/webm", played)}"></video>'
    shown = "".join(f"<span>{_text(token)}</span>" for token in content) if kind == "tokens" else _text(content)
    return f'<div class="{kind}"><small>{_text(name)}</small> <bdi>{shown}</bdi></div>'


def _data(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _thumbnail(pixels: np.ndarray) -> bytes:
    height, width = (max(1, side * _THUMBNAIL // max(_THUMBNAIL, *pixels.shape[:2])) for side in pixels.shape[:2])
    return pictures.encode(transforms.resize(pixels, (height, width)))


def _wave(samples: np.ndarray, rate: int) -> bytes:
    """The start of a recording, at full volume."""
    heard = np.nan_to_num(samples[: _MOST_SECONDS * rate].astype(np.float64))
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((heard.shape[1] if heard.ndim > 1 else 1, 2, rate, 0, "NONE", ""))
        file.writeframes((heard * 32767 / (np.abs(heard).max(initial=0) or 1)).astype(np.int16).tobytes())
    return buffer.getvalue()


def _chart(chart: Chart) -> str:
    top = max(count for _, count in chart.bars) or 1
    rows = "".join(
        f'<tr><th>{_text(name)}</th><td><i style="width:{72 * count / top:.1f}%"></i>{count:,}</td></tr>'
        for name, count in chart.bars
    )
    return f"<table><caption>{_text(chart.title)}</caption>{rows}</table>"
