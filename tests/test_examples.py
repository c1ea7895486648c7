import re

import pytest

from tests.conftest import ROOT


def accuracy(python, script, *arguments):
    printed = python("import runpy, sys; runpy.run_path(sys.argv.pop(1))", ROOT / "examples" / script, *arguments)
    return float(re.fullmatch(r"Test accuracy: ([\d.]+)%", printed)[1])


@pytest.mark.slow
def test_the_demo_needs_no_network(python):
    assert accuracy(python, "mlp.py", "digits") >= 95


@pytest.mark.slow
@pytest.mark.parametrize(("script", "goal"), [("mlp.py", 97.8), ("cnn.py", 98.8), ("imdb.py", 86)])
def test_an_example_reaches_its_goal(real, python, script, goal):
    assert accuracy(python, script) >= goal
