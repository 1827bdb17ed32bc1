"""Selects the weight rows of a step, and prefetches later ones. Shared by the CPU and the GPU."""

from typing import TYPE_CHECKING

from numpy import float32, int64

from w2v_xp.backend.array_ops import LINE_FLOATS
from w2v_xp.kernels.shared.layout import (
    NEXT_INPUT,
    NEXT_NEGATIVES,
    NEXT_OUTPUT,
    PREFETCH_COLUMNS,
    PREFETCH_NODES,
    PREFETCH_STEPS,
    Int,
    KernelArgs,
    Row,
    Scratch,
    Table,
)
from w2v_xp.kernels.shared.sampling import get_negative

if TYPE_CHECKING:
    from w2v_xp.kernels.shared.target import CBOW, DAMPED_INPUTS, DAMPED_OUTPUTS, HS, NS, TILE, ops


def get_row(args: KernelArgs, table: Table, row: Int) -> Row:
    return ops.get_row_address(table, int64(row) * args.sizes.width)


def get_damping(table: Table, row: Int) -> float32:
    return table.damping[min(row, table.first_uniform_row)]


def get_context_word(scratch: Scratch, position: Int, centre: Int) -> Int:
    """Return the word at `position`, where positions do not count the centre word."""
    return scratch.tokens[position + (position >= centre)]


def get_path_node(args: KernelArgs, word: Int, level: Int) -> Int:
    """Return sign * (row + 1) for the node at `level` of the Huffman path of `word`."""
    return args.paths[int64(word) * args.max_depth + level]


def list_context_rows(
    args: KernelArgs, scratch: Scratch, first: Int, count: Int, centre: Int
) -> None:
    """List skip-gram's hidden rows, which are the input vectors of the context words."""
    for h in range(ops.get_lane_index(), count, ops.LANES):
        ops.disable_unrolling()
        word = get_context_word(scratch, first + h, centre)
        scratch.context_rows[h] = get_row(args, args.inputs, word)
        if DAMPED_INPUTS:
            scratch.context_damping[h] = get_damping(args.inputs, word)


def set_output(
    args: KernelArgs, scratch: Scratch, slot: Int, table: Table, row: Int, sign: float32
) -> None:
    scratch.output_rows[slot] = get_row(args, table, row)
    scratch.signs[slot] = sign
    if DAMPED_OUTPUTS:
        scratch.output_damping[slot] = get_damping(table, row)


def list_output_rows(args: KernelArgs, scratch: Scratch, word: Int, step: Int) -> Int:
    """List the output rows to score, and return their number of tiles.

    They are `word` and its negative samples, then the nodes of its Huffman path. The last tile is
    filled with padding slots, whose sign is 0.
    """
    count = 0
    if NS:
        count = 1 + args.sizes.negative
        if ops.get_lane_index() == 0:
            set_output(args, scratch, 0, args.outputs, word, float32(1))
        for k in range(ops.get_lane_index(), args.sizes.negative, ops.LANES):
            negative = get_negative(args, scratch, step, k)
            set_output(args, scratch, 1 + k, args.outputs, negative, -float32(negative != word))
    if HS:
        depth = args.depths[word]
        for level in range(ops.get_lane_index(), depth, ops.LANES):
            ops.disable_unrolling()
            node = get_path_node(args, word, level)
            sign = float32(node >> 31 | 1)  # avoids a mispredicted branch
            set_output(args, scratch, count + level, args.tree, max(node, -node) - 1, sign)
        count += depth
    tile_count = (count + TILE - 1) // TILE
    if HS:  # a constant number of slots avoids a mispredicted branch
        for k in range(ops.get_lane_index(), TILE - 1, ops.LANES):
            set_output(args, scratch, count + k, args.tree, 0, float32(0))
    else:
        for padding in range(count + ops.get_lane_index(), tile_count * TILE, ops.LANES):
            set_output(args, scratch, padding, args.outputs, word, float32(0))
    return tile_count


