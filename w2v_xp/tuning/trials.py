"""Running trials in sequence until a deadline."""

import logging
import math
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from w2v_xp.corpus.corpus import Scan
from w2v_xp.errors import DivergenceError, OptionError
from w2v_xp.training.monitoring.progress import TrainingProgress
from w2v_xp.tuning.objectives import Objective
from w2v_xp.tuning.space import COMPILE_TIME_OPTIONS, SEARCHED_OPTIONS, SearchSpace, TrialOptions
from w2v_xp.word2vec import Word2Vec

COMPILE_SECONDS = 8.0  # reserved for a kernel that this search has not used yet
# A trial may take this fraction of the time limit, or this multiple of the first trial's time.
MAX_TRIAL_FRACTION, MAX_TRIAL_MULTIPLE = 1 / 8, 4
WARM_UP_SECONDS = 0.3  # before a run's throughput is used to predict its duration
SAFETY_FACTOR = 1.2  # on a predicted duration
MAX_SKIPPED_PROPOSALS = 30  # consecutive ones that are duplicates or do not fit the time limit

logger = logging.getLogger("w2v_xp")


@dataclass(frozen=True)
class Trial:
    """One model of a search.

    Attributes:
        number: Starts at 1, the trial with the default options.
        options: The values of the searched options.
        score: The validation score, or None if the trial was aborted.
        seconds: The time for compiling, training and scoring.
        note: Why it was aborted: "too slow" or "diverged". Otherwise empty.
    """

    number: int
    options: TrialOptions
    score: float | None
    seconds: float
    note: str = ""


class _TimeoutCallback:
    """Stops a run when `has_time(remaining_seconds, total_seconds)` is false for its predictions.

    The first corpus segment is not timed, since it may include compiling a kernel.
    """

    def __init__(self, has_time: Callable[[float, float], bool] = lambda *_: True) -> None:
        self.has_time, self.timed_out = has_time, False
        self.total_seconds = 0.0
        self._start: tuple[float, float] | None = None

    def on_progress(self, model: Word2Vec, progress: TrainingProgress) -> None:
        now, fraction = time.monotonic(), progress.schedule.done / progress.schedule.epochs
        start_time, start_fraction = self._start = self._start or (now, fraction)
        if fraction > start_fraction:
            self.total_seconds = (now - start_time) / (fraction - start_fraction)
        can_predict = now - start_time > WARM_UP_SECONDS and fraction < 1
        remaining_seconds = self.total_seconds * (1 - fraction)
        if can_predict and not self.has_time(remaining_seconds, self.total_seconds):
            self.timed_out = model.stop_training = True


