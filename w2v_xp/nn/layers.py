"""The building blocks. `forward` computes an output; `backward` takes the loss's gradient by
that output, fills `grads` (one for each of `params`) and returns the gradient by the input.
"""

import inspect
import math

from w2v_xp.backend import Array, activate_array_device, find_device, get_xp
from w2v_xp.backend.array_ops import sum_weighted_rows, take_masked_rows, take_rows
from w2v_xp.backend.blocks import apply_in_blocks
from w2v_xp.backend.checks import check_ids, check_shape, require_on_device
from w2v_xp.nn.gradients import RowGradient

PADDING = -1  # the id of "no word here", as at the edge of a sentence


@activate_array_device
def softmax(x: Array) -> Array:
    """Turn scores into probabilities. It cannot overflow.

    Args:
        x: Scores, with the classes along the last axis.

    Returns:
        An array of the same shape, whose last axis sums to 1.

    Example:
        >>> import numpy as np
        >>> softmax(np.array([1000.0, 1000.0])).tolist()
        [0.5, 0.5]
    """
    xp = get_xp(x)
    return xp.exp(log_softmax(x))


def log_softmax(x: Array) -> Array:
    """The logarithm of `softmax`, which stays exact where that is 0."""
    xp = get_xp(x)
    x = x - xp.max(x, axis=-1, keepdims=True)  # changes nothing, but exp cannot overflow
    return x - xp.log(xp.sum(xp.exp(x), axis=-1, keepdims=True))


def softplus(x: Array) -> Array:
    """log(1 + e^x), which is also -log sigmoid(-x)."""
    xp = get_xp(x)
    return xp.maximum(x, 0.0) + xp.log1p(xp.exp(-xp.abs(x)))


@activate_array_device
def sigmoid(x: Array) -> Array:
    """Turn each score into a probability: 1 / (1 + e^-x). It cannot overflow.

    Args:
        x: Scores, of any shape.

    Returns:
        An array of the same shape.

    Example:
        >>> import numpy as np
        >>> sigmoid(np.array([-1000.0, 0.0, 1000.0])).tolist()
        [0.0, 0.5, 1.0]
    """
    return get_xp(x).exp(-softplus(-x))


def encode_one_hot(ids: Array, size: int, dtype: object, padding: bool = False) -> Array:
    """A row of `size` zeros for each id, with a one at that id. With `padding`, -1 has none."""
    device = find_device(ids)
    check_ids(ids, size, lowest=PADDING if padding else 0)
    columns = device.xp.arange(size, device=device.handle)
    return device.xp.astype(ids[..., None] == columns, dtype)


