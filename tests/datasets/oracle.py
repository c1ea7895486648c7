"""Runs TFDS's builders and nock's on the same fakes, and prints what differs for each dataset. Usage: FOLDER."""

import functools
import json
import sys
import warnings
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow_datasets as tfds
from etils import epath
from tensorflow_datasets.image_classification import mnist

import nock
from nock.columns import tree
from nock.download import archives
from tests.builders import plain, write
from tests.datasets import fakes, more_fakes

tfds.core.utils.gcs_utils._is_gcs_disabled = True
warnings.simplefilter("ignore")


class Downloads:
    def __init__(self, folder, sources):
        self.folder, self.files = folder, {url: each.file for each in sources for url in (each.url, *each.mirrors)}

    def _each(self, function, given):
        if isinstance(given, (dict, list, tuple)):
            return (
                {name: self._each(function, each) for name, each in given.items()}
                if isinstance(given, dict)
                else [self._each(function, each) for each in given]
            )
        return epath.Path(function(str(getattr(given, "url", None) or getattr(given, "path", given))))

    def download(self, urls):
        return self._each(lambda url: self.folder / self.files.get(url, url.rpartition("/")[2]), urls)

    def extract(self, paths):
        return self._each(lambda path: archives.extract(Path(path), self.folder / "out"), paths)

    def download_and_extract(self, urls):
        keeps = (
            {
                name
                for name, each in urls.items()
                if str(getattr(each, "extract_method", "")).endswith("NO_EXTRACT") and "SUN397" in each.url
            }
            if isinstance(urls, dict)
            else ()
        )
        paths = self.download(urls)
        return (
            {name: each if name in keeps else self.extract(each) for name, each in paths.items()}
            if keeps
            else self.extract(paths)
        )

    def iter_archive(self, path):
        return archives.members(Path(getattr(path, "path", path)))


def theirs(name, folder, sources):
    lists = {"tfds_split_files": {part: folder / f"sun397_tfds_{part}.txt" for part in ("tr", "va", "te")}}
    builder = tfds.builder(name, data_dir=folder / "tfds", **(lists if "sun397" in name else {}))
    splits, features = builder._split_generators(Downloads(folder, sources)), builder.info.features
    if isinstance(splits, list):
        splits = {each.name: builder._generate_examples(**each.gen_kwargs) for each in splits}
    rows = {
        str(split): [features.deserialize_example(features.serialize_example(row)) for _, row in list(own)]
        for split, own in splits.items()
    }
    return {
        split: [tree.map_leaves(lambda leaf: leaf.numpy(), row) for row in own] for split, own in rows.items()
    }, builder.info


def spelt(value):
    if getattr(value, "ndim", 0) == 3 and value.dtype == np.uint8:  # Spelling out every pixel would take minutes.
        return value.shape, zlib.crc32(np.ascontiguousarray(value))
    value = plain(np.asarray(value) if hasattr(value, "dtype") else value)
    return list(map(spelt, value)) if isinstance(value, list) else value.decode() if isinstance(value, bytes) else value


def columns(splits):
    """For each column, its values in each split.

    `rows` has them together, so that they must belong to the same rows.
    """
    found = {}
    for split, rows in splits.items():
        for row in rows:
            for path, leaf in tree.leaves(row):
                found.setdefault("/".join(path), []).append((split, repr(spelt(leaf))))
    return found


def differences(name, fake, folder):
    builder = nock.builder(name)
    ours = nock.testing.check_builder(
        type(builder), write(folder, fake.files), splits=fake.splits, config=builder.builder_config, allow_overlap=True
    )
    try:
        other, info = theirs(name, folder, builder.info.sources)
    except Exception as error:
        print(name, repr(error)[:300], file=sys.stderr)
        return ["source"]
    a, b = columns(ours), columns(other)
    differing = sorted(key for key in a | b if sorted(a.get(key, ())) != sorted(b.get(key, ())))
    same = sorted(a.keys() - set(differing))
    if sorted(zip(*[a[key] for key in same], strict=True)) != sorted(zip(*[b[key] for key in same], strict=True)):
        differing.append("rows")
    for key, feature in builder.info.features.items():
        names = getattr(feature, "json_arguments", dict)().get("names")
        differing += [f"{key}.names"] * bool(
            names and key in info.features and names != getattr(info.features[key], "names", None)
        )
    return differing


def with_own_count(read, path, _):
    return read(path, int.from_bytes(Path(path).read_bytes()[4:8], "big"))


found, known = {}, set(tfds.list_builders(with_community_datasets=False))
# These builders have the sizes of the real files written into them.
with (
    mock.patch("tensorflow_datasets.image_classification.cats_vs_dogs._NUM_CORRUPT_IMAGES", 1),
    mock.patch.multiple(
        mnist,
        _extract_mnist_images=functools.partial(with_own_count, mnist._extract_mnist_images),
        _extract_mnist_labels=functools.partial(with_own_count, mnist._extract_mnist_labels),
    ),
):
    for name, fake in (fakes.FAKES | more_fakes.MORE_FAKES).items():
        dataset, _, config = name.partition("/")
        if dataset in known and (not config or config in tfds.builder_cls(dataset).builder_configs):
            found[name] = differences(name, fake, Path(sys.argv[1], name))
print(json.dumps(found))
