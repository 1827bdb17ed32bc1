"""One SGD step on one window. Shared by the CPU and the GPU.

With hidden rows H (skip-gram: the context words; CBOW: their mean) and output rows O:

    scores = H @ O.T
    errors = learning_rate * (labels - sigmoid(scores))
    errors are scaled down for any row of O whose score they would change too much
    context rows += errors @ O
    O += errors.T @ H

This is `models.SkipGram` or `models.CBOW` under SGD with a batch of one window, except for one
term noted at `update_skipgram`. A word that occurs twice gets both updates.
The window's context is `count` words of `scratch.tokens` from `first` on, skipping `centre`.

`train_step`, at the end of the file, is the whole step. O is processed a *tile* of TILE rows at a
time, and a row a *block* of columns at a time; see `target.Ops`.
"""

from typing import TYPE_CHECKING

from numpy import float32

from w2v_xp.kernels.shared.layout import (
    NEXT_INPUT,
    NEXT_OUTPUT,
    SLOTS,
    Block,
    Int,
    KernelArgs,
    Row,
    Scratch,
    Slots,
    TileRows,
)
from w2v_xp.kernels.shared.rows import (
    are_outputs_distinct,
    get_context_word,
    get_damping,
    get_row,
    list_context_rows,
    prefetch_burst,
    prefetch_column,
    prefetch_strip,
)

if TYPE_CHECKING:
    from w2v_xp.kernels.shared.target import (
        CBOW,
        DAMPED_INPUTS,
        DAMPED_OUTPUTS,
        FIXED,
        GATHERED,
        NS,
        STRIP,
        TILE,
        TILE_IN_REGISTERS,
        ops,
    )

# The modes of `update_tile`. BOTH_EXCLUSIVE is BOTH where no other slot updates the same row.
ONLY_HIDDEN, ONLY_OUTPUTS, BOTH, BOTH_EXCLUSIVE = range(4)


def get_error_index(args: KernelArgs, tile: Int, h: Int) -> Int:
    """Return the index in `scratch.errors` of the slots for `tile` and hidden row `h`."""
    return (tile * args.sizes.max_batch + h) * SLOTS


