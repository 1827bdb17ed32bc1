"""`check_gradients` reports wrong gradients. test_layers.py runs it on correct ones."""

import numpy as np
import pytest
from positional_cbow import PositionalCBOW

from w2v_xp import ArrayError, MatMul, get_xp
from w2v_xp.nn.gradient_check import check_gradients


class Faulty(MatMul):
    def backward(self, dout):
        dx = super().backward(dout)
        self.grads[0] *= self.factors[0]
        return dx * self.factors[1]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("factors", "name"),
    [
        ((1.03, 1), r"params\[0\]"),
        ((0, 1), "params"),
        ((np.nan, 1), "params"),
        ((1, -1), "the first"),
    ],
)
def test_a_wrong_gradient_is_named_and_the_weights_are_restored(device, dtype, factors, name):
    W, x = np.random.default_rng(0).normal(size=(2, 3, 3)).astype(dtype)
    layer = Faulty(device.put(W.copy()))
    layer.factors = factors
    with pytest.raises(ArrayError, match=f"numerical gradient of {name}"):
        check_gradients(layer, device.put(x))
    assert bool(device.xp.all(layer.params[0] == device.put(W)))


@pytest.mark.parametrize("batch_size", [5, 300])
def test_a_custom_model_that_samples_negatives_passes(device, batch_size):
    random = np.random.default_rng(0)
    model = PositionalCBOW(np.arange(1, 21), size=8, window=2, device=device)
    for param in model.params:
        param[...] = device.put(random.normal(0, 0.5, param.shape).astype("f"))
    contexts, target = (
        random.integers(-1, 20, (batch_size, 4)),
        random.integers(20, size=batch_size),
    )
    assert check_gradients(model, device.put(contexts), device.put(target)) < 0.005


class Relu:
    """Modifies its arguments in place, and has a discontinuous gradient."""

    def __init__(self, slope=1):
        self.params, self.grads, self.slope = [], [], slope

    def forward(self, x):
        self.mask = get_xp(x).astype(x > 0, x.dtype)
        x *= self.mask
        return x

    def backward(self, dout):
        dout *= self.mask
        dout *= self.slope
        return dout


@pytest.mark.parametrize("scale", [1, 0.01])
def test_relu_is_accepted_unless_its_gradient_is_wrong(device, scale):
    x = device.put(np.random.default_rng(0).normal(0, scale, (64, 100)).astype("f4"))
    assert check_gradients(Relu(), x) < 0.01
    with pytest.raises(ArrayError, match="the first input"):
        check_gradients(Relu(slope=1.05), x)


def test_a_gradient_of_the_wrong_shape_is_rejected():
    layer = MatMul(np.ones((3, 2)))
    layer.backward = lambda dout: dout
    with pytest.raises(ArrayError, match=r"first input must have its shape \(4, 3\), got \(4, 2\)"):
        check_gradients(layer, np.ones((4, 3)))
