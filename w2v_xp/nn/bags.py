"""A layer for words that consist of subwords, as in fastText."""

import math

from w2v_xp.backend import Array, find_device, get_xp
from w2v_xp.backend.checks import require_on_device
from w2v_xp.nn.layers import Embedding, Layer


class EmbeddingBag(Layer):
    """out = the sum of W[ids] over the last axis of `ids`, in which -1 stands for no row.

    Args:
        W: One row for each part, such as a word or a character n-gram.

    Example:
        >>> import numpy as np
        >>> bag = EmbeddingBag(np.array([[1.0], [10.0], [100.0]]))
        >>> bag.forward(np.array([[0, 2, -1], [1, 1, 2]])).tolist()
        [[101.0], [120.0]]
    """

    def __init__(self, W: Array) -> None:
        self.embed = Embedding(W, padding=True)
        self.params, self.grads = self.embed.params, self.embed.grads

    def forward(self, ids: Array) -> Array:
        """Sum each bag's rows.

        Args:
            ids: Rows of W, of shape (..., parts).

        Returns:
            An array of shape (..., size).
        """
        ids = require_on_device(ids, find_device(*self.params))
        xp = get_xp(ids)
        bags = xp.reshape(ids, (math.prod(ids.shape[:-1]), *ids.shape[-1:]))
        totals = self.embed.add_up(bags)
        self.shape = (*ids.shape[:-1], totals.shape[1])
        return xp.reshape(totals, self.shape)

    def backward(self, dout: Array) -> None:
        """Give each row the gradient of every bag that it is in.

        Args:
            dout: The gradient by the output of `forward`.
        """
        xp = get_xp(dout)
        rows = xp.reshape(xp.broadcast_to(dout, self.shape), (-1, self.shape[-1]))
        self.embed.backward(rows, coefficients=self.embed.present)
