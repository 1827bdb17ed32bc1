"""Speed, loss and time remaining, for logs and progress bars."""

import logging
import time
from datetime import timedelta

from w2v_xp.training.schedule import Schedule

LOG_INTERVAL_SECONDS = 10

logger = logging.getLogger("w2v_xp")


class TrainingProgress:
    """The position and throughput of a run over a corpus of `tokens` raw tokens."""

    def __init__(self, schedule: Schedule, tokens: int) -> None:
        self.schedule, self.tokens = schedule, tokens
        self._start_epochs = schedule.done
        self._start_time = self._last_log_time = time.monotonic()

    @property
    def seconds(self) -> float:
        return max(time.monotonic() - self._start_time, 1e-9)

    @property
    def words_per_second(self) -> float:
        return (self.schedule.done - self._start_epochs) * self.tokens / self.seconds

    def __str__(self) -> str:
        schedule, speed = self.schedule, self.words_per_second
        remaining = (schedule.epochs - schedule.done) * self.tokens / speed if speed else 0
        return (
            f"epoch {min(schedule.epoch + 1, schedule.epochs)}/{schedule.epochs} | "
            f"{speed:,.0f} words/s | loss {schedule.loss:.4f} | "
            f"{timedelta(seconds=round(remaining))} left"
        )

    def log_if_due(self) -> None:
        """Log at intervals, and after each epoch unless there are many epochs of under 1 s."""
        schedule, elapsed = self.schedule, time.monotonic() - self._last_log_time
        logs_epoch = elapsed >= 1 or schedule.epochs <= 20 or schedule.done == schedule.epochs
        if elapsed >= LOG_INTERVAL_SECONDS or (schedule.fraction == 1 and logs_epoch):
            percent = int(100 * schedule.done / schedule.epochs)
            logger.info("%3d%% | %s", percent, self, extra={"progress": True})
            self._last_log_time = time.monotonic()
