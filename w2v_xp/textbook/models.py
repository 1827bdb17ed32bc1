"""The textbook models: one-hot inputs and a softmax over the whole vocabulary.

A step takes time proportional to the vocabulary size. The models take ids or one-hot rows.
In `contexts`, the id -1 stands for no word.
"""

from w2v_xp.backend import Array, DeviceLike, activate_own_device, resolve_device
from w2v_xp.backend.array_ops import RandomGenerator
from w2v_xp.backend.checks import check_shape, require_on_device
from w2v_xp.config import check_option, check_positive_int
from w2v_xp.nn.base import Model
from w2v_xp.nn.layers import MatMul, SoftmaxWithLoss, encode_one_hot, softmax


class SoftmaxModel(Model):
    """Input vectors, output vectors and a softmax, where `input_layers` layers share the inputs."""

    input_layers = 1

    def __init__(
        self, vocab_size: int, hidden_size: int, *, device: DeviceLike = None, seed: int | None = 1
    ) -> None:
        self.vocab_size = check_positive_int("vocab_size", vocab_size)
        check_option("vector_size", hidden_size)
        self.device = resolve_device(device)
        random = RandomGenerator(seed, self.device)
        W_in = random.normal((vocab_size, hidden_size), scale=0.01)
        W_out = random.normal((hidden_size, vocab_size), scale=0.01)
        self.in_layers = [MatMul(W_in) for _ in range(self.input_layers)]
        self.out_layer = MatMul(W_out)
        self.loss_layer = SoftmaxWithLoss()
        self.layers = [*self.in_layers, self.out_layer]

    @activate_own_device
    def encode_words(self, words: Array, name: str, *axes: str | int) -> Array:
        """`words`, whose ids would have these `axes`, as one-hot rows. Contexts may be padded."""
        xp, words = self.device.xp, require_on_device(words, self.device)
        check_shape(words, name, axes, (*axes, self.vocab_size))
        if words.ndim == len(axes):
            return encode_one_hot(
                words, self.vocab_size, self.word_vecs.dtype, padding=len(axes) > 1
            )
        return xp.astype(words, self.word_vecs.dtype)


class SimpleCBOW(SoftmaxModel):
    """Predicts the centre word from the mean of its context's vectors, with a full softmax.

    The words before and the words after it each have a layer, and both layers use one matrix.

    Args:
        vocab_size: The number of words.
        hidden_size: The number of dimensions of a word vector.
        device: Where the weights are; the default device if None.
        seed: Seeds the initial weights; None for a random seed.

    Example:
        >>> round(float(SimpleCBOW(7, 5).forward([[0, 2]], [1])), 2)  # ln 7, as it is untrained
        1.95
    """

    input_layers = 2

    @activate_own_device
    def compute_scores(self, contexts: Array) -> Array:
        """Each word's score as the centre of each row of `contexts`, before the softmax."""
        xp, x = self.device.xp, self.encode_words(contexts, "contexts", "batch", "words")
        middle = x.shape[1] // 2
        self.count = xp.maximum(xp.sum(x, axis=(1, 2)), 1.0)[:, None]
        before = self.in_layers[0].forward(xp.sum(x[:, :middle, :], axis=1))
        after = self.in_layers[1].forward(xp.sum(x[:, middle:, :], axis=1))
        return self.out_layer.forward((before + after) / self.count)

    @activate_own_device
    def predict(self, contexts: Array) -> Array:
        """Each word's probability of being the centre."""
        return softmax(self.compute_scores(contexts))

    @activate_own_device
    def forward(self, contexts: Array, target: Array) -> Array:
        """The mean loss of the centre words `target`, given their `contexts`: ids or one-hot."""
        scores = self.compute_scores(contexts)
        return self.loss_layer.forward(scores, self.encode_words(target, "target", scores.shape[0]))

    @activate_own_device
    def backward(self, dout: Array = 1) -> None:
        """Fill `grads` with the gradient of the last loss, times `dout`."""
        dh = self.out_layer.backward(self.loss_layer.backward(dout))
        for layer in self.in_layers:
            layer.backward(dh / self.count)


class SimpleSkipGram(SoftmaxModel):
    """Predicts each context word from the centre word, with a full softmax.

    Args:
        vocab_size: The number of words.
        hidden_size: The number of dimensions of a word vector.
        device: Where the weights are; the default device if None.
        seed: Seeds the initial weights; None for a random seed.
    """

    @activate_own_device
    def compute_scores(self, target: Array) -> Array:
        """Each word's score as a neighbour of each `target`, before the softmax."""
        h = self.in_layers[0].forward(self.encode_words(target, "target", "batch"))
        return self.out_layer.forward(h)

    @activate_own_device
    def predict(self, target: Array) -> Array:
        """Each word's probability of standing near the centre word `target`."""
        return softmax(self.compute_scores(target))

    @activate_own_device
    def forward(self, contexts: Array, target: Array) -> Array:
        """The mean loss of a row of `contexts`, given its `target`. A row's losses add up."""
        scores = self.compute_scores(target)
        labels = self.encode_words(contexts, "contexts", scores.shape[0], "words")
        return self.loss_layer.forward(scores, self.device.xp.sum(labels, axis=1))

    @activate_own_device
    def backward(self, dout: Array = 1) -> None:
        """Fill `grads` with the gradient of the last loss, times `dout`."""
        self.in_layers[0].backward(self.out_layer.backward(self.loss_layer.backward(dout)))
