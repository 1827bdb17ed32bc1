"""The CPU kernels' entry points, each of which runs on one thread."""

from typing import TYPE_CHECKING

from numpy import float32

from w2v_xp.backend import Array
from w2v_xp.backend.array_ops import LINE_FLOATS
from w2v_xp.kernels.cpu.numba_internals import to_struct_pointer
from w2v_xp.kernels.shared.chunk_loop import train_chunk
from w2v_xp.kernels.shared.layout import (
    SLOTS,
    HotRows,
    KernelArgs,
    Scratch,
    SubwordWeights,
    Table,
)
from w2v_xp.kernels.shared.subword_sync import sync_word

if TYPE_CHECKING:
    from w2v_xp.kernels.shared.target import FIXED, HS, NS, SIZES, ops


def compute_overlap(args: KernelArgs, table: Table, hot: HotRows, offset: int) -> float32:
    """Return the projection of this thread's update to a row on the other threads', in [0, 1]."""
    products = ops.allocate_products(SLOTS)
    for column in range(0, args.sizes.width, ops.BLOCK):
        base = ops.load(hot.base, offset, column)
        local_delta = ops.load(table.hot_rows, offset, column) - base
        others_delta = ops.load(table.weights, offset, column) - base
        products[0] = ops.add_products(local_delta, others_delta, products[0])
        products[1] = ops.add_products(others_delta, others_delta, products[1])
    sums = ops.sum_each(products)
    dot_product, squared_norm = ops.get_slot(sums, 0), ops.get_slot(sums, 1)
    if dot_product <= 0:
        return float32(0)
    return dot_product / squared_norm if dot_product < squared_norm else float32(1)


def merge_table(args: KernelArgs, table: Table, hot: HotRows) -> None:
    """Add this thread's updates to the shared rows, and refresh its copies from them.

    The component along the other threads' updates is omitted: all threads saw the same error, which
    must be corrected only once.
    """
    for row in range(len(hot.merge_weights)):
        offset, weight = row * args.sizes.width, float32(hot.merge_weights[row])
        overlap = compute_overlap(args, table, hot, offset)
        for column in range(0, args.sizes.width, ops.BLOCK):
            base, shared = (
                ops.load(hot.base, offset, column),
                ops.load(table.weights, offset, column),
            )
            delta = ops.fma(
                -overlap, shared - base, ops.load(table.hot_rows, offset, column) - base
            )
            merged = ops.fma(weight, delta, shared)
            ops.store(table.weights, offset, column, merged)
            ops.store(table.hot_rows, offset, column, merged)
            ops.store(hot.base, offset, column, merged)


def train_thread(
    args: KernelArgs,
    scratch: Scratch,
    hot: tuple[HotRows, HotRows, HotRows],
    merge_period: int,
    queue: Array,
) -> None:
    """Train chunks from `queue` until it is empty, merging hot rows every `merge_period`."""
    args = to_struct_pointer(KernelArgs(SIZES, *args[1:]) if FIXED else args)
    scratch, chunk_count = to_struct_pointer(scratch), 0
    while True:
        if chunk_count % merge_period == 0:
            merge_table(args, args.inputs, to_struct_pointer(hot[0]))
            if NS:
                merge_table(args, args.outputs, to_struct_pointer(hot[1]))
            if HS:
                merge_table(args, args.tree, to_struct_pointer(hot[2]))
        index = ops.fetch_and_increment(queue)
        if index >= len(args.losses):
            return
        train_chunk(args, scratch, index, index)
        chunk_count += 1


def sync_words(subwords: SubwordWeights, words: Array) -> None:
    """Sync `words`, prefetching each level of indirection one word before it is needed."""
    last = len(words) - 1
    for i in range(len(words)):
        ops.prefetch_element(subwords.starts, 2 * words[min(i + 3, last)])  # 8-byte elements
        later_word = words[min(i + 2, last)]
        ops.prefetch_element(subwords.update_scales, later_word)
        for offset in range(0, 3 * LINE_FLOATS, LINE_FLOATS):
            ops.prefetch_element(subwords.ngram_ids, subwords.starts[later_word] + offset)
            ops.prefetch_element(subwords.coefficients, subwords.starts[later_word] + offset)
        sync_word(subwords, words[i], words[min(i + 1, last)])
