"""Selecting the stream for progress output, and reporting slow steps on it."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TextIO

NOTEBOOK_MODULES = ("ipykernel", "google.colab", "marimo")  # modules that replace sys.stdout

logger = logging.getLogger("w2v_xp")
_status_stream: ContextVar[TextIO | None] = ContextVar("stream", default=None)


def select_progress_stream(progress: bool | None) -> TextIO | None:
    """Return the stream on which progress is drawn, or None.

    With `progress=None` it is drawn in a notebook or on a terminal, unless the program has
    configured `logging`: then either the log reports progress, or it is silenced.
    """
    in_notebook = type(sys.stdout).__module__.startswith(NOTEBOOK_MODULES)
    stream = sys.stdout if in_notebook else sys.stderr  # a notebook colours stderr red
    if progress is None:
        is_interactive = in_notebook or getattr(stream, "isatty", bool)()
        progress = is_interactive and not logger.level and not logger.isEnabledFor(logging.INFO)
    return stream if progress else None


@contextmanager
def direct_status_to(stream: TextIO | None) -> Iterator[None]:
    token = _status_stream.set(stream)
    try:
        yield
    finally:
        _status_stream.reset(token)


def report_status(message: str) -> None:
    """Log `message`, and print it on the progress stream if INFO logging is disabled."""
    logger.info(message)
    if (stream := _status_stream.get()) and not logger.isEnabledFor(logging.INFO):
        print(message, file=stream, flush=True)
