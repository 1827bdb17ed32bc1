"""CBOW and skip-gram as they are trained on real text.

`forward(contexts, target)` takes a batch of windows: `target` holds the centre words and each
row of `contexts` the words around one, with -1 where there is none. It returns the mean loss.
On a corpus, `tiles.py` and the fused kernel compute the same gradients faster.
"""

from typing import Unpack

from w2v_xp.backend import Array, activate_own_device, get_xp
from w2v_xp.nn.base import WindowModel, WindowModelOptions


class CBOW(WindowModel):
    """Predicts the centre word from the mean of its context's vectors, or from their sum.

    Args:
        vocab_size: The number of words.
        hidden_size: The number of dimensions of a word vector.
        window_size: The maximum number of context words on each side.
        corpus: Word ids, to be counted.
        mean: False to sum the context.
        **options: `counts` instead of `corpus`, and the other keywords of `base.WindowModel`.

    Example:
        >>> model = CBOW(4, 8, 1, counts=[9, 5, 3, 2])
        >>> round(float(model.forward([[0, 2]], [1])), 2)  # six predictions of 1/2: 6 ln 2
        4.16
    """

    fused_step = "cbow"

    def __init__(
        self,
        vocab_size: int,
        hidden_size: int,
        window_size: int,
        corpus: Array | None = None,
        *,
        mean: bool = True,
        **options: Unpack[WindowModelOptions],
    ) -> None:
        super().__init__(vocab_size, hidden_size, window_size, corpus, **options)
        self.mean = mean

    @property
    def averages_gradient(self) -> bool:
        """Whether a context word gets 1 / count of the hidden gradient; see `backward`."""
        return self.mean == (self.sgd_learning_rate is None)

    @activate_own_device
    def forward(self, contexts: Array, target: Array) -> Array:
        """The mean loss of a batch: `contexts` (batch, words) around each `target` (batch,)."""
        total, present = self.add_up(contexts)
        xp = get_xp(total)
        self.mask = xp.astype(present, total.dtype)
        count = xp.maximum(xp.sum(self.mask, axis=1, keepdims=True), 1.0)
        self.mean_weights = self.mask / count
        h = total / count if self.mean else total
        return sum(loss.forward(h, target) for loss in self.losses)

    @activate_own_device
    def backward(self, dout: Array = 1) -> None:
        """Fill `grads`: with the gradient, or with word2vec.c's step if `sgd_learning_rate` is set.

        word2vec.c swaps the two cases, and the usual learning rates assume that: after a mean each
        word gets the full gradient, and after a sum it gets 1 / count of it.
        """
        dh = self.backward_losses(dout)
        coefficients = self.mean_weights if self.averages_gradient else self.mask
        self.in_layer.backward(dh, coefficients)


class SkipGram(WindowModel):
    """Scores each pair of a centre word and one of its context words; a window's losses add up.

    Every pair occurs both ways round, so it makes no difference which word predicts which.
    Here, as in word2vec.c, the context predicts the centre: a window then shares its outputs.
    It takes the arguments of `CBOW`, except `mean`.
    """

    fused_step = "skipgram"

    @activate_own_device
    def forward(self, contexts: Array, target: Array) -> Array:
        """The mean loss of a batch: `contexts` (batch, words) around each `target` (batch,)."""
        vectors, present = self.look_up(contexts)
        return sum(loss.forward(vectors, target, present) for loss in self.losses)

    @activate_own_device
    def backward(self, dout: Array = 1) -> None:
        """Fill `grads` from `dout`, the gradient by the loss."""
        self.in_layer.backward(self.backward_losses(dout))