class Layer:
    """A layer with no weights. A subclass's `forward` and `backward` run on its arrays' GPU."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in "forward", "backward":
            if inspect.isfunction(method := vars(cls).get(name)):
                setattr(cls, name, activate_array_device(method))

    def __init__(self) -> None:
        self.params: list[Array] = []
        self.grads: list[Array] = []  # arrays, or `RowGradient`s


class MatMul(Layer):
    """out = x @ W

    Args:
        W: The weights, (inputs, outputs). They are trained in place, not copied.

    Example:
        >>> import numpy as np
        >>> MatMul(np.array([[1.0, 2.0], [3.0, 4.0]])).forward([[0, 1]]).tolist()
        [[3.0, 4.0]]
    """

    def __init__(self, W: Array) -> None:
        check_shape(W, "W", ("inputs", "outputs"))
        self.params = [W]
        with find_device(W).activate():
            self.grads = [get_xp(W).zeros_like(W)]

    def forward(self, x: Array) -> Array:
        """(batch, outputs), from an `x` of (batch, inputs)."""
        (W,) = self.params
        x = require_on_device(x, find_device(W))
        check_shape(x, "x", ("batch", W.shape[0]))
        self.x = get_xp(W).astype(x, W.dtype, copy=False)  # integer rows would promote to float64
        return self.x @ W

    def backward(self, dout: Array) -> Array:
        """Fill `grads` from the gradient by the last output, and return that by `x`."""
        (W,) = self.params
        self.grads[0][...] = self.x.T @ dout
        return dout @ W.T


class Embedding(Layer):
    """out = W[ids], which is `MatMul` on one-hot rows without the multiplications by zero.

    Args:
        W: The weights, (words, size). They are trained in place, not copied.
        padding: Let the id -1 give a row of zeros, and take no gradient.

    Attributes:
        learning_rate_multipliers: None, or a factor for each row; 0 freezes the row.

    Example:
        >>> import numpy as np
        >>> Embedding(np.array([[1.0, 2.0], [3.0, 4.0]])).forward([1, 1]).tolist()
        [[3.0, 4.0], [3.0, 4.0]]
    """

    def __init__(self, W: Array, padding: bool = False) -> None:
        check_shape(W, "W", ("words", "size"))
        no_ids = find_device(W).put([], get_xp(W).int64)
        self.params = [W]
        self.grads = [RowGradient(W.shape, no_ids, take_rows(W, no_ids))]
        self.padding = padding
        self.learning_rate_multipliers: Array | None = None

    def forward(self, ids: Array) -> Array:
        """Look up rows.

        Args:
            ids: Integers, of any shape.

        Returns:
            An array with a new last axis.

        Raises:
            ArrayError: An id is out of range.
        """
        (W,) = self.params
        self.set_indices(ids)
        if not self.padding:
            return take_rows(W, self.ids)
        return take_masked_rows(W, self.ids, self.present)

    @activate_array_device
    def add_up(self, ids: Array) -> Array:
        """`forward`, summed over the last axis of `ids`. The rows are never materialized.

        Args:
            ids: Integers, (batch, words).

        Returns:
            An array of (batch, size).
        """
        (W,) = self.params
        self.set_indices(ids)
        check_shape(self.ids, "ids", ("batch", "words"))
        ones = self.present if self.padding else get_xp(W).ones_like(self.ids, dtype=W.dtype)
        return sum_weighted_rows(W, self.ids, ones)

    @activate_array_device
    def set_indices(self, ids: Array) -> None:
        """Check `ids`, and store them for `backward`.

        Args:
            ids: Integers, of any shape.
        """
        (W,) = self.params
        xp, ids = get_xp(W), require_on_device(ids, find_device(W))
        check_ids(ids, W.shape[0], lowest=PADDING if self.padding else 0)
        self.ids = xp.astype(ids, xp.int64, copy=False)
        if self.padding:
            # Padding maps to a row that the batch uses anyway, so an optimizer updates no other.
            present = self.ids != PADDING
            self.ids = xp.where(present, self.ids, xp.maximum(xp.max(self.ids), 0))
            self.present = xp.astype(present, W.dtype)

    def backward(self, dout: Array, coefficients: Array | None = None) -> None:
        """Fill `grads` with a `RowGradient`.

        Args:
            dout: The gradient by the last output.
            coefficients: (batch, words), if each word's gradient is a multiple of its example's.
                `dout` is then (batch, size), and is not materialized for each word.
        """
        (W,), (dW,) = self.params, self.grads
        xp, size = get_xp(W), W.shape[1]
        check_shape(
            dout,
            "dout",
            (*(self.ids.shape if coefficients is None else coefficients.shape[:1]), size),
        )
        if coefficients is not None:
            check_shape(coefficients, "coefficients", self.ids.shape)
        rates = (
            None
            if self.learning_rate_multipliers is None
            else take_rows(self.learning_rate_multipliers, self.ids)
        )
        for factor in self.present if self.padding else None, rates:
            if factor is not None:
                coefficients = factor if coefficients is None else coefficients * factor
        rows = xp.reshape(xp.astype(dout, W.dtype, copy=False), (-1, size))
        if coefficients is not None:
            coefficients = xp.reshape(
                xp.astype(coefficients, W.dtype, copy=False), (rows.shape[0], -1)
            )
        dW.assign(xp.reshape(self.ids, (-1,)), rows, coefficients)


class EmbeddingDot(Layer):
    """out = h · W[ids]: the scores of selected words only.

    Args:
        W: The weights, (words, size). They are trained in place, not copied.

    Example:
        >>> import numpy as np
        >>> EmbeddingDot(np.array([[1.0, 2.0], [3.0, 4.0]])).forward([[1.0, 1.0]], [1]).tolist()
        [7.0]
    """

    def __init__(self, W: Array) -> None:
        self.embed = Embedding(W)
        self.params, self.grads = self.embed.params, self.embed.grads

    def forward(self, h: Array, ids: Array) -> Array:
        """Score the selected words. Within an example, each row of `h` is paired with each id.

        Args:
            h: (batch, size), or (batch, rows, size).
            ids: (batch,), or (batch, words).

        Returns:
            (batch, rows, words), without the axes that `h` and `ids` lack.
        """
        (W,) = self.params
        xp, size = get_xp(W), W.shape[1]
        h, ids = require_on_device(h, find_device(W)), require_on_device(ids, find_device(W))
        check_shape(h, "h", ("batch", size), ("batch", "rows", size))
        batch = h.shape[0]
        check_shape(ids, "ids", (batch,), (batch, "words"))
        self.h_shape = h.shape
        self.h = xp.reshape(xp.astype(h, W.dtype, copy=False), (batch, -1, size))
        self.embed.set_indices(xp.reshape(ids, (batch, -1)))

        def compute_scores(h: Array, ids: Array) -> Array:
            return h @ take_rows(W, ids).mT

        scores = apply_in_blocks(compute_scores, self.h, self.embed.ids, row_size=size)
        return xp.reshape(scores, (*h.shape[:-1], *ids.shape[1:]))

    def backward(self, dout: Array) -> Array:
        """Fill `grads` from the gradient by the last scores, and return that by `h`."""
        (W,), ids = self.params, self.embed.ids
        xp = get_xp(dout)
        dout = xp.reshape(dout, (*self.h.shape[:2], -1))
        if self.h.shape[1] == 1:
            self.embed.backward(self.h[:, 0, :], coefficients=dout[:, 0, :])
            dh = sum_weighted_rows(W, ids, dout[:, 0, :])
        else:
            size = W.shape[1]
            self.embed.backward(apply_in_blocks(lambda d, h: d.mT @ h, dout, self.h, row_size=size))
            dh = apply_in_blocks(lambda d, ids: d @ take_rows(W, ids), dout, ids, row_size=size)
        return xp.reshape(dh, self.h_shape)


class SoftmaxWithLoss(Layer):
    """A softmax over scores, and its cross-entropy with the labels.

    Example:
        >>> import numpy as np
        >>> round(float(SoftmaxWithLoss().forward(np.zeros((1, 4)), [2])), 3)  # ln 4
        1.386
    """

    def forward(self, x: Array, t: Array) -> Array:
        """Compute the loss.

        Args:
            x: Scores, (batch, classes).
            t: An id for each example, or a one-hot row. A row may be a sum of one-hot rows.

        Returns:
            The batch's mean loss.
        """
        xp, t = get_xp(x), require_on_device(t, find_device(x))
        check_shape(x, "scores", ("batch", "classes"))
        check_shape(t, "t", x.shape[:1], x.shape)
        self.t = encode_one_hot(t, x.shape[1], x.dtype) if t.ndim == 1 else xp.astype(t, x.dtype)
        log_y = log_softmax(x)
        self.y = xp.exp(log_y)
        return -xp.sum(self.t * log_y) / x.shape[0]

    def backward(self, dout: Array = 1) -> Array:
        """The gradient of the last loss by `x`, times `dout`."""
        label_count = get_xp(self.t).sum(self.t, axis=1, keepdims=True)
        return (label_count * self.y - self.t) * (dout / self.t.shape[0])


class SigmoidWithLoss(Layer):
    """A sigmoid on each score, and its cross-entropy with a binary label.

    Example:
        >>> import numpy as np
        >>> round(float(SigmoidWithLoss().forward(np.zeros(2), [1, 0])), 3)  # ln 2
        0.693
    """

    def forward(self, x: Array, t: Array, weight: Array = 1) -> Array:
        """Compute the loss.

        Args:
            x: Scores, with the batch as the first axis.
            t: A label, 0 or 1, for each score.
            weight: A factor on each score's loss: 0 omits it.

        Returns:
            The loss, summed within an example and averaged over the batch.
        """
        xp, t = get_xp(x), require_on_device(t, find_device(x))
        check_shape(t, "t", x.shape)
        positive_loss = softplus(-x)  # -log sigmoid(x); the loss of label 0 is x higher
        self.t, self.y, self.weight = xp.astype(t, x.dtype), xp.exp(-positive_loss), weight
        losses = positive_loss + (1 - self.t) * x
        return xp.sum(weight * losses) / math.prod(x.shape[:1])

    def backward(self, dout: Array = 1) -> Array:
        """The gradient of the last loss by `x`, times `dout`."""
        return self.weight * (self.y - self.t) * (dout / math.prod(self.t.shape[:1]))
