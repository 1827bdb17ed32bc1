"""The interface between the training loop and the code that executes the steps."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self


class Epoch(NamedTuple):
    """One pass over the corpus, during which the learning rate decays linearly."""

    key: int
    initial_learning_rate: float
    final_learning_rate: float

    def get_learning_rate(self, fraction: float) -> float:
        """Return the learning rate after `fraction` of the epoch."""
        return (
            self.initial_learning_rate
            + (self.final_learning_rate - self.initial_learning_rate) * fraction
        )


class TrainingBackend(ABC):
    """Trains segments of a corpus.

    Segments start at multiples of `granularity`. With one thread, the result does not depend
    on their sizes.
    """

    length: int  # positions in an epoch
    granularity: int
    min_segment_size: int  # the smallest size that keeps every worker busy
    max_segment_size: int = 2**62
    thread_count = 1  # the approximate number of CPU threads with the same throughput
    is_gpu = False  # whether it executes thousands of steps concurrently
    baseline_loss: float  # the approximate loss per window of an untrained model
    description: str

    @abstractmethod
    def train(self, epoch: Epoch, start: int, stop: int) -> tuple[float, int]:
        """Train positions `start` to `stop`. Returns the summed loss and the number of windows."""

    def fit_segment_size(self, requested_size: int) -> int:
        """Prepare for short segments, and return the feasible size nearest to `requested_size`."""
        return self.min_segment_size * max(1, requested_size // self.min_segment_size)

    def flush_weights(self) -> None:  # noqa: B027 (most work on the model's own arrays)
        """Write any weights that the backend stores separately back to the model's arrays."""

    def allreduce_any(self, flag: bool) -> bool:
        """Return whether `flag` is true in any of the processes that train together."""
        return flag

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:  # noqa: B027 (most have no resources)
        """Release threads and buffers."""