def are_outputs_distinct(args: KernelArgs, scratch: Scratch) -> bool:
    """Return whether no word was sampled twice. A Huffman path never repeats a node."""
    are_distinct = True
    for k in range(1, 1 + args.sizes.negative):
        for earlier in range(k):
            are_distinct &= scratch.output_rows[k] != scratch.output_rows[earlier]
    return are_distinct


def prefetch_row(args: KernelArgs, row: Row) -> None:
    for column in range(0, min(args.sizes.columns, PREFETCH_COLUMNS), LINE_FLOATS):
        ops.prefetch(row, column)


def list_prefetch_rows(
    args: KernelArgs, scratch: Scratch, centre: Int, last: Int, step: Int
) -> None:
    """List the rows that are first used PREFETCH_STEPS from now, for this step to prefetch."""
    next_context = scratch.tokens[min(centre + PREFETCH_STEPS + args.stream.window, last)]
    word = max(scratch.tokens[min(centre + PREFETCH_STEPS, last)], 0)
    scratch.prefetch_rows[NEXT_INPUT] = get_row(args, args.inputs, max(next_context, 0))
    if NS:
        scratch.prefetch_rows[NEXT_OUTPUT] = get_row(args, args.outputs, word)
        for k in range(args.sizes.new_negatives):
            negative = get_negative(args, scratch, step + PREFETCH_STEPS, k)
            scratch.prefetch_rows[NEXT_NEGATIVES + k] = get_row(args, args.outputs, negative)
    if HS:
        for k in range(PREFETCH_NODES):
            node = get_path_node(args, word, max(args.depths[word] - 1 - k, 0))
            scratch.prefetch_nodes[k] = get_row(args, args.tree, max(node, -node) - 1)
        # Those lookups would miss the cache too, so they are prefetched earlier still.
        later_word = max(scratch.tokens[min(centre + 2 * PREFETCH_STEPS, last)], 0)
        ops.prefetch_element(args.depths, later_word)
        for level in range(0, 2 * LINE_FLOATS, LINE_FLOATS):
            ops.prefetch_element(args.paths, int64(later_word) * args.max_depth + level)


def should_prefetch_in_bursts(args: KernelArgs) -> bool:
    """Return whether to prefetch whole rows between a step's phases, not during them.

    A core has a limited number of outstanding cache misses, so prefetches are spread over the step.
    Skip-gram's update is too busy for them, unless rows are too long to prefetch whole.
    """
    return not CBOW and args.sizes.columns <= PREFETCH_COLUMNS


def prefetch_burst(args: KernelArgs, scratch: Scratch, phase: Int) -> None:
    """Prefetch a third of the listed rows, before phase 0, 1 or 2 of a step."""
    if ops.PREFETCHES:
        if HS:
            for i in range(phase, PREFETCH_NODES, 3):
                prefetch_row(args, scratch.prefetch_nodes[i])
        if should_prefetch_in_bursts(args):
            for i in range(phase, NEXT_NEGATIVES + args.sizes.new_negatives if NS else 1, 3):
                prefetch_row(args, scratch.prefetch_rows[i])


def prefetch_column(args: KernelArgs, scratch: Scratch, tile: Int, column: Int) -> None:
    """Prefetch one block of the listed rows, during the update of `tile`."""
    if ops.PREFETCHES:  # noqa: SIM102 (evaluated at compile time)
        if not should_prefetch_in_bursts(args):
            if tile < args.sizes.new_negatives and column % LINE_FLOATS == 0:
                ops.prefetch(scratch.prefetch_rows[NEXT_NEGATIVES + tile], column)
            if not CBOW and tile == 0:  # if a cache line is two blocks, the two rows alternate
                for i in range(column % LINE_FLOATS // ops.BLOCK, 1 + NS, LINE_FLOATS // ops.BLOCK):
                    ops.prefetch(scratch.prefetch_rows[i], column)


def prefetch_strip(scratch: Scratch, index: Int, start: Int, block_count: Int) -> None:
    """Prefetch a strip of `prefetch_rows[index]`, while CBOW reads or updates its context."""
    if ops.PREFETCHES:
        for column in range(0, block_count * ops.BLOCK, LINE_FLOATS):
            ops.prefetch(scratch.prefetch_rows[index], start + column)
