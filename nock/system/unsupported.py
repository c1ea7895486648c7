"""Names of TensorFlow Datasets that nock leaves out, each with what to use in its place."""

from nock.errors import NockError

_PARTS = "Give a split as a list of nock.core.Part, and run it on an executor."
_SLICE = "Use a slice, such as split='train[:50%]', or nock.even_splits."
INSTEAD = {
    "nock.as_dataframe": "Use dataset.to_pandas().",
    "nock.beam": _PARTS,
    "nock.benchmark": "Use dataset.profile().",
    "nock.builder_cls": "Use type(nock.builder(name)).",
    "nock.builder_from_directory": "Use nock.load(name, data_dir=...), which needs no builder code.",
    "nock.data_source": "A Dataset can be indexed: use nock.load.",
    "nock.ImageFolder": "Use nock.load('path/to/folder').",
    "nock.ReadConfig": "Use dataset.shuffle(seed=...) and dataset.shard(...).",
    "nock.show_examples": "Use the command `nock show NAME`, or display the dataset in Jupyter.",
    "nock.split_for_jax_process": "Use dataset.distributed_batch or nock.even_splits.",
    "nock.core.BeamBasedBuilder": _PARTS,
    "nock.core.lazy_imports": "Import the library inside the function that uses it.",
    "nock.decode.make_decoder": "Use SkipDecoding, then dataset.map.",
    "nock.decode.PartialDecoding": "Use dataset.select.",
    "nock.features.Dataset": "Use Sequence.",
    "nock.features.FeatureConnector": "Combine the built-in features, and convert values in _generate_examples.",
    "nock.features.Translation": "Use a FeaturesDict with a Text for each language.",
    "nock.features.TranslationVariableLanguages": "Use Sequence({'language': Text(), 'translation': Text()}).",
    "nock.testing.DatasetBuilderTestCase": "Use nock.testing.check_builder.",
    "nock.testing.mock_data": "Use Dataset.from_arrays.",
    "nock.disable_progress_bar": "Set TQDM_DISABLE=1. Bars show only in a terminal or a notebook.",
    "nock.GenerateMode": "Use nock.download.GenerateMode.",
    "nock.percent": _SLICE,
    "nock.Split.subsplit": _SLICE,
    "nock.typing": "Use Python's own types.",
    "nock.units": "Use a number of bytes.",
    "nock.core.api_utils": "Remove the decorator, and use keyword-only arguments.",
    "nock.core.Experiment": "Leave it out of the Version.",
    "nock.core.get_tfds_path": "Use pathlib.Path(__file__).parent.",
    "nock.core.Path": "Use pathlib.Path.",
    "nock.features.Encoding": "Leave it out: tensors are stored as they are.",
    "nock.Dataset.as_numpy_iterator": "Use iter(dataset): its elements are NumPy values.",
    "nock.Dataset.make_one_shot_iterator": "Use iter(dataset).",
    "nock.Dataset.output_shapes": "Use dataset.element_spec, or call to_tf() first.",
    "nock.Dataset.output_types": "Use dataset.element_spec, or call to_tf() first.",
}


class _LeftOutError(NockError, AttributeError):
    pass


def missing(module: str, name: str) -> AttributeError:
    if advice := INSTEAD.get(f"{module}.{name}"):
        return _LeftOutError(f"nock does not support TFDS's {f'{module}.{name}'.removeprefix('nock.')}. {advice}")
    return AttributeError(f"{module!r} has no attribute {name!r}")


def refuse(module: str, name: str) -> object:
    raise missing(module, name)
