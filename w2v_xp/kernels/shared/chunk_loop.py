"""Slides the context window over a chunk of the corpus. Shared by the CPU and the GPU."""

from typing import TYPE_CHECKING

from numpy import float32, int32

from w2v_xp.corpus.ids import BREAK
from w2v_xp.kernels.shared.layout import Int, KernelArgs, Scratch
from w2v_xp.kernels.shared.rows import list_output_rows, list_prefetch_rows
from w2v_xp.kernels.shared.sampling import (
    compute_chunk_key,
    find_sentence_bounds,
    sample_negatives,
    sample_window_radius,
    subsample,
)
from w2v_xp.kernels.shared.step import train_step

if TYPE_CHECKING:
    from w2v_xp.kernels.shared.target import CBOW, NS, TILE, ops


def train_chunk(args: KernelArgs, scratch: Scratch, index: Int, work_index: Int) -> None:
    """Train chunk `index` of the launch, and store its loss and its number of windows.

    `work_index` is the number of chunks that were started before it, and sets the learning rate.
    """
    start = args.start + index * args.chunk_size
    progress = float32(args.stream.offset + args.start + work_index * args.chunk_size)
    learning_rate = args.learning_rate - args.learning_rate_decay * progress
    key = compute_chunk_key(args.stream, start)
    stop = min(start + args.chunk_size, args.stop)
    begin, end = subsample(args.stream, scratch.tokens, start, stop)
    loss = ops.make_zero_slots()
    window_count, step, sampled_count, sentence_start, sentence_stop = int32(0), 0, 0, 0, 0
    for centre in range(begin, end):
        word = scratch.tokens[centre]
        if word == BREAK:
            continue
        if centre >= sentence_stop:
            sentence_start, sentence_stop = find_sentence_bounds(scratch.tokens, centre)
        radius = sample_window_radius(args.stream, key, centre)
        first = max(sentence_start, centre - radius)
        remaining = min(sentence_stop, centre + radius + 1) - first - 1
        window_count += int32(remaining > 0)
        while remaining > 0:
            count = remaining
            if not CBOW:  # noqa: SIM102 (evaluated at compile time)
                if remaining > args.sizes.max_batch:  # split a wide window into equal steps
                    step_count = (remaining + args.sizes.max_batch - 1) // args.sizes.max_batch
                    count = remaining // step_count
            ops.sync()
            if NS:
                sampled_count = sample_negatives(args, scratch, key, step, sampled_count)
            if ops.PREFETCHES:
                list_prefetch_rows(args, scratch, centre, end - 1, step)
            tile_count = list_output_rows(args, scratch, word, step)
            loss = loss + train_step(args, scratch, first, count, centre, tile_count, learning_rate)
            first += count
            remaining -= count
            step += 1
    total = ops.sum_slots(loss, TILE)
    if ops.get_lane_index() == 0:
        args.losses[index] = total
        args.window_counts[index] = window_count
