"""A user's own feature, written as TFDS has it."""

from __future__ import annotations

import abc
import dataclasses
from typing import Any

from nock.columns import Column, tree
from nock.features.feature import Feature
from nock.features.registry import export
from nock.features.types.containers import as_feature
from nock.features.types.tensor import Tensor


@export
@dataclasses.dataclass
class TensorInfo:
    shape: Any
    dtype: Any


@export
class FeatureConnector(abc.ABC):
    """Subclass it to convert values of your own kind. Every built-in feature counts as one.

    Stored data opens without its builder's code, so both `encode_example` and `decode_example` run when the dataset is
    prepared. What they give is stored as the tensors of `get_tensor_info`.
    """

    def __init__(self, *, doc: str | None = None) -> None:
        self.doc = doc

    @abc.abstractmethod
    def get_tensor_info(self) -> Any:
        """A `TensorInfo`, or a dict of them."""

    @abc.abstractmethod
    def encode_example(self, example_data: Any) -> Any:
        """What a builder yields, as arrays, numbers or text."""

    def decode_example(self, tfexample_data: Any) -> Any:
        return tfexample_data

    def as_stored_feature(self) -> Feature:
        return _Connected(self)


FeatureConnector.register(Feature)


class _Connected(Feature):
    def __init__(self, connector: FeatureConnector) -> None:
        tensors = tree.map_leaves(lambda info: Tensor(shape=info.shape, dtype=info.dtype), connector.get_tensor_info())
        self.connector, self.stored, self.doc = connector, as_feature(tensors), getattr(connector, "doc", None)
        self.type_name = self.stored.type_name

    @property
    def value_spec(self) -> Any:
        return self.stored.value_spec

    def encode_example(self, value: Any) -> Any:
        decoded = self.connector.decode_example(self.connector.encode_example(value))
        return self.stored.encode_example(
            tree.map_leaves(lambda each: each.numpy() if hasattr(each, "numpy") else each, decoded)
        )

    def filler(self) -> Any:
        return self.stored.filler()

    def join_encoded(self, encoded: list[Any]) -> Column:
        return self.stored.join_encoded(encoded)

    def decode_column(self, stored: Any) -> Column:
        return self.stored.decode_column(stored)

    def json_arguments(self) -> dict[str, Any]:
        return self.stored.json_arguments()
