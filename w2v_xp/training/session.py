"""The trainer: reads a corpus, builds the vocabulary, and runs or resumes training."""

import logging
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Protocol

import numpy as np

from w2v_xp.backend import wrap_memory_errors
from w2v_xp.config import OptionValue, apply_defaults, check_objective
from w2v_xp.corpus.corpus import Corpus, get_corpus_defaults
from w2v_xp.corpus.preprocessed import apply_preprocessing
from w2v_xp.corpus.readers.preprocessing import PreprocessingConfig
from w2v_xp.corpus.readers.sources import Source, get_preprocessing_config
from w2v_xp.errors import CorpusError, OptionError, StateError
from w2v_xp.io.native.model import CorpusFingerprint
from w2v_xp.kernels.backend import TrainingBackend
from w2v_xp.nn.optimizers import Optimizer
from w2v_xp.system.files import PathLike
from w2v_xp.system.progress import direct_status_to, select_progress_stream
from w2v_xp.training.backends.gpu_startup import precompile_kernel, read_during_startup
from w2v_xp.training.corpus_cache import CorpusCache
from w2v_xp.training.distributed.cluster import Cluster
from w2v_xp.training.loop import NO_PAIRS, TrainingLoop
from w2v_xp.training.monitoring.callbacks import CallbackList
from w2v_xp.training.monitoring.progress_bar import BAR_DELAY_SECONDS, ProgressBar
from w2v_xp.training.pretrained import Pretrained
from w2v_xp.training.schedule import Schedule, compute_update_scales
from w2v_xp.training.serialization.checkpoint import (
    Checkpoint,
    SavingModel,
    check_same_corpus,
    check_same_options,
    read_checkpoint,
)
from w2v_xp.training.state import ModelState
from w2v_xp.training.trimming import TrimRule, VocabularySelector
from w2v_xp.training.weight_sync import WeightSync
from w2v_xp.vocabulary.keys import Vocabulary
from w2v_xp.vocabulary.rare_counts import RareCounts

logger = logging.getLogger("w2v_xp")


class Model(SavingModel, Protocol):
    """The object that users hold, and that callbacks receive."""

    callbacks: list[object]
    trim_rule: TrimRule | None
    progress: bool | None
    checkpoint: PathLike | None
    checkpoint_interval: float


