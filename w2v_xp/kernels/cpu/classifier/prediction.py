"""From lines of text to their most probable labels, with fastText's probabilities."""

import math
from typing import NamedTuple

from numpy import float32, int64, uint64

from w2v_xp.backend import Array
from w2v_xp.backend.array_ops import LINE_FLOATS
from w2v_xp.io.classifiers.data import LOSSES
from w2v_xp.kernels.cpu import ops
from w2v_xp.kernels.cpu.classifier.ngrams import Hashing, list_character_ngrams, list_word_ngrams
from w2v_xp.kernels.cpu.classifier.tokens import (
    END_KEY,
    Line,
    find_slot,
    get_first_slot,
    has_prefix,
    scan_line,
)
from w2v_xp.kernels.cpu.compiler import compile_lazily
from w2v_xp.kernels.cpu.numba_internals import get_address, inlined, to_struct_pointer
from w2v_xp.kernels.shared.layout import SLOTS, Int, Row

HS, SOFTMAX = LOSSES.index("hs"), LOSSES.index("softmax")
EPSILON = float32(1e-5)  # fastText adds it to each probability, before taking a logarithm
MAX_SIGMOID, SIGMOID_STEPS = float32(8), float32(32)  # fastText's table: its range, steps per unit
PREFETCH_ROWS = 24  # rows between prefetching one and adding it
LABEL = -1  # instead of a token's feature count


class Model(NamedTuple):
    """A classifier. All arrays are one-dimensional."""

    hashing: Hashing
    table: Array  # of the words, then the labels; see `tokens.build_table`
    word_count: int
    label_count: int
    label_prefix: Array
    bucket_rows: Array  # each bucket's row + 1, or 0; empty if `hashing` gives the rows
    is_pruned: int  # see `ClassifierData`
    inputs: Array
    columns: int  # floats in a row of `inputs`
    width: int  # floats in a padded row of `outputs` or of the workspace
    outputs: Array  # empty if `inputs` are already multiplied by it, so that their mean is scores
    loss: int  # an index of LOSSES
    children: Array  # for each inner node of the tree: nodes, which are numbered after the labels


class Workspace(NamedTuple):
    """The working memory of one thread."""

    line: Line
    rows: Array  # buckets, and then their rows
    hidden: Array
    scores: Array  # for each label; or the probabilities of the nodes on `stack`
    stack: Array
    cache_table: Array  # direct-mapped: a token's key and its feature count
    cache_sums: Array  # the sum of its word's row and its character n-grams' rows


class Results(NamedTuple):
    """The best `k` labels of each line. While a line is processed, its entries are a min-heap."""

    labels: Array  # -1 for none
    probabilities: Array


@inlined
def add_row(model: Model, total: Row, row: Row) -> None:
    """total += row. An unpadded row's last block overlaps the one before it."""
    last = model.columns - ops.BLOCK
    last_sum = ops.load_row(total, last) + ops.load_row(row, last)
    for column in range(0, last, ops.BLOCK):
        ops.disable_unrolling()
        ops.add_to_row(total, column, ops.load_row(row, column))
    ops.store_row(total, last, last_sum)


@inlined
def prefetch_row(model: Model, row: Row) -> None:
    for column in range(0, model.columns, LINE_FLOATS):
        ops.disable_unrolling()
        ops.prefetch(row, column)


@inlined
def get_input_row(model: Model, index: int) -> Row:
    return get_address(model.inputs) + 4 * model.columns * int64(index)


@inlined
def add_features(model: Model, rows: Array, word_count: int, count: int, total: Row) -> Int:
    """Add `word_count` rows and then the rows of buckets. Returns how many count in a mean."""
    has_map = len(model.bucket_rows) > 0
    row_count: Int = int64(word_count if has_map else count)
    for i in range(row_count, count):
        ops.prefetch(get_address(model.bucket_rows), rows[i])
    for i in range(row_count, count):
        rows[row_count] = model.bucket_rows[rows[i]] - 1
        row_count += rows[row_count] >= 0
    for i in range(min(PREFETCH_ROWS, row_count)):
        prefetch_row(model, get_input_row(model, rows[i]))
    for i in range(row_count):
        if i + PREFETCH_ROWS < row_count:
            prefetch_row(model, get_input_row(model, rows[i + PREFETCH_ROWS]))
        add_row(model, total, get_input_row(model, rows[i]))
    return row_count if model.is_pruned else count