@contextmanager
def _suppress_info_logs() -> Iterator[None]:
    def is_warning(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING

    logger.addFilter(is_warning)
    try:
        yield
    finally:
        logger.removeFilter(is_warning)


class Search:
    """Keeps the best model so far, so that the search can be interrupted at any time."""

    def __init__(
        self,
        model_class: type[Word2Vec],
        fixed_options: Mapping[str, Any],
        objective: Objective,
        time_limit: float,
        deadline: float,
    ) -> None:
        self.model_class, self.fixed_options, self.objective = model_class, fixed_options, objective
        self.time_limit, self.deadline = time_limit, deadline
        self.trials: list[Trial] = []
        self.best: tuple[Trial, Word2Vec] | None = None
        self.default_test_score: float | None = None
        self._best_training_seconds = self._max_trial_seconds = 0.0
        self._scoring_seconds = self._setup_seconds = 0.0

    def run(self, on_trial: Callable[[Trial], object], max_trials: float) -> None:
        """Run trials, reserving the time to test the best model and to retrain it."""
        space, skipped_count = self._run_default_trial(), 0
        on_trial(self.trials[0])
        while len(self.trials) < max_trials and skipped_count < MAX_SKIPPED_PROPOSALS:
            options = space.ask()
            duplicate = next((trial for trial in self.trials if trial.options == options), None)
            min_seconds = COMPILE_SECONDS if self._needs_compiling(options) else WARM_UP_SECONDS
            if duplicate or not self._has_time(min_seconds):
                space.tell(duplicate.score if duplicate else None)
                skipped_count += 1
                continue
            self._run_trial(options)
            space.tell(self.trials[-1].score)
            on_trial(self.trials[-1])
            skipped_count = 0

    def train_model(self, corpus: Scan, options: TrialOptions, *callbacks: object) -> Word2Vec:
        """Only the first trial logs its vocabulary, with what `min_count` dropped."""
        model = self.model_class(**{**self.fixed_options, **options, "progress": False})
        start_time = time.monotonic()
        with _suppress_info_logs() if self.trials else nullcontext():
            model.build_vocab(corpus)
        self._setup_seconds = 2 * (time.monotonic() - start_time)  # `train` maps the ids again
        with _suppress_info_logs():
            model.train(corpus, callbacks=callbacks)
        return model

    def _run_default_trial(self) -> SearchSpace:
        """The defaults depend on the corpus, so the search space is known only after this."""
        start_time, timer = time.monotonic(), _TimeoutCallback()
        model = self.train_model(self.objective.corpus, {}, timer)
        self._max_trial_seconds = max(
            MAX_TRIAL_FRACTION * self.time_limit, MAX_TRIAL_MULTIPLE * timer.total_seconds
        )
        defaults = {name: getattr(model, name) for name in SEARCHED_OPTIONS} | {"sg": int(model.sg)}
        fixed = {name for name, value in self.fixed_options.items() if value is not None}
        if not model.negative:
            fixed.add("ns_exponent")
        space = SearchSpace(defaults, fixed, model.seed)
        if self.objective.test_score:
            self.default_test_score = self.objective.test_score(model)
        self._score_trial(space.ask(), model, timer.total_seconds, start_time)
        space.tell(self.trials[0].score)
        return space

    def _run_trial(self, options: TrialOptions) -> None:
        start_time, timer, note = time.monotonic(), _TimeoutCallback(self._has_time), "too slow"
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "nothing was trained")  # the score shows it
                model = self.train_model(self.objective.corpus, options, timer)
        except DivergenceError:
            note = "diverged"
        else:
            if not timer.timed_out:
                self._score_trial(options, model, timer.total_seconds, start_time)
                return
        seconds = time.monotonic() - start_time
        self.trials.append(Trial(len(self.trials) + 1, options, None, seconds, note))

    def _score_trial(
        self, options: TrialOptions, model: Word2Vec, training_seconds: float, start_time: float
    ) -> None:
        scoring_start, score = time.monotonic(), float(self.objective.validation_score(model))
        if not math.isfinite(score):
            raise OptionError(f"score must return a finite number, got {score}")
        self._scoring_seconds = time.monotonic() - scoring_start
        trial = Trial(len(self.trials) + 1, options, score, time.monotonic() - start_time)
        if all(previous.score is None or previous.score < score for previous in self.trials):
            self.best, self._best_training_seconds = (trial, model), training_seconds
        self.trials.append(trial)

    def _needs_compiling(self, options: TrialOptions) -> bool:
        return all(
            any(trial.options.get(name) != options.get(name) for name in COMPILE_TIME_OPTIONS)
            for trial in self.trials
        )

    def _has_time(self, remaining_seconds: float, total_seconds: float = 0) -> bool:
        """Whether a run can finish, and if it is the best be tested and retrained, in time."""
        reserved = 2 * self._scoring_seconds + self._setup_seconds
        if self.objective.complete_corpus:
            reserved += self._setup_seconds + max(total_seconds, self._best_training_seconds)
        end_time = time.monotonic() + remaining_seconds + SAFETY_FACTOR * reserved
        return total_seconds <= self._max_trial_seconds and end_time < self.deadline
