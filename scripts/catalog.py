"""Writes docs/catalog.md from the builders."""

from pathlib import Path

import nock
from nock.datasets import CATALOG
from nock.system.messages import size

# What tests/datasets/test_catalog.py prepares from real data.
PROVEN = {
    **dict.fromkeys(("digits", "fashion_mnist", "mnist", "tiny_shakespeare"), "real files"),
    **dict.fromkeys(("imdb_reviews", "spoken_digit"), "real data, from a repacked archive"),
    "gsm8k": "real files, but `train_socratic` from a fake",
}
INTRODUCTION = """# The catalog

<!-- Written by scripts/catalog.py. -->

Every file is pinned by its SHA-256. Hashes, sizes and URLs are those that TensorFlow Datasets records, and no URL has
been tried. A dataset marked "a fake only" has been prepared from a tiny file in the publisher's layout, never from the
real one. If the real files give other split sizes than those below, prepare fails.

The data belongs to its publishers. Check a licence at its homepage before you rely on it.

| Dataset | Download | Prepared from |
|---|--:|---|
"""


def section(builder):
    info, kind = builder.info, type(builder)
    configs = {name: kind(config=name).info for name in builder.builder_configs} or {None: info}
    lines = [f"## {info.name}", "", info.description, ""]
    for name, each in configs.items():
        title = "Splits" if name is None else f"`{name}`{' (default)' * (name == info.config_name)}"
        lines.append(
            f"- {title}: {', '.join(f'{split} {sizes.num_examples:,}' for split, sizes in each.splits.items())}"
        )
    features = ", ".join(f"`{name}` ({feature.type_name})" for name, feature in info.features.items())
    credits = {
        "Features": features,
        "Homepage": f"<{info.homepage}>",
        "Licence": info.license,
        "Citation": info.citation,
    }
    return "\n".join([*lines, *[f"- {key}: {value}" for key, value in credits.items()], ""])


def page():
    builders = [nock.builder(name) for name in sorted(CATALOG)]
    rows = [
        f"| [{each.name}](#{each.name}) | {size(sum(source.size for source in each._info().sources))} | "
        f"{PROVEN.get(each.name, 'a fake only')} |\n"
        for each in builders
    ]
    return INTRODUCTION + "".join(rows) + "\n" + "\n".join(map(section, builders))


if __name__ == "__main__":
    (Path(__file__).parent.parent / "docs" / "catalog.md").write_text(page(), "utf-8")
