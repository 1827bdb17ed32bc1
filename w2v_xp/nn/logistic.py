"""The logistic loss of hidden vectors against output rows, together with its gradients.

These functions keep no state, so threads can run them on separate blocks of one batch. A sign of
-1 marks a positive label and +1 a negative one: the loss of a score is softplus(sign * score).
"""

from typing import NamedTuple

from w2v_xp.backend import Array, get_xp
from w2v_xp.backend.array_ops import take_rows
from w2v_xp.nn.gradients import RowGradient

MAX_MARGIN = 80.0  # exp overflows float32 above 88


class LossTerms(NamedTuple):
    """A summed loss and its gradients."""

    loss: Array
    dh: Array
    dW: list[RowGradient]  # terms of a sum


def compute_logistic(margins: Array, weights: Array) -> tuple[Array, Array]:
    """The sum of `weights * softplus(margins)`, and its gradient by `margins`."""
    xp = get_xp(margins)
    denominators = xp.exp(xp.minimum(margins, MAX_MARGIN))
    denominators += 1
    losses = xp.log(denominators)
    losses *= weights
    return xp.sum(losses), weights - weights / denominators


def score_shared_rows(W: Array, h: Array, ids: Array, signs: Array, weights: Array) -> LossTerms:
    """Score every hidden vector of a group against every output row of that group.

    Args:
        W: The output matrix, (words, size).
        h: Hidden vectors, (groups, rows, size).
        ids: Rows of `W`, (groups, outputs).
        signs: The sign of each output row, broadcast to `weights`.
        weights: The factor on each score's loss, (groups, outputs, rows).
    """
    xp, outputs = get_xp(h), take_rows(W, ids)
    margins = outputs @ h.mT
    margins *= signs
    loss, errors = compute_logistic(margins, weights)
    errors *= signs
    doutputs = errors @ h
    dW = RowGradient(W.shape, xp.reshape(ids, (-1,)), xp.reshape(doutputs, (-1, W.shape[1])))
    return LossTerms(loss, errors.mT @ outputs, [dW])


def score_separate_rows(W: Array, h: Array, ids: Array, signs: Array, weights: Array) -> LossTerms:
    """Score each vector of `h` (batch, size) against its own rows `ids` (batch, columns) of `W`."""
    xp, outputs = get_xp(h), take_rows(W, ids)
    loss, errors = compute_logistic((outputs @ h[:, :, None])[..., 0] * signs, weights)
    errors *= signs
    dW = RowGradient(W.shape, xp.reshape(ids, (-1,)), h, errors)
    if ids.shape[1] > 1:
        return LossTerms(loss, (errors[:, None, :] @ outputs)[:, 0, :], [dW])
    outputs *= errors[..., None]  # faster than a batch of one-row matrix products
    return LossTerms(loss, outputs[:, 0, :], [dW])


def score_with_pools(
    W: Array, h: Array, target: Array, weights: Array, pools: Array, negative: int
) -> LossTerms:
    """Negative sampling in which a group of examples shares one pool of negative samples.

    Example `i` uses pool `i % len(pools)`, so that neighbouring windows, which have context words
    in common, get different samples. A sample equal to the example's target is skipped.

    Args:
        W: The output matrix, (words, size).
        h: Hidden vectors, (batch, size). `batch` is a multiple of `len(pools)`.
        target: The positive word of each example, (batch,).
        weights: The factor on each example's loss, (batch,).
        pools: Negative samples, (groups, pool_size).
        negative: Negative samples per example. Each has the weight `negative / pool_size`.
    """
    xp, (group_count, pool_size) = get_xp(h), pools.shape

    def group_rows(matrix: Array) -> Array:
        return xp.permute_dims(xp.reshape(matrix, (-1, group_count, matrix.shape[1])), (1, 0, 2))

    target, weights = target[:, None], weights[:, None]
    positives = score_separate_rows(W, h, target, -1.0, weights)
    pool_weights = xp.astype(group_rows(target).mT != pools[:, :, None], h.dtype)
    pool_weights *= group_rows(weights * (negative / pool_size)).mT
    negatives = score_shared_rows(W, group_rows(h), pools, 1.0, pool_weights)
    dh = xp.reshape(positives.dh, (-1, group_count, h.shape[1]))
    dh += xp.permute_dims(negatives.dh, (1, 0, 2))
    loss = positives.loss + negatives.loss
    return LossTerms(loss, xp.reshape(dh, h.shape), positives.dW + negatives.dW)
