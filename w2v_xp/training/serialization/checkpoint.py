"""Saving a run periodically, and checking that the run which resumes it is the same one."""

import os
import time
from collections.abc import Collection, Mapping
from typing import Protocol

from w2v_xp.config import OptionValue, check_non_negative
from w2v_xp.corpus.events.log import EventLog
from w2v_xp.errors import CorpusError, OptionError
from w2v_xp.io.native.container import check_compression_suffix
from w2v_xp.io.native.model import CorpusFingerprint
from w2v_xp.nn.optimizers import Optimizer
from w2v_xp.system.files import PathLike, check_writable
from w2v_xp.training.monitoring.callbacks import Callback, TrainingModel
from w2v_xp.training.monitoring.progress import TrainingProgress
from w2v_xp.training.serialization.model_file import has_unfinished_run, read_state
from w2v_xp.training.state import ModelState


class SavingModel(TrainingModel, Protocol):
    def save(self, path: PathLike) -> None: ...


class Checkpoint(Callback[SavingModel]):
    """Saves the model every `interval` seconds, when interrupted, and at the end."""

    def __init__(self, path: PathLike, interval: float) -> None:
        self.path = os.path.expanduser(path)
        self.interval = check_non_negative("checkpoint_interval", interval)
        if "://" in self.path:
            raise OptionError(f"checkpoint must be a local path, not the URL {self.path}")
        check_compression_suffix(self.path)
        check_writable(self.path)

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def check_replaceable(self) -> None:
        if self.exists() and has_unfinished_run(self.path):
            raise OptionError(
                f"{self.path} holds an unfinished run: resume it with --resume (resume=True), "
                "or delete it"
            )

    def on_train_begin(self, model: SavingModel) -> None:
        self._saved_at = time.monotonic()

    def on_progress(self, model: SavingModel, progress: TrainingProgress) -> None:
        if time.monotonic() - self._saved_at >= self.interval and not progress.schedule.finished:
            self.on_train_end(model)

    def on_train_end(self, model: SavingModel) -> None:
        model.save(self.path)
        self._saved_at = time.monotonic()

    on_interrupt = on_train_end


def read_checkpoint(path: PathLike, state: ModelState, unchecked: Collection[str]) -> ModelState:
    """Return the checkpoint's state, if it is of the run that `state` is configured for.

    Args:
        path: The checkpoint.
        state: Its optimizer object is used, with the checkpoint's counters and state arrays.
        unchecked: The options in which the two may differ. Values that `state` specifies are kept.
    """
    saved, optimizer = read_state(path, type(state), state.device), state.optimizer
    record, options = saved.optimizer_record, vars(state.options)
    if isinstance(optimizer, Optimizer) and not record.matches(optimizer):
        name = "of a custom class" if record.custom_class == "" else record.custom_class
        raise OptionError(
            f"the checkpoint was made with the optimizer {name or saved.options.optimizer}: "
            "resume with that as optimizer=, or delete the checkpoint"
        )
    # A default may depend on the corpus or the release, so the checkpoint's value is used.
    inherited = state.unspecified & {*saved.unspecified, "alpha", "epochs", "sample"}
    compared = options.keys() - inherited - set(unchecked)
    check_same_options(vars(saved.options), {name: options[name] for name in compared})
    if isinstance(optimizer, Optimizer):
        hyperparameters = record.get_hyperparameters(type(optimizer))
        check_same_options(hyperparameters, state.optimizer_record.numbers)
        record.restore_into(optimizer)
        saved.optimizer = optimizer
    overrides = {name: options[name] for name in unchecked if name not in state.unspecified}
    saved.configure(**{"workers": None} | overrides)
    return saved


def check_same_options(
    saved: Mapping[str, OptionValue], requested: Mapping[str, OptionValue]
) -> None:
    differences = [
        f"{name}={value} (not {requested[name]})"
        for name, value in saved.items()
        if value != requested.get(name, value)
    ]
    if differences:
        raise OptionError(
            f"the checkpoint was made with other options: resume with {', '.join(differences)}, "
            "or delete the checkpoint"
        )


def check_same_corpus(saved: CorpusFingerprint, actual: CorpusFingerprint, source: object) -> None:
    """The order of the tokens is comparable only between equal numbers of processes."""
    is_reordered = isinstance(source, EventLog) and saved["order_version"] < actual["order_version"]
    is_comparable = len(saved["order"]) == len(actual["order"]) and not is_reordered
    if saved["words"] != actual["words"] or (is_comparable and saved["order"] != actual["order"]):
        raise CorpusError(
            "the checkpoint was made on another corpus: resume with the same text, order and "
            "preprocessing, or delete the checkpoint"
        )
