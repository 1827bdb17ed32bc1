"""The loop over a corpus: segment by segment, with callbacks and signals in between."""

import logging
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from typing import Self

from w2v_xp.backend import Array, find_device
from w2v_xp.backend.array_ops import is_all_finite
from w2v_xp.config import Options
from w2v_xp.corpus.corpus import Corpus
from w2v_xp.errors import DivergenceError
from w2v_xp.kernels.backend import TrainingBackend
from w2v_xp.nn.base import Network
from w2v_xp.system.signals import defer_signals
from w2v_xp.training.monitoring.callbacks import CallbackList
from w2v_xp.training.monitoring.progress import TrainingProgress
from w2v_xp.training.schedule import Schedule
from w2v_xp.training.segment_sizing import SegmentSizer

MAX_LOSS_RATIO = 10  # to the loss of an untrained model; above it, training has diverged
NO_PAIRS = (
    "no sentence has two words of the vocabulary, so there is nothing to learn: put a whole "
    "sentence on each line (for an event log, specify --group-by (group_by=), larger groups or a "
    "longer session_gap), lower min_count, or call build_vocab(update=True)"
)

logger = logging.getLogger("w2v_xp")


class TrainingLoop:
    """Trains `network` with the backend from `open_backend`, open for a `with` block.

    A backend reads the network's settings once, so the loop reopens it whenever `is_outdated`
    returns True. `finish_run` is called before the callbacks' last event.
    """

    def __init__(
        self,
        network: Network,
        open_backend: Callable[[], AbstractContextManager[TrainingBackend]],
        corpus: Corpus,
        options: Options,
        is_outdated: Callable[[], bool] = lambda: False,
        finish_run: Callable[[], None] = lambda: None,
    ) -> None:
        self.network, self.corpus, self.options = network, corpus, options
        self.open_backend, self.is_outdated, self.finish_run = open_backend, is_outdated, finish_run
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        self._reopen_backend()
        return self

    def __exit__(self, *exception: object) -> None:
        self._exit_stack.close()

    def _reopen_backend(self) -> None:
        self._exit_stack.close()
        self.backend = self._exit_stack.enter_context(self.open_backend())
        self.sizer = SegmentSizer(self.backend, self.corpus, self.options.window)

    def run(self, schedule: Schedule, token_count: int, notify: CallbackList) -> int:
        """Run `schedule` to its end over `token_count` tokens. Returns the windows trained."""
        progress, windows, is_new_run = (
            TrainingProgress(schedule, token_count),
            0,
            not schedule.done,
        )
        interrupted = notify.model.stop_training = False
        logger.info("training with %s", self.backend.description)
        logger.info(
            "epochs=%d, sample=%g, alpha=%g",
            schedule.epochs,
            self.options.sample,
            schedule.first_rate,
        )
        with find_device(*self.network.params).activate(), defer_signals() as signals:
            notify("on_train_begin")
            while not schedule.finished and not interrupted:
                if not schedule.fraction:
                    notify("on_epoch_begin")
                if self.backend.allreduce_any(self.is_outdated()):
                    self._reopen_backend()
                windows += self._train_segment(schedule)
                progress.log_if_due()
                if schedule.fraction == 1:
                    schedule.close_epoch()
                    notify("on_epoch_end")
                schedule.stopped_early = self.backend.allreduce_any(notify.model.stop_training)
                notify("on_progress", progress)
                interrupted = self.backend.allreduce_any(bool(signals))
            self.finish_run()
            check_weights(self.network.params, schedule.first_rate)
            notify("on_interrupt" if interrupted else "on_train_end")
        if interrupted and not signals:
            raise KeyboardInterrupt  # another rank got the signal
        if is_new_run and schedule.epoch and not windows:
            warnings.warn(
                "nothing was trained: no pair of words remains after subsampling with "
                f"sample={self.options.sample:g}; set sample=0 or use a larger corpus",
                stacklevel=2,
            )
        return windows

    def _train_segment(self, schedule: Schedule) -> int:
        start = round(schedule.fraction * self.backend.length)
        stop, started_at = self.sizer.get_stop(start), time.perf_counter()
        loss, windows = self.backend.train(schedule.get_current_epoch(), start, stop)
        self.sizer.record_duration(stop - start, time.perf_counter() - started_at)
        if not loss <= MAX_LOSS_RATIO * self.backend.baseline_loss * max(windows, 100):
            raise make_divergence_error(schedule.first_rate)
        schedule.loss_sum += loss
        schedule.windows += windows
        schedule.fraction = stop / self.backend.length
        return windows


def check_weights(params: Iterable[Array], learning_rate: float) -> None:
    if not all(map(is_all_finite, params)):
        raise make_divergence_error(learning_rate)


def make_divergence_error(learning_rate: float) -> DivergenceError:
    return DivergenceError(
        f"training diverged at a learning rate of {learning_rate:g}: lower it "
        "(alpha, or the optimizer's lr)"
    )
