"""Word2vec's two fast approximations of a softmax over the whole vocabulary.

Both replace one multiclass prediction with a few binary ones, each scored by one row of W.
"""

import functools
from typing import cast

import numpy as np

from w2v_xp.backend import (
    CPU,
    Array,
    DeviceLike,
    activate_own_device,
    find_device,
    get_xp,
    resolve_device,
    to_cpu,
)
from w2v_xp.backend.array_ops import RandomGenerator, Seed, sum_by_id, take_rows
from w2v_xp.backend.blocks import apply_in_blocks
from w2v_xp.backend.checks import check_ids, check_shape, require_on_device
from w2v_xp.backend.intervals import Intervals
from w2v_xp.config import Options, check_option
from w2v_xp.nn.gradients import RowGradient, add_gradients
from w2v_xp.nn.layers import EmbeddingDot, Layer, SigmoidWithLoss
from w2v_xp.nn.logistic import LossTerms, score_with_pools
from w2v_xp.vocabulary.huffman import HuffmanTree
from w2v_xp.vocabulary.sampling import compute_noise_distribution, count_ids

POOL_GROUP_SIZE = 16  # examples that share one pool of negative samples
MIN_POOL_SIZE = 8
MIN_POOLED_BATCH_SIZE = 256  # below it, the examples of a group would be neighbours


