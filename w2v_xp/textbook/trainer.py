"""The book's `Trainer`: a loop over arrays in memory, and an entry to the loop over a corpus."""

import math
import time
from collections.abc import Iterable
from typing import TypedDict, Unpack

from w2v_xp.backend import Array, activate_own_device, find_device
from w2v_xp.backend.array_ops import RandomGenerator, suppress_overflow_warnings, take_rows
from w2v_xp.backend.checks import defer_checks
from w2v_xp.config import Options, check_non_negative, check_positive_int
from w2v_xp.corpus.corpus import Corpus
from w2v_xp.errors import ArrayError, CorpusError, OptionError
from w2v_xp.kernels.backend import TrainingBackend
from w2v_xp.nn.base import Network, WindowModel
from w2v_xp.nn.gradients import clip_grads, merge_shared
from w2v_xp.nn.optimizers import Optimizer
from w2v_xp.system.files import PathLike
from w2v_xp.textbook.models import SoftmaxModel
from w2v_xp.training.backends.selection import select_backend
from w2v_xp.training.loop import NO_PAIRS, TrainingLoop, check_weights, make_divergence_error
from w2v_xp.training.monitoring.callbacks import Callback, CallbackList, check_callbacks
from w2v_xp.training.schedule import Schedule


class CorpusOptions(TypedDict, total=False):
    """The options of `Word2Vec` that `Trainer.fit_corpus` accepts."""

    epochs: int
    window: int
    sample: float
    shrink_windows: int
    min_alpha: float
    batch_size: int | None
    workers: int | None
    seed: int
    deterministic: int


CORPUS_OPTIONS = tuple(CorpusOptions.__annotations__)
SOFTMAX_BATCH_SIZE = 32  # one-hot contexts take batch_size * 2 * window * vocab_size floats


