"""Update rules. Each is written once, for a whole matrix or for a few of its rows.

For an embedding only the batch's rows, and their state, are updated, as in PyTorch's SparseAdam.
Applying momentum to the other rows would take time proportional to the vocabulary size.
"""

import math
from collections.abc import Sequence

from w2v_xp.backend import CPU, Array, find_device, get_xp
from w2v_xp.backend.array_ops import put_rows, take_rows
from w2v_xp.backend.blocks import map_parallel, split_rows
from w2v_xp.config import check_fraction, check_non_negative
from w2v_xp.errors import ArrayError
from w2v_xp.nn.gradients import Gradient, RowGradient, merge_shared


def update_moving_average(old: Array, new: Array, decay: float) -> Array:
    """decay * old + (1 - decay) * new, computed in one array to stay within the cache."""
    average = new - old
    average *= 1 - decay
    average += old
    return average


def divide_by_root(step: Array, squares: Array, eps: float) -> Array:
    """step / (sqrt(squares) + eps), computed in place."""
    root = get_xp(squares).sqrt(squares)
    root += eps
    step /= root
    return step


class Optimizer:
    """Applies `rule` to each weight. A subclass sets `memory` to its number of state arrays.

    Args:
        lr: The learning rate.

    Attributes:
        steps: The updates so far, including the current one.

    Example:
        >>> import numpy as np
        >>> class SignSGD(Optimizer):
        ...     def rule(self, g):
        ...         return (-self.lr * np.sign(g),)
        >>> weights = np.zeros(2)
        >>> SignSGD(0.5).update([weights], [np.array([3.0, -0.1])])
        >>> weights.tolist()
        [-0.5, 0.5]
    """

    memory = 0

    def __init__(self, lr: float = 0.01) -> None:
        self.lr = check_non_negative("lr", lr)
        self.reset()

    def reset(self) -> None:
        """Clear the state and the step count."""
        self.steps = 0
        self.state: list[list[Array]] = []  # for each weight, `memory` arrays of its shape

    def rule(self, g: Array, *state: Array) -> tuple[Array, ...]:
        """Compute one step, for a whole weight or for some of its rows.

        Args:
            g: The gradient.
            *state: `memory` arrays of its shape, which start at zero.

        Returns:
            The change to the weight, then the new state.
        """
        raise NotImplementedError

    def update(self, params: Sequence[Array], grads: Sequence[Gradient]) -> None:
        """Take one step. A shared weight gets one update, from its summed gradients.

        Args:
            params: The weights, which are changed in place.
            grads: An array or a `RowGradient` for each.

        Raises:
            ArrayError: They do not match each other, or the weights of earlier steps.
        """
        with find_device(*params).activate():
            params, grads = merge_shared(params, grads)
            self._prepare_state(params)
            self.steps += 1
            sparse = {i: grad for i, grad in enumerate(grads) if isinstance(grad, RowGradient)}
            sums = map_parallel(RowGradient.compute_totals, list(sparse.values()))
            totals = dict(zip(sparse, sums, strict=True))
            # A user-defined rule may count its calls or compare rows, so it gets all rows at once.
            is_blocked = find_device(*params) == CPU and type(self) in OPTIMIZERS.values()
            blocks = []
            for i, (param, grad, state) in enumerate(zip(params, grads, self.state, strict=True)):
                if i not in totals:
                    converted = get_xp(param).astype(grad, param.dtype, copy=False)
                    change, *state[:] = self.rule(converted, *state)
                    param[...] = param + change
                elif is_blocked:
                    ids, g = totals[i]
                    parts = split_rows(ids.shape[0], math.prod(g.shape[1:]))
                    blocks += [(param, ids[part], g[part], state) for part in parts]
                else:
                    self._apply_rule(param, *totals[i], state)
            map_parallel(lambda block: self._apply_rule(*block), blocks)

    def _apply_rule(self, param: Array, ids: Array, g: Array, state: list[Array]) -> None:
        change, *new_state = self.rule(g, *(take_rows(array, ids) for array in state))
        for array, rows in zip(state, new_state, strict=True):
            put_rows(array, ids, rows)
        weights = take_rows(param, ids)
        weights += change
        put_rows(param, ids, weights)

    def _prepare_state(self, params: Sequence[Array]) -> None:
        if not self.state or not self.memory:
            self.state = [[get_xp(p).zeros_like(p) for _ in range(self.memory)] for p in params]
        elif [p.shape for p in params] != [state[0].shape for state in self.state]:
            raise ArrayError("this optimizer holds state for other weights: make one per model")


