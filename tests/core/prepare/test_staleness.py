import pytest

import nock
from tests.builders import write

BUILDER = """
import pathlib, nock, numpy as np
import helper
class Builder(nock.core.GeneratorBasedBuilder):
    VERSION = "1.0.0"
    def _info(self):
        return nock.core.DatasetInfo(builder=self, features={"x": np.int64})
    def _split_generators(self, dl_manager):
        print("built")
        return {"train": self._generate_examples(pathlib.Path(__file__).parent / "number.txt")}
    def _generate_examples(self, path):
        yield 0, {"x": helper.scale(int(path.read_text())) + 0}
"""
HELPER = "FACTOR = 2\ndef scale(x): return x * FACTOR"


@pytest.mark.parametrize(
    ("edit", "printed"),
    [
        ({}, "10"),
        ({"mine.py": "# A comment.\n" + BUILDER}, "10"),
        ({"mine.py": BUILDER.replace("+ 0", "+ 1")}, "built\n11"),
        ({"helper.py": HELPER.replace("2", "30")}, "built\n150"),
        ({"number.txt": "60"}, "built\n120"),
        ({"number.txt": "6"}, "built\n12"),  # The size is the same.
    ],
)
def test_only_a_real_change_rebuilds(tmp_path, python, edit, printed, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Python misses an edit of the same size within a second.
    load = "import nock, mine; print(nock.load('mine', 'train')[0]['x'])"
    write(tmp_path, {"mine.py": BUILDER, "helper.py": HELPER, "number.txt": "5"})
    assert python(load, cwd=tmp_path) == "built\n10"
    write(tmp_path, edit)
    assert python(load, cwd=tmp_path) == printed


def define(value):
    cell = f"""
class Cell(nock.core.GeneratorBasedBuilder):
    VERSION = "1.0.0"
    def _info(self): return nock.core.DatasetInfo(builder=self, features={{"x": int}})
    def _split_generators(self, dl_manager): return {{"train": [(0, {{"x": {value}}})]}}
"""
    exec(cell, {"nock": nock, "__name__": "notebook"})


def test_a_builder_redefined_in_a_notebook_is_built_again():
    define(1)
    assert nock.load("cell", "train")[0]["x"] == 1
    define(2)
    with pytest.warns(UserWarning, match="stale"):
        assert nock.load("cell", "train", download=False)[0]["x"] == 1
    assert nock.load("cell", "train")[0]["x"] == 2
