"""Command output: results go to stdout, and logs and progress to stderr."""

import json
import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import click

from w2v_xp.system.terminal import escape_unprintable

LOG_INTERVAL_SECONDS = 10

logger = logging.getLogger("w2v_xp")


def print_stderr(message: object) -> None:
    """Print a line on stderr, above the progress bar if there is one."""
    from tqdm import tqdm

    with suppress(OSError):  # a closed terminal or pipe must not end training
        tqdm.write(escape_unprintable(message), file=sys.stderr)


def print_row(*cells: object) -> None:
    """Print a tab-separated row on stdout."""
    row = "\t".join(
        f"{cell:.4f}" if isinstance(cell, float) else escape_unprintable(cell) for cell in cells
    )
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(row.encode(encoding, "backslashreplace").decode(encoding))


def print_json(result: object) -> None:
    click.echo(json.dumps(result, indent=2))


def should_draw_bars() -> bool:
    return sys.stderr.isatty() and logger.isEnabledFor(logging.INFO)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not (getattr(record, "progress", False) and should_draw_bars()):  # the bar shows it
            print_stderr(record.getMessage())


@contextmanager
def log_to_stderr() -> Iterator[None]:
    handler, previous_level = _StderrHandler(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: logger.warning("warning: %s", message)
        try:
            yield
        finally:
            logger.removeHandler(handler)
            logger.setLevel(previous_level)


@contextmanager
def track_progress(unit: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a progress bar, or without a terminal logs at intervals."""
    from tqdm import tqdm

    count, last_log_time = 0, time.monotonic()

    def advance(increment: int) -> None:
        nonlocal count, last_log_time
        count += increment
        bar.update(increment)
        if bar.disable and time.monotonic() - last_log_time >= LOG_INTERVAL_SECONDS:
            logger.info(f"{count:,} {unit}" if total is None else f"{count:,} of {total:,} {unit}")
            last_log_time = time.monotonic()

    with tqdm(total=total, unit=f" {unit}", disable=not should_draw_bars(), leave=False) as bar:
        yield advance
