"""Names of TensorFlow Datasets that nock leaves out, each with what to use in its place."""

from nock.errors import NockError

_PARTS = "Give a split as a list of nock.core.Part, and run it on an executor."
_SLICE = "Use a slice, such as split='train[:50%]', or nock.even_splits."
INSTEAD = {
    "nock.beam": _PARTS,
    "nock.benchmark": "Use dataset.profile().",
    "nock.ReadConfig": "Use dataset.shuffle(seed=...) and dataset.shard(...).",
    "nock.core.BeamBasedBuilder": _PARTS,
    "nock.decode.make_decoder": "Use SkipDecoding, then dataset.map.",
    "nock.testing.DatasetBuilderTestCase": "Use nock.testing.check_builder.",
    "nock.disable_progress_bar": "Set TQDM_DISABLE=1. Bars show only in a terminal or a notebook.",
    "nock.GenerateMode": "Use nock.download.GenerateMode.",
    "nock.percent": _SLICE,
    "nock.Split.subsplit": _SLICE,
    "nock.units": "Use a number of bytes.",
    "nock.core.api_utils": "Remove the decorator, and use keyword-only arguments.",
    "nock.core.BeamMetadataDict": "Use nock.core.MetadataDict.",
    "nock.core.dataset_builders": "Subclass nock.core.GeneratorBasedBuilder, and parse the files in it.",
    "nock.core.tfds_path": "Use pathlib.Path(__file__).parent.",
    "nock.features.OpticalFlow": "Use Tensor(shape=(None, None, 2), dtype=np.float32).",
    "nock.visualization": "Use `nock show`, and a plain dict for metadata.",
    "nock.core.Experiment": "Leave it out of the Version.",
    "nock.core.get_tfds_path": "Use pathlib.Path(__file__).parent.",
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
