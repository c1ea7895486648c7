"""The features that TFDS builds from sequences and dicts."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from nock.features.feature import Feature, FeatureError
from nock.features.registry import export, register
from nock.features.types.containers import FeaturesDict, Sequence
from nock.features.types.text import Text


@export
class Encoding(enum.Enum):
    """How TFDS packs a tensor. nock stores every tensor exactly and as it is read, whichever is given."""

    NONE, BYTES, ZLIB = "none", "bytes", "zlib"


@export
@dataclasses.dataclass
class Documentation:
    """A feature's `doc`. It is stored as text."""

    desc: str | None = None
    value_range: str | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, [self.desc, self.value_range and f"Range: {self.value_range}"]))


@register
class Dataset(Sequence):
    """Rows within a row, such as the steps of an episode. They may be a generator, and are read as a `Sequence` is."""

    def with_children(self, change: Callable[[str, Feature], Feature]) -> Feature:
        return Dataset(change("", self.feature), self.length, doc=self.doc)


@register
class Translation(FeaturesDict):
    """A text in each of the `languages`."""

    def __init__(
        self, languages: Iterable[str], encoder: Any = None, encoder_config: Any = None, *, doc: str | None = None
    ) -> None:
        given = list(languages)
        own = [each if isinstance(each, (list, tuple)) else [each] * len(given) for each in (encoder, encoder_config)]
        super().__init__({name: Text(*options) for name, *options in zip(given, *own, strict=True)}, doc=doc)

    @property
    def languages(self) -> list[str]:
        return sorted(self)

    @classmethod
    def from_arguments(cls, **arguments: Any) -> Feature:
        made = cls.__new__(cls)
        vars(made).update(vars(FeaturesDict.from_arguments(**arguments)))
        return made


@register
class TranslationVariableLanguages(Sequence):
    """Written as a dict from some languages to a text or several. Read as `language` and `translation`, sorted."""

    def __init__(self, languages: Iterable[str] | None = None, *, doc: str | None = None) -> None:
        super().__init__({"language": Text(), "translation": Text()}, doc=doc)
        self.languages = sorted(set(languages)) if languages else None
        self.num_languages = len(self.languages) if self.languages else None

    def encode_example(self, value: Any) -> Any:
        if not isinstance(value, Mapping) or value.keys() == {"language", "translation"}:
            return super().encode_example(value)
        if strange := value.keys() - set(self.languages or value):
            raise FeatureError(f"the language {min(strange)!r} is not one of {self.languages}.")
        pairs = sorted((name, text) for name, own in value.items() for text in ([own] if isinstance(own, str) else own))
        return super().encode_example([{"language": name, "translation": text} for name, text in pairs])

    def json_arguments(self) -> dict[str, Any]:
        return {"languages": self.languages}

    @classmethod
    def from_arguments(cls, **arguments: Any) -> Feature:
        return cls(**arguments)
