"""Training on a corpus with array operations alone: any model, any optimizer, any device."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np

from w2v_xp.backend import CPU, Array, find_device, to_cpu
from w2v_xp.backend.array_ops import suppress_overflow_warnings
from w2v_xp.backend.blocks import WorkerPool, map_parallel, single_threaded_blas, split_evenly
from w2v_xp.backend.checks import defer_checks
from w2v_xp.config import Options
from w2v_xp.corpus.corpus import Corpus
from w2v_xp.kernels.backend import Epoch, TrainingBackend
from w2v_xp.nn.base import Network, WindowModel
from w2v_xp.nn.gradients import merge_shared
from w2v_xp.nn.models import CBOW
from w2v_xp.nn.optimizers import SGD, Adam, Momentum, Optimizer
from w2v_xp.nn.tiles import Tiles, compute_tile_gradients, get_pool_shape, get_tile_size
from w2v_xp.system.threads import count_usable_cores
from w2v_xp.training.backends.row_updates import RowUpdater
from w2v_xp.training.backends.windows import Windows, WindowSampler

DEFAULT_BATCH_SIZE = 1024
MIN_SGD_BATCH_SIZE, MAX_BATCH_SIZE = 128, 8192
MAX_SKIPGRAM_SGD_BATCH_SIZE = 4096  # twice as many costs 0.014 of analogy accuracy
MIN_STEPS = 1800  # per run; with far fewer, similarity suffers
WORDS_PER_WINDOW = 4  # the vocabulary size per window of a batch; fewer would damp most updates
SMALL_VOCABULARY_BATCH_SIZE = 512  # any vocabulary allows this; below it, overhead dominates
MAX_BATCH_ELEMENTS = 2**24  # in the gradient rows of a batch of the default size
BLOCK_ELEMENTS = 700_000  # in the gradient rows of the tiles that a CPU thread takes at a time
BATCHES_PER_CHUNK = 7.75  # on average, so that a chunk rarely needs a ninth batch
MALLOC_THRESHOLD_BYTES = 31 * 2**20  # just under the maximum of glibc's dynamic threshold
MAX_CHUNK_SIZE = 2**20  # ids
MAX_NARROW_RADIUS = 10  # above it, a user-defined model keeps DEFAULT_BATCH_SIZE
MIN_CONTEXT_RADIUS = 100  # up to this `window`, `contexts` has exactly 2 * window columns


class LayerBackend[Batch](TrainingBackend):
    """Samples the batches of one chunk of the corpus at a time, and takes a step on each.

    A batch's gradient is the sum of its windows' gradients. Random numbers depend only on the
    epoch and the chunk, and threads compute fixed blocks, so `workers` never changes the result.
    """

    def __init__(
        self, model: Network, optimizer: Optimizer, sampler: WindowSampler, options: Options
    ) -> None:
        self.model, self.optimizer, self.sampler, self.options = model, optimizer, sampler, options
        self.device, self.length = find_device(*model.params), len(sampler.ids)
        self.updater = None
        if isinstance(model, WindowModel):
            context_size = min(options.window + 1, 2 * sampler.radius)
            context_size = context_size if options.shrink_windows else 2 * sampler.radius
            self.updater = RowUpdater(model, optimizer, sampler.expected_counts, context_size)
        self.batch_size = options.batch_size or self._choose_batch_size()
        self.granularity = self.min_segment_size = self._count_ids(
            BATCHES_PER_CHUNK * self.batch_size
        )
        self.pool = WorkerPool(count_usable_cores(options.workers) - 1 if self.device == CPU else 0)
        # Freeing one large block raises glibc's dynamic mmap and trim thresholds (see mallopt(3)).
        # Otherwise each batch's temporary arrays are unmapped, and cost page faults again.
        np.empty(MALLOC_THRESHOLD_BYTES, np.uint8)
        self.baseline_loss = 0.0  # measured on the first batch
        self.description = f"the layers on {self.device}, with {type(optimizer).__name__}"

    def __exit__(self, *exception: object) -> None:
        self.pool.shutdown()

    @abstractmethod
    def sample_batches(self, seed: list[int], start: int, stop: int) -> list[tuple[Batch, int]]:
        """The batches of `ids[start:stop]` on the device, each with its number of windows."""

    @abstractmethod
    def train_batch(self, batch: Batch, window_count: int) -> Array:
        """Take one step, and return the summed loss. It does not synchronize with a GPU."""

    @abstractmethod
    def get_batch_size_range(self) -> tuple[int, int]:
        """The minimum and the maximum default batch size. The maximum takes precedence."""

    def _choose_batch_size(self) -> int:
        """The largest power of two that the length of the run and the vocabulary allow.

        A row is updated once per batch however many windows use it, so large batches are faster.
        """
        counts, (smallest, largest) = self.sampler.expected_counts, self.get_batch_size_range()
        vocabulary_limit = max(len(counts) / WORDS_PER_WINDOW, SMALL_VOCABULARY_BATCH_SIZE)
        size = min(self.options.epochs * counts.sum() / MIN_STEPS, vocabulary_limit)
        return 1 << int(math.log2(min(max(size, smallest), largest)))

    def _count_ids(self, window_count: float) -> int:
        """The number of ids that hold about `window_count` windows."""
        id_count = min(MAX_CHUNK_SIZE, window_count / self.sampler.windows_per_id)
        return int(max(window_count, id_count))

    def fit_segment_size(self, requested_size: int) -> int:
        """Shorten the chunks to `requested_size` ids, or to one batch."""
        self.granularity = self.min_segment_size = max(
            self._count_ids(self.batch_size), min(self.granularity, requested_size)
        )
        return super().fit_segment_size(requested_size)

    def train(self, epoch: Epoch, start: int, stop: int) -> tuple[float, int]:
        def sample_chunk(first: int) -> list[tuple[Batch, int]]:
            return self.sample_batches(
                [epoch.key, first], first, min(stop, first + self.granularity)
            )

        losses: list[Array] = []
        counts: list[int] = []
        with self.device.activate(), self.pool.activate(), defer_checks():
            for firsts in itertools.batched(
                range(start, stop, self.granularity), self.pool.count + 1
            ):
                for first, batches in zip(firsts, map_parallel(sample_chunk, firsts), strict=True):
                    if reseed := getattr(self.model, "reseed", None):
                        reseed([epoch.key, first, 1])
                    with self._use_learning_rate(epoch.get_learning_rate(first / self.length)):
                        losses += itertools.starmap(self.train_batch, batches)
                    counts += (window_count for _, window_count in batches)
            if not losses:
                return 0.0, 0
            host_losses = to_cpu(self.device.xp.stack(losses))
        if not self.baseline_loss:  # a trained model may start far below the loss of random guesses
            self.baseline_loss = max(float(host_losses[0]) / counts[0], 4.0 * self.sampler.radius)
        return float(host_losses.sum(dtype=np.float64)), sum(counts)

    @contextmanager
    def _use_learning_rate(self, learning_rate: float) -> Iterator[None]:
        initial_rate, self.optimizer.lr = self.optimizer.lr, learning_rate
        try:
            with (
                suppress_overflow_warnings(),
                self.updater.configure_model() if self.updater else nullcontext(),
            ):
                yield
        finally:
            self.optimizer.lr = initial_rate


class WindowBackend(LayerBackend[tuple[Windows, slice]]):
    """Trains a user-defined model through its `forward(contexts, target)` and `backward`."""

    def __init__(
        self, model: Network, optimizer: Optimizer, corpus: Corpus, options: Options
    ) -> None:
        radius = min(options.window, max(corpus.longest, MIN_CONTEXT_RADIUS))
        super().__init__(model, optimizer, WindowSampler(corpus, options, radius), options)

    def get_batch_size_range(self) -> tuple[int, int]:
        """Only Adam's steps do not grow with the batch. Larger batches would leave the cache."""
        can_grow = isinstance(self.optimizer, Adam) and self.sampler.radius <= MAX_NARROW_RADIUS
        return DEFAULT_BATCH_SIZE, DEFAULT_BATCH_SIZE * (2 if can_grow else 1)

    def sample_batches(
        self, seed: list[int], start: int, stop: int
    ) -> list[tuple[tuple[Windows, slice], int]]:
        windows = self.sampler.sample_windows(np.random.default_rng(seed), start, stop)
        parts = split_evenly(len(windows.left), self.batch_size)
        windows = Windows._make(map(self.device.put, windows))
        return [((windows, part), part.stop - part.start) for part in parts]

    def train_batch(self, batch: tuple[Windows, slice], window_count: int) -> Array:
        windows, part = batch
        loss = self.model.forward(*windows.get_batch(part))
        self.model.backward(window_count)
        params, grads = merge_shared(self.model.params, self.model.grads)
        if self.updater:
            self.updater.update(params, [[grad] for grad in grads], window_count)
        else:
            self.optimizer.update(params, grads)
        return self.device.put(loss * window_count)


