"""Training the classifier through the layers, on any device."""

import numpy as np

from w2v_xp.backend.array_ops import suppress_overflow_warnings
from w2v_xp.kernels.cpu.classifier.step import Texts
from w2v_xp.kernels.cpu.classifier.tokens import Bags
from w2v_xp.nn.classifier import BagClassifier, get_step_limit
from w2v_xp.nn.layers import PADDING
from w2v_xp.nn.optimizers import SGD

DEFAULT_BATCH_SIZE = 16
MAX_BATCH_VALUES = 2**27  # in the rows that a batch gathers; a larger one is split


def take_bags(bags: Bags, indices: np.ndarray) -> Bags:
    """Return the bags at `indices`."""
    lengths = bags.starts[indices + 1] - bags.starts[indices]
    starts = np.append(0, lengths.cumsum())
    offsets = np.repeat(bags.starts[indices] - starts[:-1], lengths)
    return Bags(starts, bags.items[offsets + np.arange(starts[-1])])


def pad_bags(bags: Bags) -> np.ndarray:
    """Return a matrix with a row for each bag."""
    lengths = np.diff(bags.starts)
    matrix = np.full((len(lengths), lengths.max()), PADDING, np.int64)
    matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = bags.items
    return matrix


def list_features(texts: Texts, indices: np.ndarray) -> np.ndarray:
    """Return the padded input rows of the texts at `indices`."""
    tokens = take_bags(texts.tokens, indices)
    rows = take_bags(texts.token_rows, tokens.items)
    token_rows = pad_bags(Bags(rows.starts[tokens.starts], rows.items))
    no_row = np.full((len(indices), 1), PADDING)  # so that there is at least one column
    return np.hstack([token_rows, pad_bags(take_bags(texts.ngram_rows, indices)), no_row])


class LayerTrainer:
    """SGD in which a batch's step is the sum of its texts' steps."""

    def __init__(
        self, model: BagClassifier, texts: Texts, is_one_vs_all: bool, batch_size: int | None
    ) -> None:
        self.model, self.texts, self.is_one_vs_all = model, texts, is_one_vs_all
        self.batch_size, self.optimizer = batch_size or DEFAULT_BATCH_SIZE, SGD()
        self.description = f"the layers on {model.device}, {self.batch_size} texts a step"

    def train(self, order: np.ndarray, learning_rate: float, decay: float, key: int) -> float:
        """As `KernelTrainer.train`."""
        random, total_loss = np.random.default_rng(key), 0.0
        with self.model.device.activate(), suppress_overflow_warnings():
            for start in range(0, len(order), self.batch_size):
                batch = order[start : start + self.batch_size]
                total_loss += self._train_batch(batch, learning_rate - decay * start, random)
            return float(total_loss)

    def _train_batch(
        self, batch: np.ndarray, learning_rate: float, random: np.random.Generator
    ) -> float:
        model, features = self.model, list_features(self.texts, batch)
        label_count, vector_size = model.params[1].shape
        if features.size * vector_size > MAX_BATCH_VALUES and len(batch) > 1:
            halves = np.array_split(batch, 2)
            return sum(self._train_batch(half, learning_rate, random) for half in halves)
        starts, labels = take_bags(self.texts.labels, batch)
        if self.is_one_vs_all:
            target = np.zeros((len(batch), label_count), np.float32)
            target[np.repeat(np.arange(len(batch)), np.diff(starts)), labels] = 1
        else:
            target = labels[random.integers(starts[:-1], starts[1:])].astype(np.int64)
        loss = model.forward(model.device.put(features), model.device.put(target))
        self.optimizer.lr = learning_rate * len(batch)
        excess = model.compute_score_change() * (self.optimizer.lr / get_step_limit(learning_rate))
        model.backward(1 / model.device.xp.maximum(excess, 1.0))
        self.optimizer.update(model.params, model.grads)
        return loss * len(batch)
