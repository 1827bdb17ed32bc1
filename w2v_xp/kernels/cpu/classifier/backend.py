"""Runs the classifier's step on CPU threads."""

import functools
from concurrent.futures import Executor

import numpy as np
from numba.core.dispatcher import Dispatcher

from w2v_xp.backend.array_ops import (
    allocate_aligned,
    get_address,
    get_padded_buffer,
    put_rows,
    take_rows,
)
from w2v_xp.io.classifiers.data import LOSSES, ClassifierSettings
from w2v_xp.kernels.cpu import ops
from w2v_xp.kernels.cpu.classifier import step
from w2v_xp.kernels.cpu.classifier.ngrams import merge_unique_ngrams
from w2v_xp.kernels.cpu.compiler import jit_with_cache
from w2v_xp.kernels.cpu.numba_internals import inlined
from w2v_xp.kernels.shared.binding import bind_source
from w2v_xp.kernels.shared.layout import (
    MAX_PATH,
    KernelArgs,
    Scratch,
    Table,
    TokenStream,
    Variant,
    get_scratch_sizes,
)
from w2v_xp.nn.classifier import NOISE_EXPONENT, build_label_tree, get_step_limit
from w2v_xp.vocabulary.sampling import build_alias_table, compute_noise_distribution

CHUNK_SIZE = 32  # texts that a thread takes at a time
COPIED_ROWS = 2048  # at a time
MIN_CHUNKS_PER_THREAD = 16  # in an epoch; fewer would not repay waking the thread
SMALL_ERROR = 0.1  # see `step.train_text`


@functools.cache
def _build_kernel(variant: Variant) -> Dispatcher:
    namespace = bind_source(inlined, ops, variant, step)
    return jit_with_cache(namespace["train_texts"].py_func, variant)


def _make_table(matrix: np.ndarray) -> Table:
    """Return one thread's view of `matrix`, in which one damping factor serves all rows."""
    damping, no_rows = allocate_aligned(1, np.float32), np.zeros(0, np.float32)
    return Table(get_padded_buffer(matrix), damping, np.int32(0), no_rows)


class KernelTrainer:
    """Trains padded `inputs` and `outputs` in place, on threads that share them without locks.

    Unlike in `CpuBackend`, no row has thread-local copies. The few output rows grow throughout the
    run, and merging copies of them would either slow that growth or diverge.
    """

    def __init__(
        self,
        inputs: np.ndarray,
        outputs: np.ndarray,
        texts: step.Texts,
        label_counts: np.ndarray,
        settings: ClassifierSettings,
        max_features: int,
        pool: Executor,
        core_count: int,
    ) -> None:
        text_count, label_count = len(texts.labels.starts) - 1, len(label_counts)
        self.variant = Variant.create(
            cbow=True, size=inputs.shape[1], negative=0, hs=True, damped=(True, False)
        )
        self.kernel, self.pool = _build_kernel(self.variant), pool
        self.inputs, self.sources = inputs, np.full(len(inputs), -1, np.int32)
        repeat_counts, use_counts = np.zeros(text_count, np.int32), np.zeros(len(inputs), np.int8)
        if settings.word_ngrams > 1:
            bags = texts.token_rows, texts.ngram_rows
            merge_unique_ngrams()(*bags, use_counts, self.sources, repeat_counts)
        self.task = step.ClassifierArgs(
            texts, LOSSES.index(settings.loss), settings.negative, np.float32(SMALL_ERROR),
            last_errors=np.full(text_count, np.inf, np.float32), repeat_counts=repeat_counts,
            max_score_change=np.float32(np.inf),
        )  # fmt: skip
        self.tree = build_label_tree(label_counts)
        noise = compute_noise_distribution(label_counts, NOISE_EXPONENT)
        self.alias_table = build_alias_table(noise).ravel()
        thread_count = max(1, min(core_count, text_count // (CHUNK_SIZE * MIN_CHUNKS_PER_THREAD)))
        self.description = (
            f"the fused kernel on {thread_count} CPU thread{'s' * (thread_count > 1)}"
        )
        output_count = max(label_count, MAX_PATH, settings.negative + 1)
        self.workspaces = [
            (
                self._allocate_scratch(max_features, output_count),
                _make_table(inputs),
                _make_table(outputs),
            )
            for _ in range(thread_count)
        ]

    def _allocate_scratch(self, max_features: int, output_count: int) -> Scratch:
        sizes = self.variant.sizes._replace(max_tiles=-(-output_count // self.variant.tile))
        lengths = get_scratch_sizes(self.variant._replace(sizes=sizes), max_features, ops.BLOCK)
        scratch = Scratch(**{name: allocate_aligned(*size) for name, size in lengths.items()})
        scratch.prefetch_rows[:] = get_address(scratch.hidden)  # an unmapped address would be slow
        return scratch

    def fill_merged_rows(self) -> None:
        """After training, copy each row to those that it stood for."""
        merged = np.flatnonzero(self.sources >= 0)
        for rows in np.array_split(merged, 1 + len(merged) // COPIED_ROWS):
            put_rows(self.inputs, rows, take_rows(self.inputs, self.sources[rows]))

    def train(self, order: np.ndarray, learning_rate: float, decay: float, key: int) -> float:
        """Train the texts `order`, and return the sum of their losses.

        The learning rate falls by `decay` after each text. `key` seeds all sampling.
        """
        task = self.task._replace(max_score_change=np.float32(get_step_limit(learning_rate)))
        queue, zero = allocate_aligned(1, np.int64), np.int32(0)
        losses = np.zeros(-(-len(order) // CHUNK_SIZE), np.float32)
        stream = TokenStream(order, 0, 0, np.uint64(key), order, zero, zero, zero)  # type: ignore[arg-type]

        def run_thread(thread: int) -> None:
            scratch, inputs, outputs = self.workspaces[thread]
            args = KernelArgs(
                self.variant.sizes, stream, inputs, outputs, outputs, self.alias_table,
                vocabulary_size=np.int32(len(self.tree.depths)),
                paths=self.tree.paths.ravel(), depths=self.tree.depths,
                max_depth=np.int32(self.tree.paths.shape[1]),
                reuse_gap=zero, cbow_mean=np.int32(1), max_score_change=np.float32(np.inf),
                learning_rate=np.float32(learning_rate), learning_rate_decay=np.float32(decay),
                start=np.int64(0), stop=np.int64(len(order)), chunk_size=np.int64(CHUNK_SIZE),
                losses=losses, window_counts=losses,
            )  # fmt: skip
            self.kernel(args, task, scratch, queue)

        futures = [self.pool.submit(run_thread, i) for i in range(1, len(self.workspaces))]
        run_thread(0)
        for future in futures:
            future.result()
        return float(losses.sum(dtype=np.float64))
