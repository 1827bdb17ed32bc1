"""Each optimizer against its rule as published, written here on plain numbers."""

import math

import numpy as np
import pytest

from w2v_xp import (
    SGD,
    AdaGrad,
    Adam,
    ArrayError,
    Momentum,
    Nesterov,
    OptionError,
    RMSprop,
    RowGradient,
    to_cpu,
)
from w2v_xp.nn.gradients import clip_grads
from w2v_xp.nn.optimizers import OPTIMIZERS


def compute_slope(x):
    return 3 * x - 1


def run_reference(name, x, steps):
    """Where the weight is after each step on a parabola, at rate 0.1."""
    v = m = h = 0
    for t in range(1, steps + 1):
        g = compute_slope(x)
        if name == "sgd":
            x -= 0.1 * g
        elif name in {"momentum", "nesterov"}:  # Sutskever et al. (2013), equations 1 to 4
            v = 0.9 * v - 0.1 * compute_slope(x + 0.9 * v if name == "nesterov" else x)
            x += v
        elif name == "adam":
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            x -= 0.1 * m / (1 - 0.9**t) / (math.sqrt(v / (1 - 0.999**t)) + 1e-8)
        else:
            h = h + g * g if name == "adagrad" else 0.99 * h + 0.01 * g * g
            x -= 0.1 * g / (math.sqrt(h) + 1e-7)
        yield x + 0.9 * v if name == "nesterov" else x  # Nesterov stores the look-ahead point


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_the_published_rule(device, name, sparse):
    optimizer, weights = OPTIMIZERS[name](np.float64(0.1)), device.put(np.full((3, 1), 2, "f"))
    for expected in run_reference(name, 2.0, 6):
        g = compute_slope(weights)
        if sparse:  # row 1 in two parts; rows 0 and 2 not at all
            g = RowGradient(
                (3, 1), device.put([1, 1]), g[1:2, :] * device.put(np.array([[0.25], [0.75]], "f"))
            )
        optimizer.update([weights], [g])
        assert to_cpu(weights).ravel() == pytest.approx(
            [2, expected, 2] if sparse else [expected] * 3, abs=1e-5
        )
    assert all(array.dtype == device.xp.float32 for array in optimizer.state[0])


def test_a_float64_gradient_promotes_nothing(device):
    weights, optimizer = device.put(np.ones(2, "f")), Adam()
    optimizer.update([weights], [device.put(np.ones(2))])
    assert all(array.dtype == device.xp.float32 for array in [weights, *optimizer.state[0]])


def test_shared_weights_get_one_update_and_equal_weights_separate_updates(device):
    shared, equal, ones = (device.put(np.full((2, 2), value, "f")) for value in (0, 0, 1))
    Adam(0.1).update([shared, shared, equal], [3 * ones, -ones, -ones])
    assert to_cpu(shared) == pytest.approx(np.full((2, 2), -0.1))
    assert to_cpu(equal) == pytest.approx(np.full((2, 2), 0.1))


def test_a_transposed_view_is_shared_too():
    weights, grad = np.zeros((2, 3), "f"), np.arange(1, 7, dtype="f").reshape(2, 3)
    Adam(0.1).update([weights, weights.T], [grad, grad.T])
    assert weights == pytest.approx(np.full((2, 3), -0.1))


def test_clipping_counts_repeated_rows_once(device):
    sparse = RowGradient((3, 1), device.put([2, 2]), device.put(np.array([[1], [2]], "f")))
    dense = device.put(np.array([4], "f"))
    clip_grads([sparse, dense], 10)
    assert float(dense[0]) == 4
    clip_grads([sparse, dense], 1)
    assert [*np.asarray(sparse).ravel(), float(dense[0])] == pytest.approx([0, 0, 0.6, 0.8])


def test_assigned_totals_are_not_summed_again(device):
    grad = RowGradient((3, 1), device.put([2, 0, 2]), device.put(np.array([[1], [5], [2]], "f")))
    grad.assign_totals(*grad.compute_totals())
    assert to_cpu(grad.dense()).ravel().tolist() == [5, 0, 3]
    assert np.asarray(RowGradient(grad.shape, grad.ids, grad.rows)).ravel().tolist() == [5, 0, 3]


def test_state_is_not_reused_for_another_model():
    optimizer = Momentum()
    optimizer.update([np.zeros(2)], [np.ones(2)])
    with pytest.raises(ArrayError, match="one per model"):
        optimizer.update([np.zeros(3)], [np.ones(3)])


@pytest.mark.parametrize(
    "make",
    [
        lambda: SGD(-1),
        lambda: AdaGrad(math.nan),
        lambda: Nesterov(momentum=1),
        lambda: RMSprop("0.1"),
    ],
)
def test_bad_settings(make):
    with pytest.raises(OptionError, match="must be a number"):
        make()
