"""Saving a model when training is interrupted, or when its output cannot be written."""

import itertools
import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from w2v_xp.cli.console import logger
from w2v_xp.cli.output import Output

if TYPE_CHECKING:
    from w2v_xp.word2vec import Word2Vec


class RecoveryCheckpoint:
    """The file of `--checkpoint`, or by default one beside the output."""

    def __init__(self, output: Output, path: str | None = None, resume: bool = False) -> None:
        self.output, self.is_explicit = output, bool(path)
        self.path = os.path.expanduser(path or f"{output.path}.checkpoint.safetensors")
        self.is_resuming = resume and os.path.exists(self.path)

    @contextmanager
    def save_on_interrupt(self, model: "Word2Vec") -> Iterator[None]:
        """After a signal or a failed checkpoint, save the run and log how to resume it."""
        previous_schedule = None if self.is_resuming else model.schedule
        try:
            yield
        except (KeyboardInterrupt, SystemExit, OSError) as error:
            if (schedule := model.schedule) and schedule is not previous_schedule:
                is_saved = self.is_explicit and not isinstance(error, OSError)  # by the model
                path = self.path if is_saved else self._save_model(model)
                path_flag = "" if path == self.path else f"--checkpoint {shlex.quote(path)} "
                logger.warning(
                    f"stopped after {schedule.done:.2f} of {schedule.epochs} epochs and saved "
                    f"{path}: to continue, run the same command with {path_flag}--resume"
                )
            raise

    def write_output(self, model: "Word2Vec") -> None:
        """Write the output. If that fails for any reason, save the trained model."""
        try:
            self.output.write_model(model)
        except BaseException:
            path = self.path if self.is_explicit else self._save_model(model)
            flags = ["--fasttext"] * self.output.fasttext + ["--center"] * self.output.center
            command = shlex.join(["w2v-xp", "convert", path, self.output.path, *flags])
            logger.warning(f"the trained model is saved in {path}; for its vectors, run: {command}")
            raise
        if self.is_resuming and not self.is_explicit:
            os.remove(self.path)

    def _save_model(self, model: "Word2Vec") -> str:
        """Save to `self.path`, or if that fails to a temporary directory. Return the path."""
        try:
            if not self.is_resuming and not self.is_explicit:
                _back_up_checkpoint(self.path)
            model.save(path := self.path)
        except OSError:
            model.save(path := os.path.join(tempfile.mkdtemp("", "w2v-xp-"), "model.safetensors"))
        return path


def _back_up_checkpoint(path: str) -> None:
    """Rename an earlier run's checkpoint, which may have more training than this run's."""
    if os.path.isfile(path):
        names = (f"{path.removesuffix('.safetensors')}.{n}.safetensors" for n in itertools.count(1))
        os.rename(path, backup_path := next(name for name in names if not os.path.exists(name)))
        logger.warning("an earlier run's checkpoint is now %s", backup_path)