class Trainer:
    """Trains any model that has `params`, `grads`, `forward(x, t)` and `backward(dout)`.

    Args:
        model: What to train, in place.
        optimizer: The update rule, such as `Adam()`.
        seed: Seeds the order of the batches in `fit`; None for a random seed.

    Attributes:
        loss_list: Each mean loss that was measured.
        stop_training: A callback sets this to end `fit_corpus`.

    Example:
        >>> from w2v_xp import Adam, SimpleCBOW, create_contexts_target, preprocess
        >>> corpus, word_to_id, _ = preprocess("You say goodbye and I say hello.")
        >>> trainer = Trainer(SimpleCBOW(len(word_to_id), 5), Adam(0.05))
        >>> trainer.fit(*create_contexts_target(corpus), max_epoch=50, eval_interval=None)
        >>> trainer.loss_list[-1] < trainer.loss_list[0] / 2
        True
    """

    def __init__(self, model: Network, optimizer: Optimizer, seed: int | None = 1) -> None:
        self.model, self.optimizer = model, optimizer
        self.device = find_device(*model.params)
        self.random = RandomGenerator(seed, self.device)
        self.loss_list: list[float] = []
        self.epochs_done = self.windows_trained = 0
        self.loss_epochs: list[float] = []  # when each loss was measured
        self.stop_training = False  # a callback may set this

    @activate_own_device
    def train_step(
        self, x: Array, t: Array, dout: float = 1, max_grad: float | None = None
    ) -> Array:
        """Take one step on one batch.

        Args:
            x: The examples.
            t: Their labels.
            dout: A factor on the gradient.
            max_grad: Scale the gradients down so that their joint norm is at most this.

        Returns:
            The batch's loss, still on the device.
        """
        with suppress_overflow_warnings():
            loss = self.model.forward(x, t)
            self.model.backward(dout)
            params, grads = merge_shared(self.model.params, self.model.grads)
            if max_grad is not None:
                clip_grads(grads, max_grad)
            self.optimizer.update(params, grads)
        return loss

    def fit(
        self,
        x: Array,
        t: Array,
        max_epoch: int = 10,
        batch_size: int = 32,
        max_grad: float | None = None,
        eval_interval: int | None = 20,
    ) -> None:
        """Train on shuffled batches of examples.

        Args:
            x: The examples, one to a row.
            t: Their labels.
            max_epoch: Passes over the examples.
            batch_size: Examples in a step.
            max_grad: Scale the gradients down so that their joint norm is at most this.
            eval_interval: The mean loss is printed, and added to `loss_list`, after this many
                batches and at the end of each epoch. With None, nothing is printed.

        Raises:
            ArrayError: `x` and `t` do not have the same rows.
            DivergenceError: The loss or a weight is no longer finite.
        """
        max_epoch, batch_size = (
            check_positive_int("max_epoch", max_epoch),
            check_positive_int("batch_size", batch_size),
        )
        if max_grad is not None and not (max_grad := check_non_negative("max_grad", max_grad)):
            raise OptionError("max_grad must be above 0, or None to leave gradients as they are")
        x, t = self.device.put(x), self.device.put(t)
        if not x.ndim or x.shape[:1] != t.shape[:1] or not (size := x.shape[0]):
            raise ArrayError(f"x and t need the same rows, at least one: got {x.shape}, {t.shape}")
        iters = math.ceil(size / batch_size)
        interval = (
            iters if eval_interval is None else check_positive_int("eval_interval", eval_interval)
        )
        start_time = time.monotonic()
        with self.device.activate(), defer_checks() as checks:
            for _ in range(max_epoch):
                order, total, example_count = self.random.permutation(size), 0.0, 0
                for i in range(1, iters + 1):
                    batch = order[(i - 1) * batch_size : min(size, i * batch_size)]
                    loss = self.train_step(
                        take_rows(x, batch), take_rows(t, batch), max_grad=max_grad
                    )
                    total, example_count = (
                        total + loss * batch.shape[0],
                        example_count + batch.shape[0],
                    )
                    if i % interval and i < iters:
                        continue
                    checks.flush()
                    self._record_loss(float(total) / example_count, self.epochs_done + i / iters)
                    total, example_count = 0.0, 0
                    if eval_interval is not None:
                        print(
                            f"| epoch {self.epochs_done + 1} | iter {i} / {iters} "
                            f"| time {int(time.monotonic() - start_time)}[s] "
                            f"| loss {self.loss_list[-1]:.2f}"
                        )
                self.epochs_done += 1
            check_weights(self.model.params, self.optimizer.lr)

    def fit_corpus(
        self, corpus: Corpus, callbacks: Iterable[object] = (), **options: Unpack[CorpusOptions]
    ) -> None:
        """Train on the windows of a corpus of any size. `loss_list` gains each epoch's loss.

        The learning rate decays linearly from the optimizer's to `min_alpha`.

        Args:
            corpus: What `read_corpus` returned.
            callbacks: See `Callback`. They receive this trainer.
            **options: Any of `Word2Vec`'s `epochs`, `window`, `sample`, `shrink_windows`,
                `min_alpha`, `batch_size`, `workers`, `seed` and `deterministic`. `window` is the
                model's by default.

        Raises:
            CorpusError: No sentence has two words.
            DivergenceError: The learning rate is too high.
        """
        for name in options.keys() - CORPUS_OPTIONS:
            raise OptionError(f"fit_corpus has no option {name!r}: use {', '.join(CORPUS_OPTIONS)}")
        if not hasattr(corpus, "vocabulary"):
            raise OptionError("fit_corpus needs word ids: pass it read_corpus(your_text)")
        options.setdefault("window", getattr(self.model, "window_size", Options.window))
        if isinstance(self.model, SoftmaxModel) and options.get("batch_size") is None:
            options["batch_size"] = SOFTMAX_BATCH_SIZE
        run_options = Options(**options)
        schedule = Schedule(
            run_options.epochs, self.optimizer.lr, run_options.min_alpha, run_options.seed
        )
        schedule.history = list(self.loss_list)
        if isinstance(self.model, WindowModel):
            self.model.earlier_epochs = len(schedule.history)
        if corpus.longest < 2:
            raise CorpusError(NO_PAIRS)
        notify = CallbackList([_EpochRecorder(schedule), *check_callbacks(callbacks)], self)
        with TrainingLoop(
            self.model, lambda: self.create_backend(corpus, run_options), corpus, run_options
        ) as loop:
            self.windows_trained += loop.run(schedule, corpus.tokens, notify)

    def create_backend(self, corpus: Corpus, options: Options) -> TrainingBackend:
        """The backend of `fit_corpus`: the fused kernel if it applies, or else the layers."""
        return select_backend(self.model, self.optimizer, corpus, options)

    def _record_loss(self, loss: float, epoch: float) -> None:
        if not math.isfinite(loss):
            raise make_divergence_error(self.optimizer.lr)
        self.loss_list.append(loss)
        self.loss_epochs.append(epoch)

    @property
    def loss_history(self) -> list[float]:
        """`loss_list`, under the name that callbacks use on a `Word2Vec`."""
        return self.loss_list

    def plot(self, path: PathLike | None = None, ylim: tuple[float, float] | None = None) -> None:
        """Draw `loss_list` on the screen, or into an image file.

        Args:
            path: The file, whose suffix sets its format; None for the screen.
            ylim: The lowest and highest loss to show.
        """
        from w2v_xp.vectors.plots import plot_loss

        plot_loss(self.loss_epochs, self.loss_list, path, ylim)


class _EpochRecorder(Callback[Trainer]):
    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule

    def on_epoch_end(self, model: Trainer) -> None:
        model.epochs_done += 1
        model._record_loss(self.schedule.history[-1], model.epochs_done)
