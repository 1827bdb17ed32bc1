"""A run's position, and the learning rates and random key that follow from it."""

from dataclasses import dataclass, field

import numpy as np

from w2v_xp.kernels.backend import Epoch


@dataclass
class Schedule:
    """Random numbers depend only on the seed, the epoch and the position, so this is all the
    state that resuming needs besides the weights.
    """

    epochs: int
    first_rate: float
    last_rate: float
    seed: int
    history: list[float] = field(default_factory=list)  # each epoch's loss, earlier runs' too
    epoch: int = 0
    fraction: float = 0.0  # of the current epoch
    loss_sum: float = 0.0  # these two count the current epoch
    windows: int = 0
    total_loss: float = 0.0  # of this run's finished epochs
    stopped_early: bool = False

    @property
    def finished(self) -> bool:
        return self.stopped_early or self.epoch == self.epochs

    @property
    def done(self) -> float:
        """The epochs completed, plus the fraction of the current one."""
        return self.epoch + self.fraction

    @property
    def loss(self) -> float:
        """The mean loss of a window in this epoch so far, or else in the last one."""
        return self.loss_sum / self.windows if self.windows else (self.history or [0.0])[-1]

    def get_current_epoch(self) -> Epoch:
        whole_run = Epoch(0, self.first_rate, min(self.first_rate, self.last_rate))
        return Epoch(
            derive_key(self.seed, len(self.history)),
            whole_run.get_learning_rate(self.epoch / self.epochs),
            whole_run.get_learning_rate((self.epoch + 1) / self.epochs),
        )

    def close_epoch(self) -> None:
        self.history.append(self.loss_sum / max(1, self.windows))
        self.total_loss += self.loss_sum
        self.epoch += 1
        self.fraction, self.loss_sum, self.windows = 0.0, 0.0, 0


def derive_key(key: int, branch: int) -> int:
    """A 64-bit random key that is unrelated to `key` and to its other branches."""
    return int(np.random.SeedSequence(key, spawn_key=(branch,)).generate_state(1, np.uint64)[0])


def compute_update_scales(
    counts: np.ndarray, occurrences: np.ndarray, trained_row_count: int
) -> np.ndarray:
    """Return each row's learning-rate multiplier for a run on a part of the data seen so far.

    At the full learning rate, a small corpus would overwrite what a large one has trained. So each
    of the first `trained_row_count` rows is scaled by this corpus's fraction of its total count.
    """
    scales = np.minimum(1, occurrences / np.maximum(counts, 1), dtype=np.float32)
    scales[trained_row_count:] = 1
    return scales
