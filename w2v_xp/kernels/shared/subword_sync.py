"""`kernels.subword_sync.sync_subwords` for one word, in one pass. Shared by the CPU and the GPU."""

from typing import TYPE_CHECKING

from numpy import float32, int64

from w2v_xp.backend import Array
from w2v_xp.backend.array_ops import LINE_FLOATS
from w2v_xp.kernels.shared.layout import Int, Row, SubwordWeights

if TYPE_CHECKING:
    from w2v_xp.kernels.shared.target import BLOCKS, SIZES, ops

PREFETCH_ENTRIES = 8  # entries between prefetching an n-gram row and using it


def get_matrix_row(matrix: Array, row: Int) -> Row:
    return ops.get_address(matrix) + int64(row) * (4 * SIZES.width)


def prefetch_matrix_row(matrix: Array, row: Int) -> None:
    for column in range(0, SIZES.width, LINE_FLOATS):
        ops.prefetch(get_matrix_row(matrix, row), column)


def sync_word(subwords: SubwordWeights, word: Int, next_word: Int) -> None:
    """Propagate the update of `word` to its n-grams, and recompute its vector.

    Other thread groups update the n-gram rows concurrently. The word sees their updates so far.
    Others may be training its vector, whose concurrent update stays pending until the next call.
    """
    word_row, vector = (
        get_matrix_row(subwords.word_rows, word),
        get_matrix_row(subwords.vectors, word),
    )
    synced, stop = get_matrix_row(subwords.synced_vectors, word), subwords.starts[word + 1]
    delta, total, remainder = ops.allocate_blocks(BLOCKS), ops.allocate_blocks(BLOCKS), float32(1)
    initial = ops.allocate_blocks(BLOCKS)
    if ops.PREFETCHES:
        prefetch_matrix_row(subwords.word_rows, next_word)
        prefetch_matrix_row(subwords.vectors, next_word)
        prefetch_matrix_row(subwords.synced_vectors, next_word)
    for b in range(BLOCKS):
        column = b * ops.BLOCK
        initial[b] = ops.load_row(vector, column)
        unscaled = ops.fma(float32(-1), ops.load_row(synced, column), initial[b])
        delta[b] = ops.scale(subwords.update_scales[word], unscaled)
    for entry in range(subwords.starts[word], stop):
        ops.disable_unrolling()
        if ops.PREFETCHES:
            ahead = entry + PREFETCH_ENTRIES
            if ahead >= stop:
                ahead = min(len(subwords.ngram_ids) - 1, ahead - stop + subwords.starts[next_word])
            prefetch_matrix_row(subwords.ngram_rows, subwords.ngram_ids[ahead])
            ops.prefetch_element(subwords.damping, subwords.ngram_ids[ahead])
        row, coefficient = (
            get_matrix_row(subwords.ngram_rows, subwords.ngram_ids[entry]),
            subwords.coefficients[entry],
        )
        damping = subwords.damping[subwords.ngram_ids[entry]]
        remainder -= damping * coefficient
        for b in range(BLOCKS):
            ngram_delta = ops.scale(damping, delta[b])
            total[b] = ops.fma(
                coefficient, ops.add(ops.load_row(row, b * ops.BLOCK), ngram_delta), total[b]
            )
            ops.add_to_row(row, b * ops.BLOCK, ngram_delta)
    for b in range(BLOCKS):
        column = b * ops.BLOCK
        new_word_row = ops.fma(remainder, delta[b], ops.load_row(word_row, column))
        ops.store_row(word_row, column, new_word_row)
        new_vector = ops.add(new_word_row, total[b])
        pending = ops.fma(float32(-1), initial[b], ops.load_row(vector, column))
        ops.store_row(vector, column, ops.add(new_vector, pending))
        ops.store_row(synced, column, new_vector)