class SGD(Optimizer):
    """Plain gradient descent.

    Args:
        lr: The learning rate.
    """

    def rule(self, g: Array, *state: Array) -> tuple[Array, ...]:
        return (-self.lr * g,)


class Momentum(Optimizer):
    """Polyak's heavy ball.

    Args:
        lr: The learning rate.
        momentum: The fraction of the last change that carries over.
    """

    memory = 1

    def __init__(self, lr: float = 0.01, momentum: float = 0.9) -> None:
        super().__init__(lr)
        self.momentum = check_fraction("momentum", momentum)

    def rule(self, g: Array, *state: Array) -> tuple[Array, ...]:
        v = self.momentum * state[0] - self.lr * g
        return v, v


class Nesterov(Momentum):
    """Momentum with the gradient taken a step ahead. The stored weights are that look-ahead point.

    Args:
        lr: The learning rate.
        momentum: The fraction of the last change that carries over.
    """

    def rule(self, g: Array, *state: Array) -> tuple[Array, ...]:
        v = self.momentum * state[0] - self.lr * g
        return self.momentum * v - self.lr * g, v


class AdaGrad(Optimizer):
    """Duchi, Hazan and Singer (2011): divide by the root of all squared gradients so far.

    Args:
        lr: The learning rate.
        eps: Added to the root, to avoid division by zero.
    """

    memory = 1

    def __init__(self, lr: float = 0.01, eps: float = 1e-7) -> None:
        super().__init__(lr)
        self.eps = check_non_negative("eps", eps)

    def rule(self, g: Array, *state: Array) -> tuple[Array, ...]:
        h = self.accumulate_squares(state[0], g * g)
        return divide_by_root(-self.lr * g, h, self.eps), h

    def accumulate_squares(self, h: Array, squared: Array) -> Array:
        """The new state, from the old one and the squared gradient."""
        return h + squared


class RMSprop(AdaGrad):
    """Tieleman and Hinton (2012): AdaGrad on a moving average, so that steps do not vanish.

    Args:
        lr: The learning rate.
        decay_rate: The fraction of the average that each step keeps.
        eps: Added to the root, to avoid division by zero.
    """

    def __init__(self, lr: float = 0.01, decay_rate: float = 0.99, eps: float = 1e-7) -> None:
        super().__init__(lr, eps)
        self.decay_rate = check_fraction("decay_rate", decay_rate)

    def accumulate_squares(self, h: Array, squared: Array) -> Array:
        return update_moving_average(h, squared, self.decay_rate)


class Adam(Optimizer):
    """Kingma and Ba (2015): moving averages of the gradient and its square, with bias correction.

    Args:
        lr: The learning rate.
        beta1: The fraction of the gradient's average that each step keeps.
        beta2: The same for its square.
        eps: Added to the root, to avoid division by zero.
    """

    memory = 2

    def __init__(
        self, lr: float = 0.001, beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-8
    ) -> None:
        super().__init__(lr)
        self.beta1, self.beta2 = check_fraction("beta1", beta1), check_fraction("beta2", beta2)
        self.eps = check_non_negative("eps", eps)

    def rule(self, g: Array, *state: Array) -> tuple[Array, ...]:
        m = update_moving_average(state[0], g, self.beta1)
        v = update_moving_average(state[1], g * g, self.beta2)
        m_bias, root_bias = 1 - self.beta1**self.steps, (1 - self.beta2**self.steps) ** 0.5
        rate, eps = self.lr * root_bias / m_bias, self.eps * root_bias  # cheaper than on m and v
        return divide_by_root(-rate * m, v, eps), m, v


OPTIMIZERS: dict[str, type[Optimizer]] = {
    cls.__name__.lower(): cls for cls in (SGD, Momentum, Nesterov, AdaGrad, RMSprop, Adam)
}
