"""Layers and losses. Weights are float32, and a layer's `seed` fixes them; so does `manual_seed` for all layers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nock.autodiff import elementwise, randomness, reductions, windows
from nock.autodiff.losses import binary_cross_entropy, cross_entropy, masked_mean, mse_loss
from nock.autodiff.module import Module
from nock.autodiff.products import affine, rows
from nock.autodiff.tensor import Tensor, as_floats, as_tensor, assign
from nock.errors import InvalidTypeError, InvalidValueError, OutOfBoundsError, whole_number

__all__ = [
    "GELU",
    "AvgPool2d",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "LayerNorm",
    "Linear",
    "MaxPool2d",
    "Module",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Tanh",
    "binary_cross_entropy",
    "cross_entropy",
    "masked_mean",
    "mse_loss",
]


def _weights(shape: tuple[int, ...], seed: int | None) -> Tensor:
    """Uniform, with a variance of one over the number of inputs to each output."""
    bound = math.sqrt(3 / math.prod([whole_number("A layer's size", size, 1) for size in shape][:-1]))
    return Tensor(np.random.default_rng(randomness.draw(seed)).uniform(-bound, bound, shape).astype(np.float32), True)


def _filled(size: int, value: float) -> Tensor:
    return Tensor(np.full(size, value, np.float32), True)


class Sequential(Module):
    """Modules or plain functions, each applied to the result of the one before."""

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        if not all(map(callable, layers)):
            raise InvalidTypeError("Sequential takes each layer as an argument: write Sequential(*layers).")
        self.layers = list(layers)

    def __getitem__(self, index: int) -> Any:
        return self.layers[index]

    def forward(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x


class Linear(Module):
    """`x @ weight + bias`, over the last axis."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True, *, seed: int | None = None) -> None:
        self.weight = _weights((in_features, out_features), seed)
        self.bias = _filled(out_features, 0) if bias else None

    def forward(self, x: Any) -> Tensor:
        x, weight = as_floats(x, self.weight)
        if x.shape[-1:] != weight.shape[:1]:
            raise InvalidValueError(
                f"Linear cannot take {x.shape} with weights of {weight.shape}: matmul's inner sizes must agree."
            )
        out = affine(rows(x), weight, self.bias)
        return out if x.ndim == 2 else out.reshape((*x.shape[:-1], weight.shape[1]))


class Conv2d(Module):
    """Convolution of (batch, height, width, channels). `padding` is a number, a pair, "valid" or "same"."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        *,
        bias: bool = True,
        seed: int | None = None,
    ) -> None:
        self.weight = _weights((*windows.pair("kernel_size", kernel_size), in_channels, out_channels), seed)
        self.bias = _filled(out_channels, 0) if bias else None
        self.stride, self.padding = stride, padding

    def forward(self, x: Any) -> Tensor:
        return windows.conv2d(x, self.weight, self.bias, stride=self.stride, padding=self.padding)


class _Pool(Module):
    def __init__(self, kernel_size: Any = 2, stride: Any = None) -> None:
        self.kernel_size, self.stride = kernel_size, stride


class MaxPool2d(_Pool):
    """The largest value of each window."""

    def forward(self, x: Any) -> Tensor:
        return windows.max_pool2d(x, self.kernel_size, self.stride)


class AvgPool2d(_Pool):
    """The mean of each window."""

    def forward(self, x: Any) -> Tensor:
        return windows.avg_pool2d(x, self.kernel_size, self.stride)


class Embedding(Module):
    """A vector for each id. That of `padding_idx` is zero, and is never trained."""

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None, *, seed: int | None = None
    ) -> None:
        shape = whole_number("num_embeddings", num_embeddings, 1), whole_number("embedding_dim", embedding_dim, 1)
        table = np.random.default_rng(randomness.draw(seed)).normal(0, 0.05, shape).astype(np.float32)
        if padding_idx is not None:
            if whole_number("padding_idx", padding_idx, 0) >= num_embeddings:
                raise OutOfBoundsError(f"padding_idx, {padding_idx}, is outside the {num_embeddings} ids.")
            table[padding_idx] = 0
        self.weight, self.padding_idx = Tensor(table, True), padding_idx

    def forward(self, ids: Any) -> Tensor:
        ids = np.asarray(ids)
        if ids.dtype.kind not in "iu":
            raise InvalidTypeError(f"Embedding takes integer ids, not {ids.dtype}.")
        outside = (ids < 0) | (ids >= len(self.weight))
        if outside.any():
            raise OutOfBoundsError(f"Embedding met the id {ids[outside][0]}, and has {len(self.weight)} ids.")
        vectors = self.weight[ids]
        return (
            vectors if self.padding_idx is None else elementwise.masked(vectors, (ids != self.padding_idx)[..., None])
        )


class Dropout(Module):
    """While training, zeroes each value with probability `p` and scales up the rest."""

    def __init__(self, p: float = 0.5, *, seed: int | None = None) -> None:
        if not 0 <= p < 1:
            raise InvalidValueError(f"Dropout's p must be at least 0 and below 1, not {p}.")
        # The seed and the number of masks drawn are a tensor, so that they are saved with the weights.
        self.p, self.draws = p, Tensor(np.array([randomness.draw(seed), 0], np.int64))

    def forward(self, x: Any) -> Tensor:
        if not self.training or not self.p:
            return as_tensor(x)
        (x,) = as_floats(x)
        keep = np.random.default_rng(self.draws.tolist()).random(x.shape, np.float32) >= self.p
        assign(self.draws, self.draws.numpy() + np.array([0, 1]))
        return x * (keep * x.dtype.type(1 / (1 - self.p)))  # type: ignore[no-any-return]


class LayerNorm(Module):
    """Scales the last axis to mean 0 and variance 1, and then by weights of its own."""

    def __init__(self, size: int, eps: float = 1e-5) -> None:
        self.weight, self.bias, self.eps = _filled(whole_number("size", size, 1), 1), _filled(size, 0), eps

    def forward(self, x: Any) -> Tensor:
        x, weight = as_floats(x, self.weight)
        if x.shape[-1:] != weight.shape:
            raise InvalidValueError(f"LayerNorm cannot take {x.shape} with weights of {weight.shape}.")
        return (x - x.mean(-1, True)) / elementwise.sqrt(reductions.var(x, -1, True) + self.eps) * weight + self.bias  # type: ignore[no-any-return]


class Flatten(Module):
    """Joins all axes but the first."""

    def forward(self, x: Any) -> Tensor:
        return as_tensor(x).flatten(1)


class ReLU(Module):
    """`relu` as a layer."""

    forward = staticmethod(elementwise.relu)


class GELU(Module):
    """`gelu` as a layer."""

    forward = staticmethod(elementwise.gelu)


class Sigmoid(Module):
    """`sigmoid` as a layer."""

    forward = staticmethod(elementwise.sigmoid)


class Tanh(Module):
    """`tanh` as a layer."""

    forward = staticmethod(elementwise.tanh)
