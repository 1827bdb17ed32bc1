"""One SGD step of the classifier: CBOW's step, with a text as the context and a label as target.

`binding.bind_source` compiles this file together with the shared source. The step is
`nn.classifier.BagClassifier` under SGD with a batch of one text, except that texts with a small
error are sampled, and that the step is limited by the text's total error; see `train_text`.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

from numpy import float32, int64, uint64

from w2v_xp.backend import Array
from w2v_xp.io.classifiers.data import LOSSES
from w2v_xp.kernels.cpu.classifier.tokens import Bags
from w2v_xp.kernels.cpu.numba_internals import to_struct_pointer
from w2v_xp.kernels.shared.layout import SLOTS, Int, KernelArgs, Scratch
from w2v_xp.kernels.shared.rows import list_output_rows, set_output
from w2v_xp.kernels.shared.sampling import generate_random, sample_alias_table, scale_to_range
from w2v_xp.kernels.shared.step import (
    BOTH,
    ONLY_HIDDEN,
    ONLY_OUTPUTS,
    compute_errors,
    compute_scores,
    pool_context,
    scatter_to_context,
    split_into_strips,
    update_cbow,
)

if TYPE_CHECKING:
    from w2v_xp.kernels.shared.target import SIZES, STRIP, TILE, ops

TREE_LOSS, SAMPLED_LOSS, SOFTMAX_LOSS, ONE_VS_ALL_LOSS = map(
    LOSSES.index, ("hs", "ns", "softmax", "ova")
)
MAX_WEIGHT = 8  # a text is visited in at least one of this many epochs, on average
UPDATE_SAMPLING = 8  # an update is sampled if its error is this many times below `small_error`


class Texts(NamedTuple):
    """A text's input rows are those of each of its tokens, and those of its word n-grams."""

    tokens: Bags
    token_rows: Bags  # the items of these two have a block of padding at their end
    ngram_rows: Bags
    labels: Bags


class ClassifierArgs(NamedTuple):
    """What a launch needs beside `KernelArgs`, in which `stream.ids` is the order of the texts."""

    texts: Texts
    loss: int  # an index of LOSSES
    negative: int
    small_error: float32  # 0 trains every text in every epoch
    last_errors: Array  # for each text
    repeat_counts: Array  # for each text; see `ngrams.merge_unique_ngrams`
    max_score_change: float32  # in one step


def append_bag(bags: Bags, index: int, out: Array, first: Int) -> Int:
    """Copy a bag to `out[first:]` in whole blocks, and return the index after its last item."""
    start, count = bags.starts[index], bags.starts[index + 1] - bags.starts[index]
    for offset in range(0, count, ops.BLOCK):
        ops.disable_unrolling()
        ops.store(out, first, offset, ops.load(bags.items, start, offset))
    return first + count


def list_input_rows(texts: Texts, text: int, rows: Array) -> Int:
    start, stop = texts.tokens.starts[text], texts.tokens.starts[text + 1]
    for i in range(start, stop):
        first_item = texts.token_rows.starts[texts.tokens.items[i]]
        ops.prefetch(ops.get_address(texts.token_rows.items), first_item)
    count = int64(0)
    for i in range(start, stop):
        count = append_bag(texts.token_rows, texts.tokens.items[i], rows, count)
    return append_bag(texts.ngram_rows, text, rows, count)


def list_label_rows(
    args: KernelArgs, task: ClassifierArgs, scratch: Scratch, text: int, key: uint64
) -> Int:
    """List the output rows to score, and return their number of tiles.

    One-vs-all has all labels of the text as targets. The other losses have a random one.
    """
    labels = task.texts.labels
    start, stop = labels.starts[text], labels.starts[text + 1]
    target = labels.items[start + scale_to_range(generate_random(key, 2), stop - start)]
    if task.loss == TREE_LOSS:
        return list_output_rows(args, scratch, target, 0)
    if task.loss == SAMPLED_LOSS:
        set_output(args, scratch, 0, args.outputs, target, float32(1))
        count, counter = int64(1), int64(3)
        while count <= task.negative:
            random = generate_random(key, counter)
            label = sample_alias_table(args.alias_table, args.vocabulary_size, random)
            set_output(args, scratch, count, args.outputs, label, float32(-1))
            count += label != target
            counter += 1
    else:
        count = int64(args.vocabulary_size)
        for row in range(count):
            set_output(args, scratch, row, args.outputs, row, float32(-1))
        scratch.signs[target] = 1
        for i in range(start, stop if task.loss == ONE_VS_ALL_LOSS else start):
            scratch.signs[labels.items[i]] = 1
    tile_count = (count + TILE - 1) // TILE
    for padding in range(count, tile_count * TILE):
        set_output(args, scratch, padding, args.outputs, target, float32(0))
    return tile_count


def compute_softmax_errors(scratch: Scratch, tile_count: int) -> float32:
    """Replace each score with `label - probability`, and return the target's probability."""
    max_score, totals = scratch.errors[0], ops.make_zero_slots()
    for tile in range(tile_count):
        for slot in range(tile * SLOTS, tile * SLOTS + TILE):
            max_score = scratch.errors[slot] if scratch.errors[slot] > max_score else max_score
    for tile in range(tile_count):
        sign = ops.load_slots(scratch.signs, tile * TILE, TILE)
        scores = ops.load_slots(scratch.errors, tile * SLOTS, TILE)
        powers = sign * sign * ops.exp(ops.copysign(scores - max_score, float32(-1)))
        ops.store_slots(scratch.errors, tile * SLOTS, powers)
        totals = totals + powers
    factor, target_probability = float32(1) / ops.sum_slots(totals, TILE), ops.make_zero_slots()
    for tile in range(tile_count):
        is_target = ops.maximum(ops.load_slots(scratch.signs, tile * TILE, TILE), float32(0))
        probabilities = factor * ops.load_slots(scratch.errors, tile * SLOTS, TILE)
        ops.store_slots(scratch.errors, tile * SLOTS, is_target - probabilities)
        target_probability = target_probability + is_target * probabilities
    return ops.sum_slots(target_probability, TILE)