def pool_context(
    args: KernelArgs,
    scratch: Scratch,
    first: Int,
    count: Int,
    centre: Int,
    start: Int,
    block_count: Int,
) -> None:
    """Compute one strip of columns of CBOW's hidden row: the mean or sum of the context."""
    coefficient = float32(1) / float32(count) if args.cbow_mean else float32(1)
    pooled = ops.allocate_blocks(STRIP)
    prefetch_strip(scratch, NEXT_INPUT, start, block_count)
    for position in range(first, first + count, GATHERED // STRIP):
        ops.disable_unrolling()
        gathered = ops.allocate_blocks(GATHERED)
        for i in range(GATHERED // STRIP):
            if i == 0 or position + i < first + count:
                row = get_row(args, args.inputs, get_context_word(scratch, position + i, centre))
                for b in range(STRIP):
                    if b < block_count:
                        gathered[i * STRIP + b] = ops.load_row(row, start + b * ops.BLOCK)
        for i in range(GATHERED):
            if i % STRIP < block_count:
                pooled[i % STRIP] = ops.fma(coefficient, gathered[i], pooled[i % STRIP])
    for b in range(STRIP):
        if b < block_count:
            ops.store(scratch.hidden, 0, start + b * ops.BLOCK, pooled[b])


def scatter_to_context(
    args: KernelArgs,
    scratch: Scratch,
    first: Int,
    count: Int,
    centre: Int,
    start: Int,
    block_count: Int,
) -> None:
    """Add one strip of the hidden row's update to each context word; see `CBOW.backward`."""
    coefficient = float32(1) if args.cbow_mean else float32(1) / float32(count)
    delta = ops.allocate_blocks(STRIP)
    if NS:
        prefetch_strip(scratch, NEXT_OUTPUT, start, block_count)
    for b in range(STRIP):
        if b < block_count:
            delta[b] = ops.load(scratch.hidden, args.sizes.width, start + b * ops.BLOCK)
    for position in range(first, first + count):
        ops.disable_unrolling()
        word = get_context_word(scratch, position, centre)
        row, factor = get_row(args, args.inputs, word), coefficient
        if DAMPED_INPUTS:
            factor = coefficient * get_damping(args.inputs, word)
        for b in range(STRIP):
            if b < block_count:
                ops.add_to_row(row, start + b * ops.BLOCK, ops.scale(factor, delta[b]))


def split_into_strips(args: KernelArgs) -> tuple[Int, Int]:
    """Return the column at which the full strips end, and the number of blocks after it.

    A strip is the STRIP blocks of a row that CBOW keeps in registers at a time.
    """
    block_count = (args.sizes.columns + ops.BLOCK - 1) // ops.BLOCK
    return block_count // STRIP * STRIP * ops.BLOCK, block_count % STRIP


def compute_scores(
    args: KernelArgs, scratch: Scratch, tile_rows: TileRows, hidden_count: Int, tile: Int
) -> None:
    """Compute scores = H @ O.T for one tile, and after them each hidden row's squared norm."""
    rows = ops.load_addresses(scratch.output_rows, tile * TILE)
    for start in range(0, args.sizes.columns, ops.CACHED_COLUMNS):
        outputs = tile_rows
        if not TILE_IN_REGISTERS:
            outputs = ops.load_tile(rows, start)
        ops.finish_copies()
        for h in range(hidden_count):
            ops.disable_unrolling()
            products = ops.allocate_products(SLOTS)
            if not CBOW:
                row = scratch.context_rows[h]
            for column in range(
                start, min(args.sizes.columns, start + ops.CACHED_COLUMNS), ops.BLOCK
            ):
                if CBOW:
                    x = ops.load(scratch.hidden, 0, column)
                else:  # copied, since the row itself is updated before the last use of H
                    x = ops.load_copied_block(scratch.hidden, h * args.sizes.width, row, column)
                for k in range(TILE):
                    products[k] = ops.add_products(
                        x, ops.get_tile_block(outputs, k, column), products[k]
                    )
                products[TILE] = ops.add_products(x, x, products[TILE])
            scores = ops.sum_each(products)
            index = get_error_index(args, tile, h)
            if start:
                scores = scores + ops.load_slots(scratch.errors, index, TILE + 1)
            ops.store_slots(scratch.errors, index, scores)


def limit_errors(
    args: KernelArgs, scratch: Scratch, hidden_count: Int, tile: Int, score_change: Slots
) -> None:
    """Scale down errors whose `score_change` exceeds the limit; see `losses.limit_step`."""
    factor = args.max_score_change / ops.maximum(score_change, args.max_score_change)
    for h in range(hidden_count):
        ops.disable_unrolling()
        error = ops.load_slots(scratch.errors, get_error_index(args, tile, h), TILE)
        ops.store_slots(scratch.errors, get_error_index(args, tile, h), factor * error)


def compute_errors(
    args: KernelArgs, scratch: Scratch, hidden_count: Int, tile: Int, learning_rate: float32
) -> Slots:
    """Replace a tile's scores with errors, and return each loss: -log sigmoid(sign * score)."""
    half = float32(0.5)
    sign = ops.load_slots(scratch.signs, tile * TILE, TILE)
    is_active = sign * sign
    loss, score_change = ops.make_zero_slots(), ops.make_zero_slots()
    for h in range(hidden_count):
        ops.disable_unrolling()
        x = ops.load_slots(scratch.errors, get_error_index(args, tile, h), TILE + 1)
        minus_abs = ops.copysign(x, float32(-1))
        exp_minus_abs = ops.exp(minus_abs)  # at most 1, so it cannot overflow
        # This is sigmoid(x) - 1/2.
        centred_sigmoid = ops.copysign(float32(1) / (float32(1) + exp_minus_abs) - half, x)
        error = learning_rate * (half * sign - is_active * centred_sigmoid)
        ops.store_slots(scratch.errors, get_error_index(args, tile, h), error)
        score_change = score_change + ops.get_slot(x, TILE) * ops.copysign(error, half)
        loss = loss + is_active * (ops.log1p(exp_minus_abs) - half * (minus_abs + sign * x))
    if ops.any_above(score_change, args.max_score_change, TILE):
        limit_errors(args, scratch, hidden_count, tile, score_change)
    return loss


def load_output_block(tile_rows: TileRows, row: Row, k: Int, column: Int) -> Block:
    if TILE_IN_REGISTERS:
        return ops.get_tile_block(tile_rows, k, column)
    return ops.load_row(row, column)


def update_cbow(
    args: KernelArgs, scratch: Scratch, tile_rows: TileRows, tile: Int, mode: Int
) -> None:
    """Update one tile. The hidden row's update is accumulated for `scatter_to_context`."""
    rows = ops.load_addresses(scratch.output_rows, tile * TILE)
    errors = ops.load_slots(scratch.errors, get_error_index(args, tile, 0), TILE)
    damped = errors
    if DAMPED_OUTPUTS:
        damped = errors * ops.load_slots(scratch.output_damping, tile * TILE, TILE)
    for column in range(0, args.sizes.columns, ops.BLOCK):
        prefetch_column(args, scratch, tile, column)
        if mode != ONLY_OUTPUTS:
            delta = ops.allocate_blocks(1)
            if tile:
                delta[0] = ops.load(scratch.hidden, args.sizes.width, column)
            for k in range(TILE):
                output = load_output_block(tile_rows, rows[k], k, column)
                delta[0] = ops.fma(ops.get_slot(errors, k), output, delta[0])
            ops.store(scratch.hidden, args.sizes.width, column, delta[0])
        if mode != ONLY_HIDDEN:
            x = ops.load(scratch.hidden, 0, column)
            for k in range(TILE):
                ops.add_to_row(rows[k], column, ops.scale(ops.get_slot(damped, k), x))


def update_skipgram(
    args: KernelArgs, scratch: Scratch, tile_rows: TileRows, hidden_count: Int, tile: Int, mode: Int
) -> None:
    """Update one tile. Each context row uses O as updated by the context rows before it.

    So the pairs are applied sequentially, at no extra cost. Otherwise what a window's words have in
    common (such as a graph's communities) drifts out of their vectors and into O, at any learning
    rate.
    """
    rows = ops.load_addresses(scratch.output_rows, tile * TILE)
    for column in range(0, args.sizes.columns, ops.BLOCK):
        prefetch_column(args, scratch, tile, column)
        old, updated = ops.allocate_blocks(TILE), ops.allocate_blocks(TILE)
        if mode != ONLY_OUTPUTS:
            for k in range(TILE):
                old[k] = load_output_block(tile_rows, rows[k], k, column)
                updated[k] = old[k]
        for h in range(hidden_count):
            ops.disable_unrolling()
            x = ops.load(scratch.hidden, h * args.sizes.width, column)
            partial_sums = ops.allocate_blocks(2)  # two sums shorten the dependency chain
            for k in range(TILE):
                error = scratch.errors[get_error_index(args, tile, h) + k]
                if k < 2:
                    partial_sums[k] = ops.scale(error, updated[k])
                else:
                    partial_sums[k & 1] = ops.accumulate(error, updated[k], partial_sums[k & 1])
                if DAMPED_OUTPUTS:
                    error *= scratch.output_damping[tile * TILE + k]
                updated[k] = ops.accumulate(error, x, updated[k])
            delta = ops.add(partial_sums[0], partial_sums[1])
            if DAMPED_INPUTS:
                delta = ops.scale(scratch.context_damping[h], delta)
            if mode != ONLY_OUTPUTS:
                ops.add_to_row(scratch.context_rows[h], column, delta)
        for k in range(TILE):
            last = TILE - 1 - k  # padding slots first: they contain an unchanged copy of a row
            if mode == BOTH_EXCLUSIVE:
                ops.store_row(rows[last], column, updated[last])
            elif mode != ONLY_HIDDEN:
                ops.add_to_row(rows[last], column, ops.fma(float32(-1), old[last], updated[last]))


def update_tile(
    args: KernelArgs, scratch: Scratch, tile_rows: TileRows, hidden_count: Int, tile: Int, mode: Int
) -> None:
    """Apply H += errors @ O, or O += errors.T @ H, or both, according to `mode`."""
    if CBOW:
        update_cbow(args, scratch, tile_rows, tile, mode)
    else:
        update_skipgram(args, scratch, tile_rows, hidden_count, tile, mode)


def update_weights(
    args: KernelArgs, scratch: Scratch, tile_rows: TileRows, hidden_count: Int, tile_count: Int
) -> None:
    """Update all tiles. A word may be in two, so a tile's O waits until later ones read it."""
    deferred = args.sizes.negative // TILE
    if ops.OVERWRITES and FIXED:  # noqa: SIM102 (evaluated at compile time)
        if (CBOW and not deferred) or are_outputs_distinct(args, scratch):
            for tile in range(tile_count):
                update_tile(args, scratch, tile_rows, hidden_count, tile, BOTH_EXCLUSIVE)
            return
    for i in range(tile_count + deferred):
        mode = ONLY_HIDDEN if i < deferred else BOTH if i < tile_count else ONLY_OUTPUTS
        next_tile = i if i < tile_count else i - tile_count
        update_tile(args, scratch, tile_rows, hidden_count, next_tile, mode)


def train_step(
    args: KernelArgs,
    scratch: Scratch,
    first: Int,
    count: Int,
    centre: Int,
    tile_count: Int,
    learning_rate: float32,
) -> Slots:
    """Run the forward pass, the backward pass and the update. Returns each slot's loss."""
    prefetch_burst(args, scratch, 0)
    if not CBOW:
        list_context_rows(args, scratch, first, count, centre)
    ops.sync()
    tile_rows = ops.load_tile(ops.load_addresses(scratch.output_rows, 0), 0)
    # Forward: the hidden rows, then their scores.
    if CBOW:
        hidden_count = 1
        strips_end, last_blocks = split_into_strips(args)
        for start in range(0, strips_end, STRIP * ops.BLOCK):
            pool_context(args, scratch, first, count, centre, start, STRIP)
        if last_blocks:
            pool_context(args, scratch, first, count, centre, strips_end, last_blocks)
    else:
        hidden_count = count
        ops.start_copies(scratch.hidden, scratch.context_rows, hidden_count)
    for tile in range(tile_count):
        compute_scores(args, scratch, tile_rows, hidden_count, tile)
    prefetch_burst(args, scratch, 1)
    # Backward: the loss, and the error of each score.
    loss = ops.make_zero_slots()
    for tile in range(tile_count):
        loss = loss + compute_errors(args, scratch, hidden_count, tile, learning_rate)
    ops.sync()
    prefetch_burst(args, scratch, 2)
    # Update: the output rows and the context words.
    update_weights(args, scratch, tile_rows, hidden_count, tile_count)
    if CBOW:
        for start in range(0, strips_end, STRIP * ops.BLOCK):
            scatter_to_context(args, scratch, first, count, centre, start, STRIP)
        if last_blocks:
            scatter_to_context(args, scratch, first, count, centre, strips_end, last_blocks)
    return loss
