"""`names.txt` lists all that nock offers. A released line may gain optional arguments, and is never removed.

To add to it, run this file with Python and read the difference.
"""

import enum
import inspect
from pathlib import Path

import nock
from nock import cli

LISTED = Path(__file__).with_name("names.txt")
# What other parts of nock ask of a feature, a decoder or a tensor. Users are promised none of it.
INTERNAL = set(
    """value_spec filler join_encoded json_arguments from_arguments encode_column encode_items decode_column
    rows_per_task stored_files before_build after_load shown_as blank_rows type_name from_files length_unit
    croissant_type child_features with_children map_children defer_encoder is_learning reading made_by
    is_streamed as_files begin_build end_build checks_on_reading after_fork decode_spans on_the_hub marks_pixels
    in_other_form draw_seed beside as_declared takes size_of resize_into reshaped pixels is_lossy samples rows
    in_channels as_stored_feature""".split()
)


def signature(function):
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    return str(inspect.Signature([each for each in parameters if each.name != "self"]))


def members(name, cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("nock.")]
    if issubclass(cls, enum.Enum):
        yield from (f"{name}.{member}" for member in cls.__members__)
        return
    made_by_nock = cls.__name__ in ("Dataset", "DatasetIterator", "DownloadManager", "SplitInfo")
    yield name + (signature(cls.__init__) if not made_by_nock and any("__init__" in vars(base) for base in own) else "")
    if cls.__module__.startswith("nock.datasets.") and hasattr(cls, "builder_configs"):
        yield from (f"{name}(config={config!r})" for config in cls.builder_configs)
        return
    for member in sorted({member for base in own for member in vars(base) if not member.startswith("_")} - INTERNAL):
        value = getattr(cls, member)
        yield f"{name}.{member}{signature(value) if inspect.isroutine(value) and callable(value) else ''}"


def offered(name, value, seen):
    if id(value) in seen:
        yield f"{name} = {seen[id(value)]}"
        return
    seen[id(value)] = name
    if inspect.ismodule(value):
        for member in value.__all__:
            yield from offered(f"{name}.{member}", getattr(value, member), seen)
    else:
        yield from (
            members(name, value)
            if inspect.isclass(value) and value.__module__.startswith("nock") and ".typing." not in name
            else [name + signature(value) if callable(value) and ".typing." not in name else name]
        )


def everything():
    yield from offered("nock", nock, {})
    yield from offered("iter(dataset)", type(iter(nock.Dataset.from_arrays([1]))), {})
    for name in cli.COMMANDS:
        flags = (
            flag for each in cli.main.get_command(None, name).params for flag in (*each.opts, *each.secondary_opts)
        )
        yield f"$ nock {name} {' '.join(flags)}"


def test_the_public_names_are_those_listed():
    assert list(everything()) == LISTED.read_text("utf-8").splitlines()


if __name__ == "__main__":
    LISTED.write_text("\n".join(everything()) + "\n", "utf-8")