def run_forward(
    args: KernelArgs, task: ClassifierArgs, scratch: Scratch, count: int, tile_count: int
) -> tuple[float32, float32]:
    """Fill `scratch.errors` for `count` input rows and a learning rate of 1.

    Returns the loss, and the squared norm of the hidden row.
    """
    strips_end, last_blocks = split_into_strips(args)
    for start in range(0, strips_end, STRIP * ops.BLOCK):
        pool_context(args, scratch, 0, count, count, start, STRIP)
    if last_blocks:
        pool_context(args, scratch, 0, count, count, strips_end, last_blocks)
    for tile in range(tile_count):
        compute_scores(args, scratch, ops.load_addresses(scratch.output_rows, 0), 1, tile)
    squared_norm = scratch.errors[TILE]
    if task.loss == SOFTMAX_LOSS:
        return float32(-math.log(compute_softmax_errors(scratch, tile_count))), squared_norm
    losses = ops.make_zero_slots()
    for tile in range(tile_count):
        losses = losses + compute_errors(args, scratch, 1, tile, float32(1))
    return ops.sum_slots(losses, TILE), squared_norm


def run_backward(
    args: KernelArgs, scratch: Scratch, count: int, tile_count: int, has_repeats: bool
) -> None:
    """Apply `scratch.errors`. If an output row may repeat, all are read before any is updated."""
    tile_rows = ops.load_addresses(scratch.output_rows, 0)
    for phase in range(1 + has_repeats):
        mode = (ONLY_OUTPUTS if phase else ONLY_HIDDEN) if has_repeats else BOTH
        for tile in range(tile_count):
            update_cbow(args, scratch, tile_rows, tile, mode)
    strips_end, last_blocks = split_into_strips(args)
    for start in range(0, strips_end, STRIP * ops.BLOCK):
        scatter_to_context(args, scratch, 0, count, count, start, STRIP)
    if last_blocks:
        scatter_to_context(args, scratch, 0, count, count, strips_end, last_blocks)


def sample_weight(error: float32, limit: float32, max_weight: float32, random: uint64) -> float32:
    """Return 1 if `error` reaches `limit`. Below it, return `limit / error` or 0, with mean 1."""
    if not error < limit:
        return float32(1)
    weight = limit / error if limit < max_weight * error else max_weight
    return weight if float32(scale_to_range(random, 2**24)) * weight < 2**24 else float32(0)


def train_text(args: KernelArgs, task: ClassifierArgs, scratch: Scratch, position: int) -> float32:
    """Train the text at `position` of the epoch. Returns its loss, or 0 if it is skipped.

    Most texts are soon classified correctly, and then their gradient is nearly zero. So a text
    whose last error was small is visited at random, with a weight that keeps the expected gradient.
    After the forward pass, a very small update is sampled in the same way.
    """
    text, key = args.stream.ids[position], generate_random(args.stream.key, position)
    limit, max_weight = task.small_error, float32(MAX_WEIGHT)
    weight = sample_weight(task.last_errors[text], limit, max_weight, generate_random(key, 0))
    if weight == 0:
        return float32(0)
    count = list_input_rows(task.texts, text, scratch.tokens)
    if count == 0:
        return float32(0)
    tile_count = list_label_rows(args, task, scratch, text, key)
    loss, squared_norm = run_forward(args, task, scratch, count, tile_count)
    loss, error = weight * loss, float32(0)
    for tile in range(tile_count):
        errors = ops.load_slots(scratch.errors, tile * SLOTS, TILE)
        error += ops.sum_slots(ops.copysign(errors, float32(1)), TILE)
    task.last_errors[text] = error
    if weight * error > limit:  # the error has grown since the last visit: do not overshoot
        weight = limit / error if limit > error else float32(1)
    limit, random = limit / float32(UPDATE_SAMPLING), generate_random(key, 1)
    weight *= sample_weight(weight * error, limit, float32(2**20), random)
    if weight > 0:
        weight *= args.learning_rate - args.learning_rate_decay * float32(position)
        if weight * error * squared_norm > task.max_score_change:  # see `losses.limit_step`
            weight = task.max_score_change / (error * squared_norm)
        for tile in range(tile_count):
            errors = ops.load_slots(scratch.errors, tile * SLOTS, TILE)
            ops.store_slots(scratch.errors, tile * SLOTS, weight * errors)
        args.inputs.damping[0] = float32(1) / float32(count)  # the mean's gradient, unlike in CBOW
        count -= task.repeat_counts[text]
        run_backward(args, scratch, count, tile_count, task.loss == SAMPLED_LOSS)
    return loss


def train_texts(args: KernelArgs, task: ClassifierArgs, scratch: Scratch, queue: Array) -> None:
    """Train chunks of texts from `queue` until it is empty."""
    args = to_struct_pointer(KernelArgs(SIZES, *args[1:]))
    task, scratch = to_struct_pointer(task), to_struct_pointer(scratch)
    while True:
        chunk = ops.fetch_and_increment(queue)
        if chunk >= len(args.losses):
            return
        start, loss = args.start + chunk * args.chunk_size, float32(0)
        for position in range(start, min(args.stop, start + args.chunk_size)):
            loss += train_text(args, task, scratch, position)
        args.losses[chunk] = loss
