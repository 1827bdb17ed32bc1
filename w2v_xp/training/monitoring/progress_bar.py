"""The progress bar of a run, in a notebook or on a terminal."""

from typing import NoReturn, TextIO

from tqdm import tqdm

from w2v_xp.training.monitoring.callbacks import Callback, TrainingModel
from w2v_xp.training.monitoring.progress import TrainingProgress

BAR_DELAY_SECONDS = 0.5  # shorter runs, which programs do in loops, draw no bar by default
NOTEBOOK_COLUMNS = 100


class ProgressBar(Callback[TrainingModel]):
    """A text bar, so that a notebook needs no widget extension."""

    def __init__(self, stream: TextIO, delay: float) -> None:
        self.stream, self.delay = stream, delay
        self.bar: tqdm[NoReturn] | None = None

    def on_progress(self, model: TrainingModel, progress: TrainingProgress) -> None:
        fraction = progress.schedule.done / progress.schedule.epochs
        if self.bar is None and progress.seconds >= self.delay:
            is_terminal = self.stream.isatty()
            self.bar = tqdm(
                desc=str(progress), total=1, initial=fraction, file=self.stream, miniters=0,
                bar_format="{percentage:3.0f}% {bar} {desc}",
                dynamic_ncols=is_terminal, ncols=None if is_terminal else NOTEBOOK_COLUMNS,
            )  # fmt: skip
        elif self.bar is not None:
            self.bar.set_description_str(str(progress), refresh=False)
            self.bar.n = fraction  # summed increments could exceed the total
            self.bar.update(0)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
