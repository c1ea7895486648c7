import shutil

import numpy as np
import pytest

from nock import features
from tests.builders import make, numbers, picture, sound

HOSTILE = "<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">\x1b[2J\u202e"


@pytest.fixture
def everything():
    columns = {
        "image": features.Image(),
        "audio": features.Audio(sample_rate=8000),
        "ids": features.Text(features.text.SubwordTextEncoder(["the_", "cat"])),
        HOSTILE: features.Text(),
        "label": features.ClassLabel(names=[HOSTILE, "other"]),
        "more": {"boxes": features.Sequence({"x": np.int32}), "gap": features.Optional(np.int32)},
    }
    example = {
        "image": picture(),
        "audio": sound(np.arange(4000)),
        "ids": "the caté",
        HOSTILE: HOSTILE,
        "label": 0,
        "more": {"boxes": [{"x": 1}], "gap": None},
    }
    builder = make(
        columns, {"train": [(key, example) for key in range(3)]}, description=HOSTILE, homepage="javascript:alert(1)"
    )
    builder.download_and_prepare()
    return builder


def test_the_terminal_gets_text_and_no_control_characters(cli, everything):
    shown = cli("show", everything.name, "-n", 1).stdout + cli("info", everything.name).stdout
    assert "\\x1b[2J\\u202e" in shown and "\u202e" not in shown
    assert all(
        line in shown for line in ("ids: the |cat|é", "audio: 0.50 s at 8000 Hz", "image: 6 x 8 x 3", "more/gap: None")
    )


def test_notebook_cards_escape_data_and_run_no_function(everything, capsys):
    for card in (everything.info._repr_html_(), everything.as_dataset("train").shuffle()._repr_html_()):
        assert "&lt;script&gt;" in card and "<script" not in card and 'href="javascript' not in card
    assert "data:image/png" in everything.as_dataset("train")._repr_html_()
    assert "map(print)" in numbers().as_dataset("test").map(print)._repr_html_() and not capsys.readouterr().out


@pytest.mark.slow
def test_the_page_in_a_browser(cli, everything, tmp_path):
    from playwright.sync_api import sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("chromium is not on the path")
    cli("show", everything.name, "--html", tmp_path / "page.html")
    with sync_playwright() as driver:
        page, asked = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True), []
        page.on("request", lambda request: asked.append(request.url.partition(":")[0]))
        page.goto((tmp_path / "page.html").as_uri())
        assert page.title() == everything.info.full_name and "<script>" in page.inner_text("p")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [8, 8, 8]
        assert (
            page.evaluate(
                "new Promise(done => { const a = document.querySelector('audio');"
                "a.onloadedmetadata = () => done(a.duration); a.load() })"
            )
            == 0.5
        )
        assert page.locator(".tokens").first.locator("span").all_inner_texts() == ["the ", "cat", "é"]
        assert page.locator("table").first.locator("td").all_inner_texts() == ["3", "0"]
        assert set(asked) <= {"file", "data"}
