"""Checks a fused kernel against the layers: records its steps, and replays them through them."""

import copy
import functools

import numba
import numpy as np

from w2v_xp import CBOW, SGD, SkipGram, read_corpus, to_cpu
from w2v_xp.backend.array_ops import allocate_aligned, to_padded
from w2v_xp.config import Options
from w2v_xp.kernels.backend import Epoch
from w2v_xp.kernels.cpu import entry as cpu_entry, ops as cpu_ops
from w2v_xp.kernels.cpu.backend import CpuBackend
from w2v_xp.kernels.cpu.numba_internals import inlined
from w2v_xp.kernels.gpu.plan import compute_chunk_stride
from w2v_xp.kernels.shared.binding import bind_source
from w2v_xp.kernels.shared.layout import Scratch, SubwordWeights, get_scratch_sizes
from w2v_xp.nn.losses import limit_step

EPOCH = Epoch(key=2**63 + 12345, initial_learning_rate=0.06, final_learning_rate=0.02)


def make_small_corpus(words=12, sentences=25, longest=30, seed=0):
    """Return a corpus with so few words that most windows repeat a context word and a negative."""
    random = np.random.default_rng(seed)
    probabilities = 1 / np.arange(1, words + 1)
    lengths = random.integers(1, longest, sentences)
    return read_corpus(
        [random.choice(words, n, p=probabilities / probabilities.sum()) for n in lengths],
        min_count=1,
    )


def make_random_model(corpus, sg, size, window=3, device="cpu", norm=1, **keywords):
    counts = corpus.vocabulary.counts
    model = (SkipGram if sg else CBOW)(
        len(counts), size, window, counts=counts, device=device, **keywords
    )
    for i, param in enumerate(model.params):
        param[...] = model.device.put(
            np.random.default_rng(i).normal(0, norm * size**-0.5, param.shape).astype("f")
        )
    return model


@functools.cache
def _compile_recording_loop(variant):
    """Return the shared chunk loop, with a step that records its arguments in `scratch.hidden`."""
    namespace = bind_source(inlined, cpu_ops, variant, cpu_entry)
    outputs, width = (
        variant.sizes.negative + 1 if variant.sizes.negative else 0,
        variant.sizes.width,
    )

    def record_step(args, scratch, first, count, centre, tiles, learning_rate):
        records = scratch.hidden
        offset = int(records[0])
        records[offset], records[offset + 1], records[offset + 2] = (
            learning_rate,
            scratch.tokens[centre],
            count,
        )
        offset += 3
        for position in range(first, first + count):
            records[offset] = scratch.tokens[position + (position >= centre)]
            offset += 1
        for k in range(1, outputs):
            records[offset] = (
                scratch.output_rows[k] - np.int64(args.outputs.weights.ctypes.data)
            ) // (4 * width)
            offset += 1
        records[0] = offset
        return cpu_ops.make_zero_slots()

    namespace["train_step"] = inlined(record_step)
    return numba.njit(namespace["train_chunk"].py_func)


def record_steps(model, corpus, options, chunk_size, segments=None, scattered=False):
    """Return (learning rate, centre, context, negatives) for each step of an epoch."""
    backend = CpuBackend.__new__(CpuBackend)
    super(CpuBackend, backend).__init__(model, corpus, options, chunk_size, is_contended=False)
    variant = backend.variant._replace(damped_inputs=False, damped_outputs=False)
    sizes = get_scratch_sizes(variant, chunk_size, backend.halo) | {"hidden": (2**22, np.float32)}
    scratch = Scratch(**{name: allocate_aligned(*size) for name, size in sizes.items()})
    scratch.hidden[0] = 1
    for segment in segments or [(0, len(corpus.ids))]:
        args = backend.make_args(EPOCH, *segment)
        chunk_count = len(args.losses)
        stride = compute_chunk_stride(chunk_count) if scattered else 1
        for work_index in range(chunk_count):
            _compile_recording_loop(variant)(
                args, scratch, work_index * stride % chunk_count, work_index
            )
    records = iter(scratch.hidden[1 : int(scratch.hidden[0])].tolist())

    def read_ints(count):
        return [int(next(records)) for _ in range(count)]

    return [
        (learning_rate, *read_ints(1), read_ints(*read_ints(1)), read_ints(variant.sizes.negative))
        for learning_rate in records
    ]


def compute_sequential_correction(model, context, damping):
    """Return how a window's earlier pairs change each context's gradient; see `update_skipgram`."""
    overlap = 0
    for i, loss in enumerate(model.losses, 1):
        errors = limit_step(
            loss.loss.backward(1), loss.embed_dot.h, loss.rows, model.max_score_change
        )[0]
        factors = damping[i][loss.grads[0].ids] if damping else 1
        overlap += (errors * factors) @ errors.T
    return np.tril(overlap, -1) @ model.word_vecs[context]


