"""Runs the fused kernel on CPU threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from w2v_xp.backend.array_ops import allocate_aligned
from w2v_xp.config import Options
from w2v_xp.corpus.corpus import Corpus
from w2v_xp.kernels.backend import Epoch
from w2v_xp.kernels.cpu.compiler import get_kernel, report_compilation
from w2v_xp.kernels.fused import FusedBackend
from w2v_xp.kernels.shared.layout import HotRows, KernelArgs, Scratch, get_scratch_sizes
from w2v_xp.nn.base import WindowModel
from w2v_xp.system.threads import count_usable_cores

CHUNK_SIZE = 2048  # ids that a thread takes at a time
LONG_RUN = 2**23  # ids; a shorter run would not repay compiling a kernel for its sizes
IDS_PER_MERGE = 2**17  # trained by all threads together between merges of the hot rows
MIN_MERGES = 128  # in a run; with fewer, the copies of the hot rows would drift apart
# The maximum number of threads whose updates a hot row sums: inputs, outputs, tree.
MAX_SUMMED_THREADS = {"skipgram": (6, 24, 3), "cbow": (12, 24, 3)}
MAX_PAIRS_PER_CHUNK = 2**22  # so that a run can be interrupted even with very wide windows
MAX_HOT_BYTES = 2**19  # of a table: rows that leave a core's own cache gain nothing from a copy
IDS_PER_HOT_ROW = 32  # a merge then costs about 2% of the training between two merges
# Until a row has had this many updates per thread its norm is still growing, and merges would slow
# that. The effect grows no further beyond MAX_WARMUP_THREADS threads.
WARMUP_UPDATES, MAX_WARMUP_THREADS = 2500, 8


class CpuBackend(FusedBackend):
    """Threads share the weights without locks (Hogwild), except for the first, hot rows.

    Moving those between cores would take longer than the arithmetic, so each thread trains its own
    copy and merges it every `merge_period` chunks. A row is copied only after its warm-up.
    """

    # Memory-bound work to overlap with training. Half of the threads call it before they train,
    # and all afterwards, so it must take its work from a queue.
    concurrent_task: Callable[[], None] | None = None

    def __init__(
        self, model: WindowModel, corpus: Corpus, options: Options, cores: int | None = None
    ) -> None:
        context_count = 2 * min(options.window, corpus.longest)
        chunk_size = max(1, min(CHUNK_SIZE, MAX_PAIRS_PER_CHUNK // max(1, context_count)))
        run_length = len(corpus.ids) * options.epochs
        # Earlier epochs count, so that a loop of short runs gets the faster kernel too.
        is_long = run_length + len(corpus.ids) * model.earlier_epochs >= LONG_RUN
        super().__init__(model, corpus, options, chunk_size, is_contended=False, fixed=is_long)
        max_ids_per_merge = run_length // MIN_MERGES
        self.thread_count = max(
            1, min(cores or count_usable_cores(options.workers), max_ids_per_merge // chunk_size)
        )
        self.min_segment_size = chunk_size * self.thread_count
        self.description = (
            f"the fused kernel on {self.thread_count} CPU thread{'s' * (self.thread_count > 1)}"
        )
        self._plan_merges(min(IDS_PER_MERGE, max_ids_per_merge))
        self.windows_trained = 0
        self.kernel = get_kernel("train_thread", self.variant)
        self.pool = ThreadPoolExecutor(self.thread_count, "w2v_xp")
        with report_compilation():
            self.train(Epoch(0, 0, 0), 0, 0)

    def __exit__(self, *exception: object) -> None:
        self.pool.shutdown()

    def fit_segment_size(self, requested_size: int) -> int:
        """Every segment ends with a merge, so short segments get fewer hot rows."""
        segment_size = super().fit_segment_size(requested_size)
        self._plan_merges(min(segment_size, self.merge_period * self.min_segment_size))
        return segment_size

    def _plan_merges(self, ids_per_merge: int) -> None:
        self.merge_period = max(1, ids_per_merge // self.min_segment_size)
        hot_row_count = (self.thread_count > 1) * min(
            self.merge_period * self.granularity // IDS_PER_HOT_ROW,
            MAX_HOT_BYTES // (4 * self.variant.sizes.width),
        )
        self.hot_frequencies = [table[:hot_row_count] for table in self.update_frequencies]
        self.workspaces = [self._allocate_workspace() for _ in range(self.thread_count)]

    def _allocate_workspace(self) -> tuple[Scratch, list[np.ndarray]]:
        sizes = get_scratch_sizes(self.variant, self.granularity, self.halo)
        scratch = Scratch(**{name: allocate_aligned(*size) for name, size in sizes.items()})
        floats = [len(table) * self.variant.sizes.width for table in self.hot_frequencies]
        return scratch, [allocate_aligned(2 * n, np.float32).reshape(2, n) for n in floats]

    def _compute_merge_weights(self, learning_rate: float) -> list[np.ndarray]:
        """Return the fraction of a thread's update that each hot row receives, for each table.

        A row that converges between two merges receives only gradient noise, and the sum of all
        threads' noise would degrade the rows that are scored against it. Rows past the end of the
        result are not copied.
        """
        windows = self.merge_period * self.granularity * self.windows_per_id
        warmup_updates = WARMUP_UPDATES * min(self.thread_count, MAX_WARMUP_THREADS)
        warmed_up = [
            table[: np.count_nonzero(table * self.windows_trained >= warmup_updates)]
            for table in self.hot_frequencies
        ]
        converged = [np.minimum(1, learning_rate * windows * table) for table in warmed_up]
        limits = MAX_SUMMED_THREADS["cbow" if self.variant.cbow else "skipgram"]
        return [
            np.minimum(1, limit / (1 + (self.thread_count - 1) * fraction), dtype=np.float32)
            for limit, fraction in zip(limits, converged, strict=True)
        ]

    def run_worker(
        self, thread: int, args: KernelArgs, queue: np.ndarray, merge_period: int
    ) -> None:
        """Merge one thread's hot rows, and train chunks from `queue` until it is empty."""
        scratch, copies = self.workspaces[thread]
        inputs, outputs, tree = (
            table._replace(hot_rows=copy[0, : len(weights) * self.variant.sizes.width])
            for table, copy, weights in zip(
                (args.inputs, args.outputs, args.tree), copies, self.merge_weights, strict=True
            )
        )
        args = args._replace(inputs=inputs, outputs=outputs, tree=tree)
        hot = tuple(map(HotRows, (copy[1] for copy in copies), self.merge_weights))
        self.kernel(args, scratch, hot, merge_period, queue)

    def run_chunks(self, args: KernelArgs) -> None:
        """Train all chunks of the launch, and merge every thread's hot rows at the end."""
        queue = allocate_aligned(1, np.int64)

        def run_thread(thread: int) -> None:
            if self.concurrent_task and thread % 2:
                self.concurrent_task()
            self.run_worker(thread, args, queue, self.merge_period)
            self.run_worker(thread, args, queue, self.merge_period)  # only merges: no chunk is left
            if self.concurrent_task:
                self.concurrent_task()

        futures = [
            self.pool.submit(run_thread, i)
            for i in range(1, min(self.thread_count, len(args.losses)))
        ]
        run_thread(0)
        for future in futures:
            future.result()

    def train(self, epoch: Epoch, start: int, stop: int) -> tuple[float, int]:
        args = self.make_args(epoch, start, stop)
        self.merge_weights = self._compute_merge_weights(
            epoch.get_learning_rate(start / max(1, self.length))
        )
        self.run_chunks(args)
        loss, windows = self.sum_results(args)
        self.windows_trained += windows
        return loss, windows
