import weakref

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import nock
from nock import autodiff as ad
from tests.autodiff.cases import CASES

sizes = st.tuples(*[st.integers(1, 4)] * 3)
few = settings(max_examples=max(1, settings().max_examples // 10))


def arguments(name, size, seed=0):
    rng = np.random.default_rng([*size, seed])
    return [rng.normal(size=shape) for shape in CASES[name][0](*size)]


def slope(function, point, direction, step=1e-6):
    ahead, behind = (
        function(*[ad.Tensor(x + sign * step * d) for x, d in zip(point, direction, strict=True)]) for sign in (1, -1)
    )
    return (ahead.item() - behind.item()) / (2 * step)


@pytest.mark.parametrize("name", CASES)
@few
@given(sizes)
def test_first_and_second_gradients_match_finite_differences(name, size):
    point, direction, other = (arguments(name, size, seed) for seed in range(3))

    def along(function, vectors):
        gradient = ad.grad(function, range(len(point)))
        return lambda *at: sum((each * vector).sum() for each, vector in zip(gradient(*at), vectors, strict=True))

    def scalar(*at):
        out = CASES[name][1](*at)
        return ad.sin(out + np.arange(out.size).reshape(out.shape)).sum()

    for function in (scalar, along(scalar, other)):
        assert along(function, direction)(*point).item() == pytest.approx(
            slope(function, point, direction), rel=1e-4, abs=1e-5
        )


@pytest.mark.parametrize("name", CASES)
def test_float32_stays_float32(name):
    inputs = [ad.Tensor(each.astype(np.float32), True) for each in arguments(name, (2, 3, 4))]
    out = CASES[name][1](*inputs)
    out.sum().backward()
    assert {out.dtype, *[each.grad.dtype for each in inputs]} == {np.dtype(np.float32)}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
@few
@given(sizes)
def test_values_and_gradients_match_pytorch(name, size):
    import torch

    ours = [ad.Tensor(each, True) for each in arguments(name, size)]
    theirs = [torch.tensor(each.numpy(), requires_grad=True) for each in ours]
    found, expected = CASES[name][1](*ours), CASES[name][2](torch, *theirs)
    np.testing.assert_allclose(found.numpy(), expected.detach(), atol=1e-9)
    seed = np.random.default_rng(0).normal(size=found.shape)
    found.backward(seed), expected.backward(torch.tensor(seed))
    for own, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(own.grad.numpy(), other.grad, atol=1e-8)


@pytest.mark.slow
def test_a_long_chain_needs_no_recursion():
    x = y = ad.Tensor(np.float64(1), requires_grad=True)
    for _ in range(100_000):
        y = y * 1.00001
    y.backward()
    assert x.grad.item() == pytest.approx(1.00001**100_000)
    for _ in range(100_000):
        x = x + 1
    del x  # Nor does dropping a graph that was never walked.


def test_gradients_accumulate_and_the_graph_is_freed():
    w = ad.Tensor([1.0, 2.0], requires_grad=True)
    for _ in range(2):
        hidden = w * 3
        loss, watched = (hidden * hidden).sum(), weakref.ref(hidden)
        del hidden
        loss.backward()
        assert watched() is None
    assert w.grad.tolist() == [36, 72]
    with pytest.raises(nock.NockError, match="freed"):
        loss.backward()
    with ad.no_grad():
        assert not (w * 2).requires_grad


def test_softmax_is_stable():
    x = ad.Tensor([1000.0, 0.0, -np.inf], requires_grad=True)
    ad.logsumexp(x).backward()
    assert ad.softmax(x).tolist() == x.grad.tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("name", "attempt"),
    [
        ("matmul", ad.matmul),
        ("add", np.add),
        ("concatenate", lambda *both: ad.concatenate(both)),
        ("mse_loss", ad.nn.mse_loss),
    ],
)
def test_a_shape_mistake_names_the_operation_and_both_shapes(name, attempt):
    with pytest.raises(ValueError, match=rf"{name}.*\(2, 3\).*\(4, 5\)"):
        attempt(ad.Tensor(np.ones((2, 3))), ad.Tensor(np.ones((4, 5))))
