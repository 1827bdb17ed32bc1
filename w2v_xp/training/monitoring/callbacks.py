"""Hooks into training on a corpus, under gensim's names."""

import logging
import math
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from w2v_xp.config import check_non_negative, check_positive_int
from w2v_xp.errors import OptionError
from w2v_xp.training.monitoring.progress import TrainingProgress

logger = logging.getLogger("w2v_xp")


class TrainingModel(Protocol):
    """What every model that calls callbacks has: a `Word2Vec`, or a `Trainer` in `fit_corpus`."""

    stop_training: bool

    @property
    def loss_history(self) -> list[float]: ...


class Callback[ModelT: TrainingModel]:
    """Hooks into training. Override what you need; any object with some of these methods will do.

    `model` is the `Word2Vec`, or the `Trainer` under `fit_corpus`. Set its `stop_training` to
    end the run. Training is paused during each call, so a callback may query or change `model.wv`.

    Example:
        >>> from w2v_xp import Word2Vec
        >>> class Counter(Callback):
        ...     def on_epoch_end(self, model):
        ...         print("epoch", len(model.loss_history))
        >>> model = Word2Vec([["a", "b"]] * 9, epochs=2, sample=0, callbacks=[Counter()])
        epoch 1
        epoch 2
    """

    def on_train_begin(self, model: ModelT) -> None:
        """Called before the first step of a run, also of one that resumes."""

    def on_epoch_begin(self, model: ModelT) -> None:
        """Called before the first step of each epoch."""

    def on_progress(self, model: ModelT, progress: TrainingProgress) -> None:
        """Called a few times a second. `str(progress)` has the epoch, speed, loss and ETA."""

    def on_epoch_end(self, model: ModelT) -> None:
        """Called after each epoch, whose loss is then `model.loss_history[-1]`."""

    def on_train_end(self, model: ModelT) -> None:
        """Called after the last epoch, or after `stop_training` was set."""

    def on_interrupt(self, model: ModelT) -> None:
        """Called instead of `on_train_end` after Ctrl-C, SIGTERM or SIGHUP."""


class CallbackAny2Vec(Callback[Any]):
    """gensim's name for `Callback`."""


EVENTS = [name for name in vars(Callback) if name.startswith("on_")]
FINAL_EVENTS = "on_train_end", "on_interrupt"


class CallbackList:
    """Dispatches each event to the callbacks that have a method for it.

    `before` is called before each event, and `after` after each callback unless the run has ended.
    """

    def __init__(
        self,
        callbacks: Iterable[object],
        model: TrainingModel,
        before: Callable[[], None] = lambda: None,
        after: Callable[[], None] = lambda: None,
    ) -> None:
        self.callbacks, self.model = check_callbacks(callbacks), model
        self.before, self.after = before, after

    def __call__(self, event: str, *args: object) -> None:
        self.before()
        for callback in self.callbacks:
            if method := getattr(callback, event, None):
                method(self.model, *args)
                if event not in FINAL_EVENTS:
                    self.after()


def check_callbacks(callbacks: Iterable[object]) -> list[object]:
    """Validate `callbacks`, and return them as a list without duplicates."""
    if not isinstance(callbacks, Iterable):
        raise OptionError(f"callbacks must be a list of objects, such as [{callbacks!r}]")
    unique = list({id(callback): callback for callback in callbacks}.values())
    for callback in unique:
        if isinstance(callback, type) or not any(hasattr(callback, event) for event in EVENTS):
            raise OptionError(
                f"callbacks must be a list of instances with any of {', '.join(EVENTS)}, "
                f"got {callback!r}"
            )
    return unique


class Evaluation[ModelT: TrainingModel](Callback[ModelT]):
    """A callback that scores the model after each epoch, and logs the score.

    Args:
        score: A function of the model.
        name: The name of the score in the log.

    Attributes:
        scores: The result of each epoch so far.
    """

    def __init__(self, score: Callable[[ModelT], float], name: str = "score") -> None:
        self.score, self.name = score, name
        self.scores: list[float] = []

    def on_epoch_end(self, model: ModelT) -> None:
        self.scores.append(float(self.score(model)))
        logger.info("%s: %.4f", self.name, self.scores[-1])


class EarlyStopping[ModelT: TrainingModel](Callback[ModelT]):
    """A callback that ends a run which has stopped improving.

    Args:
        patience: The number of consecutive epochs without improvement after which to stop.
        min_delta: An epoch is an improvement only if it beats the best one by more than this.
        score: A function of the model, to maximize. By default the loss is minimized.
    """

    def __init__(
        self,
        patience: int = 2,
        min_delta: float = 0.0,
        score: Callable[[ModelT], float] | None = None,
    ) -> None:
        self.patience = check_positive_int("patience", patience)
        self.min_delta = check_non_negative("min_delta", min_delta)
        self.score = score

    def on_train_begin(self, model: ModelT) -> None:
        self.best_score, self.stalled_epochs = -math.inf, 0

    def on_epoch_end(self, model: ModelT) -> None:
        value = self.score(model) if self.score else -model.loss_history[-1]
        if value > self.best_score + self.min_delta:
            self.best_score, self.stalled_epochs = value, 0
            return
        self.stalled_epochs += 1
        if self.stalled_epochs >= self.patience:
            logger.info("stopping early: no improvement in %d epochs", self.stalled_epochs)
            model.stop_training = True
