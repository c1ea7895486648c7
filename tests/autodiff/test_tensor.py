import numpy as np
import pytest

from nock import autodiff as ad


def test_printing():
    assert repr(ad.Tensor(3)) == "Tensor: shape=(), dtype=int32, numpy=3"
    assert str(ad.Tensor([1.5, 2])) == "Tensor: shape=(2,), dtype=float32, numpy=[1.5 2. ]"
    assert repr(ad.Tensor("hi")) == "Tensor: shape=(), dtype=string, numpy='hi'"


def test_text_is_indexed_and_compared():
    words = ad.Tensor(["map", "é\0", "batch"])
    assert words.shape == (3,) and words[1] == "é\0" and (words != "map").tolist() == [False, True, True]
    assert [word.item() for word in words] == ["map", "é\0", "batch"]
    with pytest.raises(TypeError):
        words * 2.0


def test_it_works_beside_numpy_without_a_copy():
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    tensor = ad.Tensor(array, requires_grad=True)
    assert (tensor.rank, tensor.ndim, tensor.device) == (2, 2, "cpu")
    assert np.shares_memory(np.asarray(tensor), array) and np.shares_memory(np.from_dlpack(tensor.detach()), array)
    result = np.ones((4, 2)) @ (np.float64(2) * tensor - np.ones(3))
    result.sum().backward()
    assert result.dtype == np.float32 and (tensor.grad.numpy() == 8).all()
    with pytest.raises(TypeError, match="no gradient"):
        np.arctan(tensor)


def test_to_categorical():
    assert ad.to_categorical([1], 4).tolist() == [[0, 1, 0, 0]]
    assert [ad.to_categorical(np.zeros(shape, int), 3).shape for shape in ((2, 2), (2, 1))] == [(2, 2, 3), (2, 3)]
    for label in (-1, 4):
        with pytest.raises(IndexError):
            ad.to_categorical([label], 4)
