"""Old module paths. A pickle names each class by its path, so those of a release must go on leading somewhere."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each old module, with the modules that now hold its names. All are within nock.
_HOMES = {
    **{name: f"columns.{name}" for name in ("arrow", "ragged", "spec", "tree")},
    **{f"core.{name}": f"store.{name}" for name in ("info", "splits", "version")},
    **{f"core.store.{name}": f"store.{name}" for name in ("reading", "shards")},
    **{f"core.downloads.{name}": f"download.{name}" for name in ("fetching", "manager", "resource")},
    **{f"features.{name}": f"features.types.{name}" for name in "audio class_label containers image tensor".split()},
    **dict.fromkeys(("core.downloads", "core.store", "datasets.files"), ""),
    "core.cache": "core.saving.cache",
    "core.store.bucket": "system.buckets",
    "core.store.folder": "system.folders",
    "datasets.files.builder": "importing.options importing.builder",
    "features.decoders": "decode.decoders",
    "features.text_feature": "features.types.text",
}
_RENAMED = {"Bucket": "BucketFolder", "Options": "ImportOptions"}


class _Importer:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        moved = name.startswith("nock.") and name.removeprefix("nock.") in _HOMES
        return ModuleSpec(name, self, is_package=True) if moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        def find(name: str) -> object:
            for home in _HOMES[module.__name__.removeprefix("nock.")].split():
                if found := vars(importlib.import_module(f"nock.{home}")).get(_RENAMED.get(name, name)):
                    return found
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = find


def install() -> None:
    sys.meta_path.append(_Importer())
