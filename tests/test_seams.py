"""A new feature or format is one new file in a copy of the package."""

import os
import pickle
import shutil

import pytest

from nock.errors import InvalidValueError, describe, located
from tests.builders import write
from tests.conftest import ROOT

FEATURE = """
from nock.features.registry import register
from nock.features.types.tensor import Tensor

@register
class Percent(Tensor):
    def __init__(self, doc=None):
        super().__init__(shape=(), dtype="uint8", doc=doc)
    def encode_example(self, value):
        return super().encode_example(int(value.removesuffix("%")))
    def json_arguments(self):
        return {}
    def shown_as(self, value):
        return "value", f"{value} in a hundred"
"""
FORMAT = """
import pyarrow as pa
from nock.importing.formats import register
from nock.importing.reader import Reader

class Words(Reader):
    def blocks(self, span, known, only=None):
        yield pa.table({"word": self.entry.read().decode().split()})

register("words", "words", rows=Words)
"""
BUILDER = """
import nock

class Shares(nock.core.GeneratorBasedBuilder):
    VERSION = "1.0.0"
    def _info(self):
        return nock.core.DatasetInfo(builder=self, features={"share": nock.features.Percent()})
    def _split_generators(self, dl_manager):
        return {"train": [(0, {"share": "42%"})]}
"""


def test_a_feature_and_a_format_are_each_one_file(tmp_path, python):
    shutil.copytree(ROOT / "nock", tmp_path / "nock")
    added = {"nock/features/types/percent.py": FEATURE, "nock/importing/formats/words.py": FORMAT}
    write(tmp_path, added | {"shares.py": BUILDER, "a.words": "one two"})

    def run(*arguments):
        code = "from nock.cli import main; main()"
        return python(code, *arguments, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)})

    run("prepare", "shares.py")
    assert "share: 42 in a hundred" in run("show", "shares")  # Without the builder's code.
    assert "word: two" in run("show", "a.words")
    assert "word: two" in run("show", "a.words", "--streaming")


def test_an_error_keeps_its_parts_through_places_and_pickling():
    inner = InvalidValueError("it is {odd}.", place="line 2", advice="Pass {}.", options=[("header", True)])
    error = pickle.loads(pickle.dumps(located(inner, "a.csv")))
    assert str(error) == "a.csv, line 2: it is {odd}. Pass header=True."
    assert describe(error, lambda name, value: f"--{name}") == "a.csv, line 2: it is {odd}. Pass --header."


@pytest.mark.parametrize("name", ["my column_names.csv", "a header=True.csv"])
def test_the_command_line_spells_advice_as_flags_and_leaves_names_alone(cli, tmp_path, name):
    printed = cli("prepare", write(tmp_path, {name: "1,2\n5,7\n"}) / name, status=1).output
    assert name in printed and "with --column-names, or pass --header if" in printed
