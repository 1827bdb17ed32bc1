"""Comparing the gradients of a layer or a model with finite differences."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import ModuleType

import numpy as np

from w2v_xp.backend import Array, Device, find_device, to_cpu
from w2v_xp.backend.checks import require_on_device
from w2v_xp.errors import ArrayError
from w2v_xp.nn.base import Network
from w2v_xp.nn.gradients import RowGradient, merge_shared
from w2v_xp.nn.layers import Layer

DIRECTION_COUNT = 4
QUADRATURE_POINTS = (16, 256)
ROUNDING_ULPS = 4  # the rounding error that is allowed in the output of `forward`
GENERATOR_DEPTH = 6  # model.layers[i].sampler.random.host is 5 references away


def check_gradients(layer: Layer | Network, *inputs: Array, tolerance: float = 0.01) -> float:
    """Check `backward` against central differences of `forward`, along a few random directions.

    It checks the gradient of each of `params`, and that of the first input if `backward` returns
    one. Every call of `forward` gets the same negative samples, and the weights are restored.
    Start from random weights: a matrix of zeros makes the gradients before it zero, right or wrong.

    Args:
        layer: A layer or a model, with `params`, `grads`, `forward` and `backward`.
        *inputs: The arguments of `forward`.
        tolerance: The largest acceptable relative error. With float64 weights it can be 1e-6.

    Returns:
        The largest relative error.

    Raises:
        ArrayError: A gradient is wrong, or there is none to check.

    Example:
        >>> from w2v_xp import MatMul
        >>> check_gradients(MatMul(np.ones((3, 2))), np.eye(3)) < 1e-6
        True
    """
    forward: Callable[..., Array] = layer.forward  # type: ignore[union-attr]
    device = find_device(*layer.params or inputs[:1])
    xp, random = device.xp, np.random.default_rng(0)
    states = [(generator, generator.state) for generator in _find_generators(layer)]
    with device.activate():
        arrays = [xp.asarray(require_on_device(x, device), copy=True) for x in inputs]

        def run_forward() -> np.ndarray:
            for generator, state in states:
                generator.state = state
            # A layer may modify its arguments in place, as the textbook's `Relu` does with `dout`.
            return to_cpu(forward(*(xp.asarray(x, copy=True) for x in arrays))).copy()

        output = run_forward()
        dout = random.uniform(0.5, 1.5, output.shape).astype(output.dtype)

        def run_backward() -> dict[str, tuple[Array, Array]]:
            dx = layer.backward(device.put(dout.copy()))  # type: ignore[union-attr]
            pairs = {
                f"params[{[id(p) for p in layer.params].index(id(param))}]": (param, grad)
                for param, grad in zip(*merge_shared(layer.params, layer.grads), strict=True)
            }
            if hasattr(dx, "shape") and xp.isdtype(arrays[0].dtype, "real floating"):
                pairs["the first input"] = arrays[0], dx
            return pairs

        def compute_gradient(name: str) -> np.ndarray:
            run_forward()
            array, grad = run_backward()[name]
            return _to_dense(name, grad, array.shape)

        pairs = run_backward()
        if not pairs:
            raise ArrayError("no gradient to check: params is empty and backward returns None")
        grads = {name: _to_dense(name, grad, array.shape) for name, (array, grad) in pairs.items()}
        errors = {
            name: _measure_error(
                lambda: run_forward() * dout,
                partial(compute_gradient, name),
                array,
                grads[name],
                tolerance,
            )
            for name, (array, _) in pairs.items()
        }
    if failures := [f"{name} by {e:.2g}" for name, e in errors.items() if not e <= tolerance]:
        raise ArrayError(
            f"backward differs from the numerical gradient of {', '.join(failures)} "
            f"(relative error, with tolerance={tolerance:g})"
        )
    return max(errors.values())


def _to_dense(name: str, grad: Array, shape: tuple[int, ...]) -> np.ndarray:
    values = np.array(to_cpu(grad.dense() if isinstance(grad, RowGradient) else grad))
    if values.shape != shape:
        raise ArrayError(f"the gradient of {name} must have its shape {shape}, got {values.shape}")
    return values


def _measure_error(
    compute_losses: Callable[[], np.ndarray],
    compute_gradient: Callable[[], np.ndarray],
    array: Array,
    grad: np.ndarray,
    tolerance: float,
) -> float:
    """The relative error of `grad`'s directional derivatives, beyond rounding errors.

    A finite difference is the mean derivative over its interval. That differs from the derivative
    at the centre if the gradient is discontinuous, as ReLU's is, and float32 allows no shorter
    interval. So a mismatch is measured again, with the gradient averaged over the interval.
    """
    initial, put = to_cpu(array).copy(), find_device(array).put
    losses = compute_losses()
    epsilon = max(float(np.finfo(values.dtype).eps) for values in (initial, losses))
    step = epsilon ** (1 / 3)
    rounding = ROUNDING_ULPS * epsilon * np.linalg.norm(losses) / step
    directions = np.random.default_rng(1).standard_normal((DIRECTION_COUNT, *initial.shape))

    def evaluate_at(compute: Callable[[], np.ndarray], offset: np.ndarray) -> np.ndarray:
        array[...] = put(np.asarray(initial + step * offset, initial.dtype))
        return compute().astype(np.float64)

    def compare_gradients(grads: Iterable[np.ndarray | float]) -> float:
        analytical = [np.sum(g * d) for g, d in zip(grads, directions, strict=True)]
        difference = np.maximum(np.abs(np.subtract(numerical, analytical)).max() - rounding, 0)
        return float(difference and difference / np.abs([numerical, analytical]).max())

    try:
        numerical = [
            np.sum(evaluate_at(compute_losses, d) - evaluate_at(compute_losses, -d)) / (2 * step)
            for d in directions
        ]
        error = compare_gradients([grad] * DIRECTION_COUNT)
        for count in QUADRATURE_POINTS if error > tolerance else ():
            midpoints = (2 * np.arange(count) + 1) / count - 1
            previous, error = (
                error,
                compare_gradients(
                    sum(evaluate_at(compute_gradient, t * d) for t in midpoints) / count
                    for d in directions
                ),
            )
            if not tolerance < error < 0.8 * previous:  # a wrong gradient does not converge
                return min(previous, error)
        return error
    finally:
        array[...] = put(initial)


def _find_generators(
    value: object, depth: int = GENERATOR_DEPTH
) -> Iterator[np.random.BitGenerator]:
    """The NumPy random generators among the attributes of `value`, recursively."""
    if isinstance(value, np.random.Generator):
        yield value.bit_generator
    elif depth and not isinstance(value, Device | ModuleType | type):
        children = (
            value if isinstance(value, list | tuple) else getattr(value, "__dict__", {}).values()
        )
        for child in children:
            yield from _find_generators(child, depth - 1)
