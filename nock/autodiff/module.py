"""`Module`: a function with weights."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from nock.autodiff.tensor import Tensor, assign
from nock.errors import InvalidValueError

_Module = TypeVar("_Module", bound="Module")


class Module:
    """A subclass defines `forward`. Its parts are the tensors and modules in its attributes, lists and dicts."""

    training = True

    def forward(self, *inputs: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward.")

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        return self.forward(*inputs, **options)

    def _parts(self) -> Iterator[tuple[str, Any]]:
        """Each module and tensor within, once, in the order they were set."""
        seen: set[int] = set()
        waiting: list[tuple[str, Any]] = [("", self)]
        while waiting:
            name, part = waiting.pop()
            if id(part) not in seen:
                seen.add(id(part))
                if isinstance(part, (Module, Tensor)):
                    yield name, part
                inner = vars(part) if isinstance(part, Module) else part
                inner = dict(enumerate(inner)) if isinstance(inner, (list, tuple)) else inner
                if isinstance(inner, dict):
                    waiting += [(f"{name}.{key}".lstrip("."), child) for key, child in reversed(inner.items())]

    def named_parameters(self) -> dict[str, Tensor]:
        return {name: part for name, part in self._tensors().items() if part.requires_grad}

    def _tensors(self) -> dict[str, Tensor]:
        return {name: part for name, part in self._parts() if isinstance(part, Tensor) and part.made_by is None}

    def parameters(self) -> list[Tensor]:
        """The tensors to train."""
        return list(self.named_parameters().values())

    def zero_grad(self) -> None:
        for parameter in self.parameters():
            parameter.grad = None

    def train(self: _Module, mode: bool = True) -> _Module:
        """Turns dropout on, here and in every module within."""
        for _, part in self._parts():
            if isinstance(part, Module):
                part.training = mode
        return self

    def eval(self: _Module) -> _Module:
        """Turns dropout off."""
        return self.train(False)

    def state_dict(self) -> dict[str, np.ndarray]:
        """A copy of every tensor, trained or not, by name."""
        return {name: tensor.numpy().copy() for name, tensor in self._tensors().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Takes all of a state, or, if any of it does not fit, none."""
        tensors = self._tensors()
        if tensors.keys() != state.keys():
            missing, extra = sorted(tensors.keys() - state.keys()), sorted(state.keys() - tensors.keys())
            raise InvalidValueError(f"This state is another model's: it lacks {missing} and has {extra} besides.")
        for name, tensor in tensors.items():
            if np.shape(state[name]) != tensor.shape:
                raise InvalidValueError(
                    f"{name} has shape {tensor.shape} here, and {np.shape(state[name])} in the state."
                )
        for name, tensor in tensors.items():
            assign(tensor, np.array(state[name], tensor.dtype))

    def __repr__(self) -> str:
        parts = ((name, part) for name, part in self._parts() if isinstance(part, Tensor) and part.requires_grad)
        return f"{type(self).__name__}({', '.join(f'{name}={part.shape}' for name, part in parts)})"