@inlined
def clear_row(model: Model, row: Row) -> None:
    for column in range(0, model.width, ops.BLOCK):
        ops.disable_unrolling()
        ops.store_row(row, column, ops.allocate_blocks(1)[0])


@inlined
def list_word(model: Model, text: Array, line: Line, i: int, rows: Array, first: Int) -> Int:
    """Write the row of token `i` to `rows[first]`. Returns 1, 0 if it is unknown, or LABEL."""
    word = int64(model.table[find_slot(model.table, line.keys[i]) + 1]) - 1
    rows[first] = word
    if word < 0:
        return LABEL if has_prefix(text, line.bounds[2 * i], model.label_prefix) else 0
    return 1 if word < model.word_count else LABEL


@inlined
def get_cached_sum(model: Model, work: Workspace, slot: int) -> Row:
    return get_address(work.cache_sums) + 2 * model.width * slot


@inlined
def add_subwords(model: Model, work: Workspace, text: Array, i: int) -> Int:
    """Add token `i` and its character n-grams to `hidden`. Returns their count, or LABEL."""
    key = work.line.keys[i]
    slot = get_first_slot(work.cache_table, key)
    total = get_cached_sum(model, work, slot)
    if work.cache_table[slot] != key:
        count = word_count = list_word(model, text, work.line, i, work.rows, 0)
        if word_count == LABEL:
            return LABEL
        if key != END_KEY:
            start, end = work.line.bounds[2 * i], work.line.bounds[2 * i + 1]
            count = list_character_ngrams(model.hashing, text, start, end, work.rows, word_count)
        clear_row(model, total)
        count = add_features(model, work.rows, word_count, count, total)
        work.cache_table[slot], work.cache_table[slot + 1] = key, uint64(count)
    add_row(model, get_address(work.hidden), total)
    return int64(work.cache_table[slot + 1])


@inlined
def compute_hidden(model: Model, work: Workspace, text: Array, token_count: int) -> bool:
    """Set `hidden` to the mean of the features of `work.line`. Returns whether it has any."""
    line, hidden = work.line, get_address(work.hidden)
    clear_row(model, hidden)
    for i in range(token_count if model.hashing.max_n else 0):
        slot = get_first_slot(work.cache_table, line.keys[i])
        prefetch_row(model, get_cached_sum(model, work, slot))
    hash_count, word_count, feature_count = int64(0), int64(0), int64(0)
    for i in range(token_count):
        if model.hashing.max_n:
            count = add_subwords(model, work, text, i)
            feature_count += max(count, 0)
        else:
            count = list_word(model, text, line, i, work.rows, word_count)
            word_count += max(count, 0)
        line.hashes[hash_count] = line.hashes[i]
        hash_count += count != LABEL
        if line.keys[i] == END_KEY:  # as in fastText, a literal "</s>" ends the text too
            break
    stop = list_word_ngrams(model.hashing, line.hashes, hash_count, work.rows, word_count)
    feature_count += add_features(model, work.rows, word_count, stop, hidden)
    factor = float32(1) / float32(max(1, feature_count))
    for column in range(0, model.width, ops.BLOCK):
        ops.store_row(hidden, column, factor * ops.load_row(hidden, column))
    return feature_count > 0


@inlined
def compute_score(model: Model, hidden: Array, output: int) -> float32:
    if len(model.outputs) == 0:
        return hidden[output]
    products = ops.allocate_products(SLOTS)
    for column in range(0, model.width, ops.BLOCK):
        ops.disable_unrolling()
        weights = ops.load(model.outputs, output * model.width, column)
        products[0] = ops.add_products(ops.load(hidden, 0, column), weights, products[0])
    return ops.get_slot(ops.sum_each(products), 0)


@inlined
def compute_sigmoid(score: float32) -> float32:
    return float32(1) / (float32(1) + math.exp(-score))


@inlined
def compute_stepped_sigmoid(score: float32) -> float32:
    """The value in fastText's lookup table, which rounds the score down."""
    if score < -MAX_SIGMOID or score > MAX_SIGMOID:
        return float32(score > 0)
    step = float32(int64((score + MAX_SIGMOID) * SIGMOID_STEPS))
    return compute_sigmoid(step / SIGMOID_STEPS - MAX_SIGMOID)


