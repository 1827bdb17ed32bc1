"""Synchronizes word vectors with the word rows and n-gram rows whose sums they are."""

from collections.abc import Callable, Iterator

import numpy as np

from w2v_xp.backend import Array, activate_array_device, find_device, to_cpu
from w2v_xp.backend.array_ops import get_padded_buffer, put_rows, sum_by_id, take_rows
from w2v_xp.kernels.shared.layout import SubwordWeights

MAX_BATCH_ELEMENTS = 2**24  # elements in a temporary matrix

SyncFunction = Callable[[SubwordWeights, np.ndarray], None]


def flatten_weights(subwords: SubwordWeights) -> SubwordWeights:
    """Return `subwords` with one-dimensional arrays, as kernels require."""
    return SubwordWeights._make(
        get_padded_buffer(array) if array.ndim == 2 else array for array in subwords
    )


@activate_array_device
def sync_subwords(subwords: SubwordWeights, words: np.ndarray) -> None:
    """Propagate the updates of `words` (distinct ids), and then recompute their vectors.

    Each n-gram row receives its damped fraction of an update, and the word's row the remainder.
    This works with any array library; NumPy and CuPy use the faster `shared.subword_sync`.
    """
    put = find_device(subwords.word_rows).put
    subwords = SubwordWeights._make(
        array if array.ndim == 2 else to_cpu(array) for array in subwords
    )
    ids, remainders = put(words), np.ones(len(words), np.float32)
    deltas = take_rows(subwords.vectors, ids) - take_rows(subwords.synced_vectors, ids)
    deltas = deltas * put(subwords.update_scales[words, None])
    for word_indices, entries in _batch_entries(subwords, words):
        damping = subwords.damping[rows := subwords.ngram_ids[entries]]
        _add_rows(
            subwords.ngram_rows,
            put(rows),
            take_rows(deltas, put(word_indices)) * put(damping[:, None]),
        )
        np.subtract.at(remainders, word_indices, damping * subwords.coefficients[entries])
    word_rows = take_rows(subwords.word_rows, ids) + deltas * put(remainders[:, None])
    for matrix in subwords.word_rows, subwords.vectors:
        put_rows(matrix, ids, word_rows)
    for word_indices, entries in _batch_entries(subwords, words):
        ngram_rows = take_rows(subwords.ngram_rows, put(subwords.ngram_ids[entries]))
        _add_rows(
            subwords.vectors,
            put(words[word_indices]),
            ngram_rows * put(subwords.coefficients[entries, None]),
        )
    put_rows(subwords.synced_vectors, ids, take_rows(subwords.vectors, ids))


def _add_rows(matrix: Array, ids: Array, rows: Array) -> None:
    ids, totals, _ = sum_by_id(ids, rows)
    put_rows(matrix, ids, take_rows(matrix, ids) + totals)


def _batch_entries(
    subwords: SubwordWeights, words: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of (indices into `words`, indices into `ngram_ids`), of bounded size."""
    lengths = subwords.starts[words + 1] - subwords.starts[words]
    word_indices = np.repeat(np.arange(len(words)), lengths)
    entries = (subwords.starts[words + 1] - lengths.cumsum())[word_indices] + np.arange(
        len(word_indices)
    )
    step = max(1, MAX_BATCH_ELEMENTS // subwords.word_rows.shape[1])
    for first in range(0, len(word_indices), step):
        yield word_indices[first : first + step], entries[first : first + step]