class UnigramSampler:
    """Samples words with probability proportional to count ** power.

    Args:
        corpus: Word ids, to be counted.
        power: 0 samples words uniformly, and 1 by their frequency.
        sample_size: Negative samples per target.
        counts: Each word's count, instead of `corpus`.
        device: Where to sample; the default device if None.
        seed: Seeds the sampling.
    """

    def __init__(
        self,
        corpus: Array | None = None,
        power: float = Options.ns_exponent,
        sample_size: int = Options.negative,
        *,
        counts: Array | None = None,
        device: DeviceLike = None,
        seed: Seed = None,
    ) -> None:
        self.device = resolve_device(device)
        self.sample_size = check_option("negative", sample_size)
        probabilities = compute_noise_distribution(
            count_ids(corpus, counts), check_option("ns_exponent", power)
        )
        self.vocab_size = len(probabilities)
        self.word_p = self.device.put(probabilities)
        self.upper = self.device.put(
            probabilities.cumsum()
        )  # word i's CDF interval ends at upper[i]
        self.cdf_intervals = Intervals(self.upper[:-1])
        self.reseed(seed)

    def reseed(self, seed: Seed) -> None:
        """Restart the random number generator from `seed`."""
        self.random = RandomGenerator(seed, self.device)

    @activate_own_device
    def get_negative_sample(self, target: Array) -> Array:
        """`sample_size` negative samples for each target, none of them the target itself."""
        target = require_on_device(target, self.device)
        check_shape(target, "target", ("batch",))
        check_ids(target, self.vocab_size)
        points = self.random.uniform((target.shape[0], self.sample_size))
        return apply_in_blocks(self._invert_cdf, points, target, row_size=6 * self.sample_size)

    def sample_on_host(self, random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """Sample words from the whole noise distribution, into a NumPy array.

        Args:
            random: The source of random numbers.
            shape: The shape of the result.
        """
        return self._host_intervals.find(random.random(shape))

    @functools.cached_property
    def _host_intervals(self) -> Intervals:
        return self.cdf_intervals if self.device == CPU else Intervals(to_cpu(self.upper)[:-1])

    def _invert_cdf(self, point: Array, target: Array) -> Array:
        """The inverse CDF at `point`, for the noise distribution without `target`."""
        xp = self.device.xp
        target_p, upper = (
            take_rows(self.word_p, target)[:, None],
            take_rows(self.upper, target)[:, None],
        )
        point = point * (1 - target_p)
        point = xp.where(
            point < upper - target_p, point, point + target_p
        )  # skip the target's interval
        return self.cdf_intervals.find(point)


def limit_step(errors: Array, h: Array, rows: Array, max_score_change: float) -> Array:
    """Scale down the errors of any output row whose score could change by too much.

    All errors are computed before any update, so where words repeat, their summed step
    overshoots and the vectors grow without bound. A step of `error * h` moves a score by up to
    `|error| * |h|^2`. `h` is (batch, hidden rows, size), and `rows` (batch, outputs).
    """
    xp = get_xp(errors)
    by_output = xp.reshape(errors, (*h.shape[:2], -1))
    score_change = xp.sum(xp.abs(by_output) * xp.vecdot(h, h)[..., None], axis=1)
    if h.shape[0] > 1:  # windows that share an output row move it together
        _, totals, inverse = sum_by_id(xp.reshape(rows, (-1,)), xp.reshape(score_change, (-1, 1)))
        score_change = xp.reshape(take_rows(totals, inverse), rows.shape)
    factor = max_score_change / xp.maximum(
        score_change, xp.full_like(score_change, max_score_change)
    )
    return xp.reshape(by_output * factor[:, None, :], errors.shape)


class BinaryLogisticLoss(Layer):
    """The loss of predicting from `h` the binary labels that `get_targets` gives each target.

    `h` is (batch, size), or (batch, rows, size) with `present` marking the rows that count.
    """

    def __init__(self, W: Array) -> None:
        self.embed_dot = EmbeddingDot(W)
        self.loss = SigmoidWithLoss()
        self.params, self.grads = self.embed_dot.params, self.embed_dot.grads

    @property
    def learning_rate_multipliers(self) -> Array | None:
        """None, or a learning-rate multiplier for each row of W."""
        return self.embed_dot.embed.learning_rate_multipliers

    @learning_rate_multipliers.setter
    def learning_rate_multipliers(self, multipliers: Array | None) -> None:
        self.embed_dot.embed.learning_rate_multipliers = multipliers

    def get_targets(self, target: Array) -> tuple[Array, Array, Array]:
        """Each binary prediction's row of W, its label, and whether it is included in the loss."""
        raise NotImplementedError

    def forward(self, h: Array, target: Array, present: Array | None = None) -> Array:
        """The mean loss of predicting each `target` from its rows of `h` that are `present`."""
        xp, target = get_xp(h), require_on_device(target, find_device(h, *self.params))
        check_shape(target, "target", h.shape[:1])
        self.rows, labels, mask = self.get_targets(target)
        scores = self.embed_dot.forward(h, self.rows)
        if h.ndim == 3:
            labels, mask = labels[:, None, :], mask[:, None, :]
        if present is not None:
            mask = mask & present[..., None]
        labels = xp.broadcast_to(labels, scores.shape)
        return self.loss.forward(scores, labels, xp.astype(mask, scores.dtype))

    def backward(self, dout: Array = 1, max_score_change: float | None = None) -> Array:
        """Fill `grads`, and return the gradient by `h`.

        Args:
            dout: The gradient by the loss.
            max_score_change: Keeps SGD from overshooting; see `limit_step`. Without it, the
                result is the exact gradient.
        """
        errors = self.loss.backward(dout)
        if max_score_change is not None:
            errors = limit_step(errors, self.embed_dot.h, self.rows, max_score_change)
        return self.embed_dot.backward(errors)


class NegativeSamplingLoss(BinaryLogisticLoss):
    """Classifies the target word as 1 and a few negative samples as 0.

    In a batch of at least 256 vectors, each group of 16 shares a pool of negative samples. That
    reads and updates far fewer rows of W. A pooled sample that equals the target is skipped.

    Args:
        W: An output vector for each word.
        corpus: Word ids, to be counted.
        power: 0 samples words uniformly, and 1 by their frequency.
        sample_size: Negative samples per target.
        counts: Each word's count, instead of `corpus`.
        seed: Seeds the sampling.
        shared_pool: False to sample separately for each example in a batch of any size.
    """

    def __init__(
        self,
        W: Array,
        corpus: Array | None = None,
        power: float = Options.ns_exponent,
        sample_size: int = Options.negative,
        *,
        counts: Array | None = None,
        seed: Seed = None,
        shared_pool: bool = True,
    ) -> None:
        super().__init__(W)
        self.shared_pool = shared_pool
        self._pooled_terms: LossTerms | None = None
        counts = count_ids(corpus, counts, W.shape[0])
        self.sampler = UnigramSampler(
            None, power, sample_size, counts=counts, device=find_device(W), seed=seed
        )

    @property
    def pool_size(self) -> int:
        """The number of negative samples in a shared pool."""
        return max(MIN_POOL_SIZE, self.sampler.sample_size)

    def forward(self, h: Array, target: Array, present: Array | None = None) -> Array:
        """The mean loss of predicting each `target` from its rows of `h` that are `present`."""
        self._pooled_terms = None
        is_builtin = type(self) is NegativeSamplingLoss and type(self.sampler) is UnigramSampler
        is_large = h.ndim == 2 and h.shape[0] >= MIN_POOLED_BATCH_SIZE
        if not (self.shared_pool and is_builtin and is_large) or present is not None:
            return super().forward(h, target, present)
        (W,), batch_size = self.params, h.shape[0]
        xp, target = (device := find_device(h, W)).xp, require_on_device(target, device)
        check_shape(h, "h", ("batch", W.shape[1]))
        check_shape(target, "target", (batch_size,))
        check_ids(target, W.shape[0])
        group_count = -(-batch_size // POOL_GROUP_SIZE)
        indices = xp.arange(group_count * POOL_GROUP_SIZE, device=device.handle)
        weights = xp.astype(indices < batch_size, W.dtype)  # copies with weight 0 fill the groups
        indices %= batch_size
        h = take_rows(xp.astype(h, W.dtype, copy=False), indices)
        target = xp.astype(take_rows(target, indices), xp.int64, copy=False)
        points = self.sampler.random.uniform((group_count, self.pool_size))
        pools = self.sampler.cdf_intervals.find(points)
        terms = score_with_pools(W, h, target, weights, pools, self.sampler.sample_size)
        self._pooled_terms = terms._replace(dh=terms.dh[:batch_size, :])
        return terms.loss / batch_size

    def backward(self, dout: Array = 1, max_score_change: float | None = None) -> Array:
        """Fill `grads`, and return the gradient by `h`.

        Args:
            dout: The gradient by the loss.
            max_score_change: Keeps SGD from overshooting in a batch without pools; see
                `limit_step`. Without it, the result is the exact gradient.
        """
        if (terms := self._pooled_terms) is None:
            return super().backward(dout, max_score_change)
        scale, dW = dout / terms.dh.shape[0], cast(RowGradient, add_gradients(terms.dW))
        if self.learning_rate_multipliers is not None:
            dW *= take_rows(self.learning_rate_multipliers, dW.ids)[:, None]
        self.grads[0].assign(dW.ids, dW.rows * scale)
        return terms.dh * scale

    def get_targets(self, target: Array) -> tuple[Array, Array, Array]:
        device = self.sampler.device
        xp, noise = device.xp, self.sampler.get_negative_sample(target)
        words = xp.concat([xp.astype(target, noise.dtype)[:, None], noise], axis=1)
        is_target = xp.arange(words.shape[1], device=device.handle)[None, :] == 0
        return words, is_target, is_target | (words != words[:, :1])


class HierarchicalSoftmaxLoss(BinaryLogisticLoss):
    """Predicts the branch at each node on the target's path in a Huffman tree.

    Args:
        W: A row for each word; the tree's inner nodes use all but the last.
        corpus: Word ids, to be counted.
        counts: Each word's count, instead of `corpus`.
    """

    def __init__(
        self, W: Array, corpus: Array | None = None, *, counts: Array | None = None
    ) -> None:
        super().__init__(W)
        self.tree = HuffmanTree.build(count_ids(corpus, counts, W.shape[0]))
        self.paths = find_device(W).put(self.tree.paths)

    def get_targets(self, target: Array) -> tuple[Array, Array, Array]:
        check_ids(target, self.paths.shape[0])
        nodes, signs = self.get_paths(target)
        return nodes, signs < 0, signs != 0

    def get_paths(self, target: Array) -> tuple[Array, Array]:
        """The nodes on each target's path, and their signs: -1 for label 1, +1 for label 0.

        Args:
            target: Word ids, of any shape. Shorter paths are padded with node 0 and sign 0.
        """
        xp, codes = get_xp(target), take_rows(self.paths, target)
        return xp.maximum(xp.abs(codes) - 1, 0), xp.astype(-xp.sign(codes), self.params[0].dtype)