@inlined
def replace_worst(best: Results, first: int, size: int, label: int, probability: float32) -> None:
    """Replace the root of the heap of `size` entries that starts at `first`."""
    parent = int64(0)
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        if child + 1 < size:
            child += best.probabilities[first + child + 1] < best.probabilities[first + child]
        if best.probabilities[first + child] > probability:
            break
        best.labels[first + parent] = best.labels[first + child]
        best.probabilities[first + parent] = best.probabilities[first + child]
        parent = child
    best.labels[first + parent], best.probabilities[first + parent] = label, probability


@inlined
def rank_labels(
    model: Model, work: Workspace, threshold: float32, best: Results, first: int, k: int
) -> None:
    """Put the most probable labels on the heap. Of equal ones the last wins, as in fastText."""
    scores, max_score, factor = work.scores, float32(-math.inf), float32(1)
    for label in range(model.label_count):
        scores[label] = compute_score(model, work.hidden, label)
        max_score = scores[label] if scores[label] > max_score else max_score
    if model.loss == SOFTMAX:
        total = float32(0)
        for label in range(model.label_count):
            scores[label] = math.exp(scores[label] - max_score)
            total += scores[label]
        factor = float32(1) / total
    else:
        for label in range(model.label_count):
            scores[label] = compute_stepped_sigmoid(scores[label])
    for label in range(model.label_count):
        probability = factor * scores[label]
        if probability + EPSILON >= best.probabilities[first] and probability >= threshold:
            replace_worst(best, first, k, label, probability + EPSILON)


@inlined
def search_tree(
    model: Model, work: Workspace, threshold: float32, best: Results, first: int, k: int
) -> None:
    """`rank_labels` by depth-first search, which skips the subtrees that are too improbable."""
    work.stack[0], work.scores[0], size = 2 * model.label_count - 2, float32(1), int64(1)
    while size:
        size -= 1
        node, probability = work.stack[size], work.scores[size]
        if probability < threshold + EPSILON or probability < best.probabilities[first]:
            continue
        if node < model.label_count:
            replace_worst(best, first, k, node, probability)
            continue
        inner = node - model.label_count
        right = compute_sigmoid(compute_score(model, work.hidden, inner))
        is_right_first = int64(right > float32(0.5))
        work.stack[size + 1 - is_right_first] = model.children[2 * inner]
        work.scores[size + 1 - is_right_first] = probability * (float32(1) - right + EPSILON)
        work.stack[size + is_right_first] = model.children[2 * inner + 1]
        work.scores[size + is_right_first] = probability * (right + EPSILON)
        size += 2


@inlined
def predict_each_line(
    model: Model, work: Workspace, text: Array, k: int, threshold: float32, best: Results
) -> Int:
    position, line_count = int64(0), int64(0)
    while position < len(text):
        first = line_count * k
        if first + k > len(best.labels):
            return -1
        table = work.cache_table if model.hashing.max_n else model.table
        token_count, position = scan_line(text, position, work.line, table)
        for i in range(first, first + k):
            best.labels[i], best.probabilities[i] = -1, float32(0)
        if compute_hidden(model, work, text, token_count) and k > 0:
            if model.loss == HS:
                search_tree(model, work, threshold, best, first, k)
            else:
                rank_labels(model, work, threshold, best, first, k)
        for i in range(1, k):  # heapsort, into descending order
            last = first + k - i
            label, probability = best.labels[last], best.probabilities[last]
            best.labels[last] = best.labels[first]
            best.probabilities[last] = best.probabilities[first]
            replace_worst(best, first, k - i, label, probability)
        line_count += 1
    return line_count


@compile_lazily
def predict_lines(
    model: Model, work: Workspace, text: Array, k: int, threshold: float, best: Results
) -> Int:
    """Fill `best` for complete lines. Returns their count, or -1 if `best` is too short."""
    pointers = to_struct_pointer(model), to_struct_pointer(work), to_struct_pointer(best)
    return predict_each_line(pointers[0], pointers[1], text, k, float32(threshold), pointers[2])