class TrainingSession:
    """Trains a `ModelState` of any type. It holds what lasts between runs but is not saved.

    A source is whatever `scan_corpus` takes. A `Scan` is one too, so that a corpus which was read
    once can train many models.
    """

    def __init__(self, state: ModelState, cluster: Cluster) -> None:
        self.state, self.cluster = state, cluster
        self.cache = CorpusCache(cluster, lambda: self.state.device)
        self.pretrained: Pretrained | None = None
        self.is_resuming = False  # the next `build_vocab` and `train` resume the checkpoint's run
        self._lock = threading.RLock()

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Make other threads wait for the block, and stop other ranks if it fails."""
        with self._lock, self.cluster.abort_on_error():
            yield

    def restore_checkpoint(self, path: PathLike, unchecked: Iterable[str] = ()) -> None:
        """Replace the state with a checkpoint's, whose options may differ only in `unchecked`."""
        saved = read_checkpoint(path, self.state, ["workers", *unchecked])
        self.state.check_same_inputs(saved)
        if self.pretrained:
            self.pretrained.check_origin_of(saved)
        self.state = saved

    def build_and_train(self, model: Model, source: Source) -> None:
        """Read `source` once, for both the vocabulary and the training."""
        if self.is_resuming:
            self.resume_run(model, source)
        else:
            self._start_run(model, self.build_vocabulary(model, source, update=False))

    def build_vocabulary(
        self, model: Model, source: Source, update: bool, trim_rule: TrimRule | None = None
    ) -> Corpus:
        """Select the keys of `source`; with `update`, add them to the existing ones."""
        if self.is_resuming:
            return self._read_same_corpus(source)
        state = self.state
        corpus_defaults = state.corpus_defaults if update else get_corpus_defaults(source)
        source = apply_preprocessing(source, state.wv.reading if update else None)
        selector = self.create_selector(model, update, trim_rule, corpus_defaults)
        workers, is_alone = self._get_workers(), self.cluster.size == 1
        with read_during_startup(source if is_alone else None, state.device, workers):
            if isinstance(state.optimizer, Optimizer):
                precompile_kernel(state.device, state.optimizer, selector.options)
            corpus = self.cache.read_and_select(source, workers, selector)
        state.corpus_count, state.corpus_total_words = self.cache.get_totals(corpus)
        logger.info(
            f"read {state.corpus_total_words:,} tokens in {state.corpus_count:,} sentences; "
            f"the vocabulary has {len(corpus.vocabulary):,} words"
        )
        state.set_corpus_defaults(corpus_defaults)
        self.set_vocabulary(corpus.vocabulary, selector, get_preprocessing_config(source))
        return corpus

    def create_selector(
        self,
        model: Model,
        update: bool,
        trim_rule: TrimRule | None,
        corpus_defaults: Mapping[str, OptionValue],
    ) -> VocabularySelector:
        """Check that the model is ready for a vocabulary, and return what selects it."""
        self._check_ready(model)
        state = self.state
        if update and not len(state.wv):
            raise StateError("there is no vocabulary to update: call build_vocab without update")
        if self.pretrained:
            self.pretrained.check_vector_size(state.options.vector_size)
        return VocabularySelector(
            apply_defaults(state.options, state.unspecified, corpus_defaults),
            trim_rule or model.trim_rule,
            state.get_vocabulary() if update else None,
            state.rare_counts if update else RareCounts(),
            state.get_required_keys(),
        )

    def set_vocabulary(
        self,
        vocabulary: Vocabulary,
        selector: VocabularySelector | None,
        preprocessing: PreprocessingConfig | None = None,
    ) -> None:
        """Give the model `vocabulary`. An update without `preprocessing` keeps the stored one."""
        state, update = self.state, selector is not None and selector.base is not None
        stored = state.wv.reading if update else None
        if stored and preprocessing and preprocessing != stored:
            logger.warning(
                "this text has another case, tokenizer or phrases than the model's stored "
                "preprocessing, which it replaces"
            )
        with wrap_memory_errors(state.device):
            state.set_vocabulary(vocabulary, len(state.wv) if update else 0)
            state.wv.reading = preprocessing or stored
            state.rare_counts = selector.rare_counts if selector else RareCounts()
            if selector:
                state.effective_min_count = selector.effective_min_count
            if self.pretrained:
                self.pretrained.copy_into(state, must_match=not update)

    def train_model(
        self, model: Model, source: Source, overrides: Mapping[str, float], callbacks: list[object]
    ) -> tuple[int, int]:
        """Store the options `overrides`, and train. Returns the window and token counts."""
        state = self.state
        state.require_optimizer()
        if self.is_resuming and (schedule := state.schedule):
            options = state.options.replace(**overrides)
            names = "epochs", "start_alpha", "end_alpha"
            saved = schedule.epochs, schedule.first_rate, schedule.last_rate
            requested = options.epochs, options.alpha, options.min_alpha
            check_same_options(*(dict(zip(names, row, strict=True)) for row in (saved, requested)))
            state.configure(**overrides)
            return self.resume_run(model, source, callbacks)
        self._check_ready(model)
        if not len(state.wv):
            raise StateError("there is no vocabulary yet: call build_vocab before train")
        source = apply_preprocessing(source, state.wv.reading)
        corpus = self.cache.read_with_vocabulary(
            source, self._get_workers(), state.get_vocabulary()
        )
        state.configure(**overrides)
        return self._start_run(model, corpus, callbacks)

    def resume_run(
        self, model: Model, source: Source, callbacks: Iterable[object] = ()
    ) -> tuple[int, int]:
        """Finish the latest run."""
        self.state.require_optimizer()
        corpus, schedule = self._read_same_corpus(source), self.state.schedule
        assert schedule
        logger.info("resuming after %.2f of %d epochs", schedule.done, schedule.epochs)
        self.is_resuming = False
        return self._run_schedule(model, corpus, schedule, callbacks)

    def _read_same_corpus(self, source: Source) -> Corpus:
        state = self.state
        if not state.schedule or not state.trained_on:
            raise StateError("this model has no run to resume: call train")
        vocabulary = state.get_vocabulary(state.trained_on["keys"])  # without keys added since
        source = apply_preprocessing(source, state.wv.reading)
        corpus = self.cache.read_with_vocabulary(source, self._get_workers(), vocabulary, True)
        check_same_corpus(state.trained_on, self.cache.compute_fingerprint(corpus), source)
        return corpus

    def _check_ready(self, model: Model) -> None:
        """Raise the errors that can be found before the corpus of a new run is read."""
        state = self.state
        check_objective(state.options.negative, state.options.hs)
        if state.options.freeze and not self.pretrained and not len(state.pretrained_rows):
            raise OptionError("freeze needs pretrained vectors to freeze")
        if model.checkpoint:
            Checkpoint(model.checkpoint, model.checkpoint_interval).check_replaceable()

    def _get_workers(self) -> int | None:
        return self.cluster.resolve_workers(self.state.options.workers)

    def _start_run(
        self, model: Model, corpus: Corpus, callbacks: Iterable[object] = ()
    ) -> tuple[int, int]:
        state = self.state
        # This corpus may be larger than the one that the vocabulary came from.
        token_count = sum(self.cluster.allgather(int(corpus.occurrences.sum())))
        state.update_defaults({"epochs"}, token_count)
        options = state.options
        schedule = Schedule(
            options.epochs, state.alpha, options.min_alpha, options.seed, state.loss_history
        )
        return self._run_schedule(model, corpus, schedule, callbacks)

    def _run_schedule(
        self, model: Model, corpus: Corpus, schedule: Schedule, callbacks: Iterable[object]
    ) -> tuple[int, int]:
        state, cluster, token_count = self.state, self.cluster, self.cache.get_totals(corpus)[1]
        self.cache.is_pipe_consumed = True
        occurrences = cluster.allreduce_sum(corpus.occurrences)
        if max(cluster.allgather(corpus.longest)) < 2:
            self._report_no_pairs(corpus.vocabulary, occurrences)
            return 0, token_count * schedule.epochs
        options = state.options.replace(epochs=schedule.epochs, workers=self._get_workers())
        protected_rows = state.trained_row_count if "alpha" in state.unspecified else 0
        scales = compute_update_scales(corpus.vocabulary.counts, occurrences, protected_rows)
        with wrap_memory_errors(state.device), self._open_built_in_callbacks(model) as built_in:
            state.require_optimizer().lr = schedule.first_rate
            sync = WeightSync(state, scales)
            sync.network.earlier_epochs = len(schedule.history) - schedule.epoch
            all_callbacks = [*model.callbacks, *callbacks, *built_in]
            notify = CallbackList(all_callbacks, model, sync.copy_to_model, sync.copy_from_model)

            @contextmanager
            def open_backend() -> Iterator[TrainingBackend]:
                with state.open_backend(sync.network, corpus, options) as local:
                    yield cluster.wrap_backend(local, state.get_merged_matrices(sync.network))

            def finish_run() -> None:
                if sync.row_count < len(state.wv):  # added items derive from the trained rows
                    sync.copy_to_model()
                state.flush_backend()
                # A run on a small batch of the vocabulary's corpus does not count.
                if schedule.finished and 2 * token_count > state.corpus_total_words:
                    state.trained_row_count = len(corpus.vocabulary)

            hooks = sync.update_multipliers, finish_run
            with TrainingLoop(sync.network, open_backend, corpus, options, *hooks) as loop:
                fingerprint = self.cache.compute_fingerprint(corpus)
                if schedule is not state.schedule:  # it is not resumed
                    is_repeated = _has_same_ids(fingerprint, state.trained_on)
                    state.count_corpus(corpus, cluster, is_repeated)
                    state.train_count += 1
                state.schedule, state.trained_on = schedule, fingerprint
                window_count = loop.run(schedule, token_count, notify)
        return window_count, token_count * schedule.epoch

    @contextmanager
    def _open_built_in_callbacks(self, model: Model) -> Iterator[list[object]]:
        """Yield the checkpoint and the progress bar, which only the first rank has."""
        callbacks: list[object] = []
        if model.checkpoint and self.cluster.rank == 0:
            callbacks.append(Checkpoint(model.checkpoint, model.checkpoint_interval))
        if (
            stream := select_progress_stream(model.progress if self.cluster.rank == 0 else False)
        ) is None:
            yield callbacks
            return
        bar = ProgressBar(stream, delay=0 if model.progress else BAR_DELAY_SECONDS)
        with direct_status_to(stream), closing(bar):
            yield [*callbacks, bar]

    def _report_no_pairs(self, vocabulary: Vocabulary, occurrences: np.ndarray) -> None:
        """One batch of many may have no pair, but a new model's own corpus must have one."""
        if (occurrences == vocabulary.counts).all() and not self.state.schedule:
            raise CorpusError(NO_PAIRS)
        warnings.warn(NO_PAIRS, stacklevel=6)


def _has_same_ids(new: CorpusFingerprint, old: CorpusFingerprint | None) -> bool:
    """Compare two corpora, ignoring added keys that occur in neither."""
    return old is not None and (new["words"][0], new["order"]) == (old["words"][0], old["order"])