class TileBackend(LayerBackend[Tiles]):
    """Trains the built-in `CBOW` and `SkipGram` on tiles of consecutive windows."""

    model: WindowModel
    updater: RowUpdater

    def __init__(
        self, model: WindowModel, optimizer: Optimizer, corpus: Corpus, options: Options
    ) -> None:
        sampler = WindowSampler(corpus, options)
        self.tile_size = min(get_tile_size(model), options.batch_size or MIN_SGD_BATCH_SIZE)
        self.pool_shape = get_pool_shape(model, self.tile_size)
        depth = model.hs_loss.paths.shape[1] if model.hs_loss else 0
        input_count = self.tile_size + 2 * sampler.radius
        output_count = self.tile_size * (1 + depth) + math.prod(self.pool_shape)
        score_count = input_count * (self.tile_size if isinstance(model, CBOW) else output_count)
        size = model.word_vecs.shape[1]
        self.tile_elements = max((input_count + output_count) * size, score_count)
        super().__init__(model, optimizer, sampler, options)

    def get_batch_size_range(self) -> tuple[int, int]:
        smallest = largest = DEFAULT_BATCH_SIZE
        if isinstance(self.optimizer, SGD | Momentum):
            smallest = MIN_SGD_BATCH_SIZE
            largest = (
                MAX_BATCH_SIZE if isinstance(self.model, CBOW) else MAX_SKIPGRAM_SGD_BATCH_SIZE
            )
        elif isinstance(self.optimizer, Adam):
            largest = MAX_BATCH_SIZE
        memory_limit = self.tile_size * max(1, MAX_BATCH_ELEMENTS // self.tile_elements)
        return smallest, min(largest, memory_limit)

    def train(self, epoch: Epoch, start: int, stop: int) -> tuple[float, int]:
        with single_threaded_blas:
            return super().train(epoch, start, stop)

    def sample_batches(self, seed: list[int], start: int, stop: int) -> list[tuple[Tiles, int]]:
        """Neighbouring tiles go to different batches, as they often repeat the same words."""
        random = np.random.default_rng(seed)
        windows = self.sampler.sample_windows(random, start, stop)
        if not len(windows.left):
            return []
        halo, left, right = windows.split_tiles(self.tile_size)
        pools = np.zeros((len(halo), *self.pool_shape), halo.dtype)
        if self.model.ns_loss:
            pools[...] = self.model.ns_loss.sampler.sample_on_host(random, pools.shape)
        batch_count = math.ceil(len(halo) / (self.batch_size // self.tile_size))
        tiles = Tiles._make(map(self.device.put, (np.ascontiguousarray(halo), left, right, pools)))
        counts = np.count_nonzero(left + right, axis=1)
        parts = (slice(i, None, batch_count) for i in range(batch_count))
        return [(tiles.slice_tiles(part), int(counts[part].sum())) for part in parts]

    def train_batch(self, batch: Tiles, window_count: int) -> Array:
        tile_count = batch.halo.shape[0]
        blocks_needed = (
            tile_count * self.tile_elements / BLOCK_ELEMENTS if self.device == CPU else 1
        )
        block_count = 1 << (math.ceil(blocks_needed) - 1).bit_length()  # divides among threads
        results = map_parallel(
            lambda block: compute_tile_gradients(self.model, batch.slice_tiles(block)),
            split_evenly(tile_count, math.ceil(tile_count / block_count)),
        )
        losses, block_terms = zip(*results, strict=True)
        terms = [[*itertools.chain(*blocks)] for blocks in zip(*block_terms, strict=True)]
        self.updater.update(self.model.params, terms, window_count)
        return sum(losses[1:], losses[0])