def train_layers(model, steps, damping=None):
    """SGD on one window at a time. Returns the summed loss."""
    total = 0.0
    for learning_rate, centre, context, negatives in steps:
        if model.ns_loss:
            model.ns_loss.sampler.get_negative_sample = lambda _, sampled=negatives: np.array(
                [sampled]
            )
        total += float(model.forward(np.array([context]), np.array([centre])))
        model.sgd_learning_rate = learning_rate
        model.backward()
        if isinstance(model, SkipGram):
            model.grads[0].rows = model.grads[
                0
            ].rows - learning_rate * compute_sequential_correction(model, context, damping)
        for grad, factors in zip(model.grads, damping or (), strict=False):
            grad.rows = grad.rows * factors[grad.ids, None]
        SGD(learning_rate).update(model.params, model.grads)
    return total


def assert_matches_layers(model, corpus, options, make_backend, segments=None, scattered=False):
    reference = copy.deepcopy(model) if model.device.name == "cpu" else copy_to_cpu(model)
    before = [to_cpu(param).copy() for param in model.params]
    with make_backend(model, corpus, options) as backend:
        loss, windows = backend.train(EPOCH, 0, len(corpus.ids))
    steps = record_steps(reference, corpus, options, backend.granularity, segments, scattered)
    damping = getattr(backend, "expected_damping", None)
    expected_loss = train_layers(reference, steps, damping)
    assert 0 < windows <= len(steps)
    for actual, expected, start in zip(model.params, reference.params, before, strict=True):
        assert abs(expected - start).max() > 0.01
        np.testing.assert_allclose(to_cpu(actual), expected, atol=2e-4)
    np.testing.assert_allclose(loss, expected_loss, rtol=3e-4)


def run_subword_sync(bags, words, device, method, size=100):
    """Return every matrix after a sync, in which each word must move by half of its update."""
    random, rows = (
        np.random.default_rng(0),
        np.array([row for bag in bags for row in bag], np.int64),
    )
    starts, weights = np.cumsum([0, *map(len, bags)]), random.random(len(rows), "f")
    lists = starts, rows, weights, random.random(10, "f"), np.full(len(bags), 0.5, "f")
    word_rows, ngram_rows, delta = (
        random.random((n, size), "f") for n in (len(bags), 10, len(bags))
    )
    sums = word_rows.copy()
    np.add.at(
        sums, np.repeat(range(len(bags)), np.diff(starts)), weights[:, None] * ngram_rows[rows]
    )
    matrices = (
        to_padded(matrix.copy(), device) for matrix in (word_rows, ngram_rows, sums + delta, sums)
    )
    subwords = SubwordWeights(*map(device.put, lists), *matrices)
    method(subwords, np.array(words))
    np.testing.assert_allclose(
        to_cpu(subwords.synced_vectors)[words], (sums + delta / 2)[words], atol=1e-5
    )
    return np.concatenate([to_cpu(matrix) for matrix in subwords[5:]])


def copy_to_cpu(model):
    keywords = {"mean": model.mean} if isinstance(model, CBOW) else {}
    return type(model)(
        *model.word_vecs.shape,
        model.window_size,
        counts=model.counts,
        negative=model.ns_loss.sampler.sample_size if model.ns_loss else 0,
        hs=model.hs_loss is not None,
        weights=type(model.weights)(
            *(None if w is None else to_cpu(w).copy() for w in model.weights)
        ),
        device="cpu",
        **keywords,
    )


# Sizes on both sides of a block boundary, several tiles, padding slots, windows of several steps,
# and vectors with norms so large that the errors are limited.
CASES = {
    "skipgram": ({"sg": 1, "size": 100}, Options(window=5, sample=0.05)),
    "cbow": ({"sg": 0, "size": 100}, Options(window=5, sample=0.05)),
    "skipgram limited": ({"sg": 1, "size": 100, "norm": 6}, Options(window=5, sample=0.003)),
    "cbow limited": ({"sg": 0, "size": 100, "norm": 15}, Options(window=2, sample=0.003)),
    "skipgram wide": ({"sg": 1, "size": 420, "negative": 12}, Options(window=13, sample=0)),
    "cbow sum": (
        {"sg": 0, "size": 3, "negative": 1, "mean": False},
        Options(window=2, shrink_windows=False, sample=0),
    ),
    "skipgram hs": (
        {"sg": 1, "size": 17, "negative": 0, "hs": True},
        Options(window=3, sample=0.05),
    ),
    "cbow hs and negatives": (
        {"sg": 0, "size": 130, "negative": 7, "hs": True},
        Options(window=9, sample=0.05),
    ),
}
