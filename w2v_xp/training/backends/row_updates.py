"""Applying a batch's gradients to the rows of CBOW or skip-gram: damping, clipping and locks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from w2v_xp.backend import Array, to_cpu
from w2v_xp.backend.array_ops import put_rows, take_rows
from w2v_xp.backend.blocks import map_parallel
from w2v_xp.nn.base import WindowModel
from w2v_xp.nn.gradients import Gradient, RowGradient, add_gradients, compute_clip_factors
from w2v_xp.nn.models import CBOW
from w2v_xp.nn.optimizers import SGD, Momentum, Optimizer

MAX_LOAD = 2.0  # the maximum of the learning rate times a row's expected updates per batch
MAX_STEP_NORM = 2.0  # of a row's change from one batch, including its momentum
MAX_LIMITED_RATE = 0.2  # a higher learning rate should raise DivergenceError, not train poorly


def estimate_update_frequencies(
    model: WindowModel, expected_counts: np.ndarray, context_size: float
) -> Iterator[np.ndarray]:
    """Each row's expected updates per window: for the inputs, then for each loss's matrix."""
    centres = np.zeros(len(model.counts))
    centres[: len(expected_counts)] = expected_counts / (expected_counts.sum() or 1)
    predictions = 1 if isinstance(model, CBOW) else context_size
    yield context_size * centres
    if model.ns_loss:
        sampler = model.ns_loss.sampler
        yield predictions * (centres + sampler.sample_size * to_cpu(sampler.word_p))
    if model.hs_loss:
        yield predictions * model.hs_loss.tree.node_counts / model.counts.sum()


class RowUpdater:
    """Runs `optimizer` on summed gradients, within limits that keep SGD and momentum stable.

    All windows of a batch compute their errors from the same weights, so a row that many of them
    use would be corrected many times over. Frequent rows are therefore damped, and a bound on each
    row's step covers bursts. Optimizers that normalize the gradient need neither.

    Args:
        model: The model to update.
        optimizer: Its update rule.
        expected_counts: Each word's expected number of windows per epoch.
        context_size: The expected number of context words per window.
    """

    def __init__(
        self,
        model: WindowModel,
        optimizer: Optimizer,
        expected_counts: np.ndarray,
        context_size: float,
    ) -> None:
        self.model, self.optimizer = model, optimizer
        self.layers = [layer for layer in (model.in_layer, model.ns_loss, model.hs_loss) if layer]
        self.multipliers: list[Array | None] = [None] * len(self.layers)
        self.is_limited = isinstance(optimizer, SGD | Momentum)
        self.frequencies: dict[int, Array] = {}  # by the id() of the matrix
        if self.is_limited:
            estimates = estimate_update_frequencies(model, expected_counts, context_size)
            for layer, values in zip(self.layers, estimates, strict=True):
                self.frequencies[id(layer.params[0])] = model.device.put(values.astype(np.float32))

    @contextmanager
    def configure_model(self) -> Iterator[None]:
        """Set the model's `sgd_learning_rate`, and take over its multipliers, in a `with` block."""
        self.model.sgd_learning_rate = (
            self.optimizer.lr if isinstance(self.optimizer, SGD) else None
        )
        self.multipliers = [
            getattr(layer, "learning_rate_multipliers", None) for layer in self.layers
        ]
        for layer in self.layers:
            layer.learning_rate_multipliers = None
        try:
            yield
        finally:
            self.model.sgd_learning_rate = None
            for layer, multipliers in zip(self.layers, self.multipliers, strict=True):
                layer.learning_rate_multipliers = multipliers

    def update(
        self, params: Sequence[Array], terms: Sequence[Sequence[Gradient]], window_count: int
    ) -> None:
        """Take one step. `terms[i]` sums to the gradient of `params[i]` on `window_count` windows.

        A learning-rate multiplier scales the row's change and not its gradient, which Adam would
        normalize again.
        """
        grads = map_parallel(
            lambda i: self._limit_gradient(params[i], add_gradients(terms[i]), window_count),
            range(len(params)),
        )
        scaled = [
            (param, grad.ids, take_rows(param, grad.ids), take_rows(multipliers, grad.ids))
            for layer, multipliers in zip(self.layers, self.multipliers, strict=True)
            for param, grad in zip(params, grads, strict=True)
            if multipliers is not None
            and param is layer.params[0]
            and isinstance(grad, RowGradient)
        ]
        self.optimizer.update(params, grads)
        for param, ids, before, factors in scaled:
            put_rows(param, ids, before + (take_rows(param, ids) - before) * factors[:, None])

    def _limit_gradient(self, param: Array, grad: Gradient, window_count: int) -> Gradient:
        if not isinstance(grad, RowGradient):
            return grad
        ids, totals = grad.compute_totals()
        learning_rate = self.optimizer.lr / (1 - getattr(self.optimizer, "momentum", 0))
        if self.is_limited and 0 < learning_rate <= MAX_LIMITED_RATE:
            xp = self.model.device.xp
            factors = compute_clip_factors(totals, MAX_STEP_NORM / learning_rate)
            if (frequencies := self.frequencies.get(id(param))) is not None:
                loads = take_rows(frequencies, ids) * (window_count * learning_rate)
                factors = xp.minimum(factors, MAX_LOAD / xp.maximum(loads, MAX_LOAD))
            totals *= factors[:, None]
        grad.assign_totals(ids, totals)
        return grad
