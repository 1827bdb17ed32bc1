"""fastText's classifier: CBOW with a text as the context, and its label as the target."""

import numpy as np

from w2v_xp.backend import Array, activate_own_device, find_device, get_xp
from w2v_xp.backend.checks import require_on_device
from w2v_xp.io.classifiers.data import Loss
from w2v_xp.nn.base import Model
from w2v_xp.nn.gradients import RowGradient
from w2v_xp.nn.layers import Embedding, Layer, MatMul, SigmoidWithLoss, SoftmaxWithLoss
from w2v_xp.nn.losses import HierarchicalSoftmaxLoss, NegativeSamplingLoss
from w2v_xp.vocabulary.huffman import HuffmanTree

NOISE_EXPONENT = 0.5  # fastText's; word2vec's is 0.75
MAX_SCORE_CHANGE = 8.0  # in one SGD step; without a limit, rates near 1 can overshoot and diverge
MAX_LIMITED_RATE = 10  # past it steps are not limited, so that a wild rate still ends in an error


def get_step_limit(learning_rate: float) -> float:
    """Return how far one SGD step may move a score."""
    return MAX_SCORE_CHANGE if learning_rate <= MAX_LIMITED_RATE else np.inf


def build_label_tree(counts: np.ndarray) -> HuffmanTree:
    """Return fastText's tree for descending `counts`.

    It breaks ties in favour of the later label, and of an inner node over a label. Subtracting a
    small amount from each count has the second effect.
    """
    tree = HuffmanTree.build(counts[::-1] * (len(counts) + 1) - 1)
    return tree._replace(paths=tree.paths[::-1].copy(), depths=tree.depths[::-1].copy())


class LabelTreeLoss(HierarchicalSoftmaxLoss):
    """Hierarchical softmax on the tree that fastText rebuilds from a file's label counts."""

    def __init__(self, W: Array, counts: np.ndarray) -> None:
        super().__init__(W, counts=counts)
        self.tree = build_label_tree(counts)
        self.paths = find_device(W).put(self.tree.paths)


class DenseLoss(Layer):
    """Scores `h` against every row of `W`, and applies `loss` to the scores."""

    def __init__(self, W: Array, loss: SoftmaxWithLoss | SigmoidWithLoss) -> None:
        self.matmul, self.loss = MatMul(W.T), loss
        self.params, self.grads = [W], [self.matmul.grads[0].T]

    def forward(self, h: Array, target: Array) -> Array:
        """The mean loss of a batch."""
        return self.loss.forward(self.matmul.forward(h), target)

    def backward(self, dout: Array = 1) -> Array:
        """Fill `grads`, and return the gradient by `h`."""
        return self.matmul.backward(self.loss.backward(dout))


class BagClassifier(Model):
    """Predicts a text's label from the mean of the vectors of its words and n-grams.

    Args:
        inputs: A row for each word and n-gram. Like `outputs`, it is trained in place.
        outputs: A row for each label, on the same device.
        label_counts: Each label's count, in descending order.
        loss: "softmax", "ova" (one-vs-all), "hs" (hierarchical) or "ns" (negative sampling).
        negative: Negative samples per text, for "ns".
        seed: Seeds the negative samples.

    Example:
        >>> import numpy as np
        >>> model = BagClassifier(np.ones((5, 8)), np.zeros((4, 8)), np.array([9, 5, 3, 2]))
        >>> round(float(model.forward([[0, 2, -1]], [1])), 3)  # ln 4
        1.386
    """

    def __init__(
        self,
        inputs: Array,
        outputs: Array,
        label_counts: np.ndarray,
        loss: Loss = "softmax",
        negative: int = 5,
        seed: int | None = None,
    ) -> None:
        self.device = find_device(inputs, outputs)
        self.in_layer = Embedding(inputs, padding=True)
        self.loss: DenseLoss | LabelTreeLoss | NegativeSamplingLoss
        if loss == "hs":
            self.loss = LabelTreeLoss(outputs, label_counts)
        elif loss == "ns":
            self.loss = NegativeSamplingLoss(
                outputs, None, NOISE_EXPONENT, negative, counts=label_counts, seed=seed,
                shared_pool=False,
            )  # fmt: skip
        else:
            self.loss = DenseLoss(
                outputs, SigmoidWithLoss() if loss == "ova" else SoftmaxWithLoss()
            )
        self.layers = [self.in_layer, self.loss]

    @activate_own_device
    def forward(self, features: Array, target: Array) -> Array:
        """Compute the mean loss of a batch.

        Args:
            features: Rows of `inputs`, (batch, features), with -1 for none.
            target: A label for each text; for "ova", a row with 1 for each of its labels.
        """
        total = self.in_layer.add_up(features)
        xp = get_xp(total)
        self.count = xp.maximum(xp.sum(self.in_layer.present, axis=1, keepdims=True), 1.0)
        self.h = total / self.count
        return self.loss.forward(self.h, require_on_device(target, self.device))

    @activate_own_device
    def compute_score_change(self) -> Array:
        """Estimate how far the last batch's gradient, taken as a step, would move a score.

        A score moves through its output row, and through the input rows that all texts contain.
        """
        xp = self.device.xp

        def get_max_norm(rows: Array) -> Array:
            return xp.sqrt(xp.max(xp.vecdot(rows, rows)))

        dshared = xp.sum(self.loss.backward() / self.count, axis=0, keepdims=True)
        (W,), (dW,) = self.loss.params, self.loss.grads
        rows = dW.compute_totals()[1] if isinstance(dW, RowGradient) else dW
        return get_max_norm(rows) * get_max_norm(self.h) + get_max_norm(dshared) * get_max_norm(W)

    @activate_own_device
    def backward(self, dout: Array = 1) -> None:
        """Fill `grads` from `dout`, the gradient by the loss."""
        self.in_layer.backward(self.loss.backward(dout) / self.count, self.in_layer.present)
