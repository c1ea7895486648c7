import json
from collections import Counter, defaultdict

import pytest

import nock
from tests.builders import make, write

TRAIN = "text,label\na,x\nb,x\na,x\n ,x\nc,x\nc,y\n"


def test_each_kind_is_found_with_its_rows(cli, tmp_path):
    write(tmp_path, {"train.csv": TRAIN, "test.csv": "text,label\nd,y\nb,x\n"})
    report = json.loads(cli("audit", tmp_path, "--label", "label", "--json", "--strict", status=1).stdout)
    assert {each["kind"]: each["groups"] for each in report["findings"]} == {
        "duplicates": [{"train": [0, 2]}],
        "shared": [{"train": [1], "test": [1]}],
        "conflicts": [{"train": [4, 5]}],
        "imbalance": [],
        "empty": [{"train": [3]}],
    }
    assert "train 1; test 1" in cli("audit", tmp_path, "--label", "label").stdout


def test_clean_data_passes_and_nested_values_are_told_apart(cli):
    values = [[["a", "b"]], [["a"], ["b"]], [["ab"]], [["a", None]], [["a", ""]]]
    feature = nock.features.Sequence(nock.features.Sequence(nock.features.Optional(nock.features.Text())))
    builder = make({"x": feature}, {"train": [(key, {"x": value}) for key, value in enumerate(values)]})
    assert "Nothing was found" in cli("audit", builder.name, "--strict").stdout


@pytest.mark.parametrize("name", ["imdb_reviews", "mnist"])
@pytest.mark.slow
def test_real_findings_match_an_independent_count(real, cli, name):
    seen, labels = {}, defaultdict(set)
    for split, (inputs, ids) in nock.load(name, as_supervised=True, batch_size=-1).items():
        keys = [each if isinstance(each, str) else each.tobytes() for each in inputs]
        seen[split] = Counter(zip(keys, ids.tolist(), strict=True))
        for key, label in seen[split]:
            labels[key] |= {label} - {-1}
    trained = {key for key, _ in seen["train"]}
    found = Counter(
        {
            (each["kind"], *each["splits"]): each["count"]
            for each in json.loads(cli("audit", name, "--json").stdout)["findings"]
        }
    )
    assert all(found["duplicates", split] == counts.total() - len(counts) for split, counts in seen.items())
    assert found["shared", "train", "test"] == sum(count for (key, _), count in seen["test"].items() if key in trained)
    assert sum(count for key, count in found.items() if key[0] == "conflicts") == sum(
        len(each) > 1 for each in labels.values()
    )


def test_a_row_with_nan_is_not_called_empty(cli):
    rows = [(0, {"x": [1, float("nan")]}), (1, {"x": [2]})]
    builder = make({"x": nock.features.Sequence(float)}, {"train": rows})
    (finding,) = json.loads(cli("audit", builder.name, "--json").stdout)["findings"]
    assert finding["kind"] == "nan" and len(finding["groups"][0]["train"]) == 1
