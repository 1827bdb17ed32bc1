"""The entry point: the list of commands, and errors as one line."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NoReturn

import click

from w2v_xp import __version__
from w2v_xp.cli import (
    classification,
    demo,
    evaluate,
    info,
    phrases,
    recommend,
    tables,
    train,
    tune,
    vectors,
)
from w2v_xp.cli.console import log_to_stderr, print_stderr
from w2v_xp.cli.mpi import abort_all_ranks, wait_for_root_rank
from w2v_xp.errors import W2VError
from w2v_xp.system import nvidia
from w2v_xp.system.files import READ_ERRORS
from w2v_xp.system.signals import HANGUP_SIGNALS, TERMINATION_SIGNALS


@click.group(
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        "show_default": True,
    },
    commands=[
        train.train_model,
        tune.tune_model,
        phrases.find_phrases,
        vectors.print_similar,
        vectors.solve_analogy,
        recommend.write_recommendations,
        recommend.evaluate_log,
        tables.write_neighbours,
        tables.embed_texts,
        classification.predict_labels,
        evaluate.evaluate_vectors,
        vectors.convert_vectors,
        vectors.plot_words,
        demo.run_demo,
        info.print_info,
    ],
)
@click.version_option(__version__)
def cli() -> None:
    """Train word vectors on a CPU or an NVIDIA GPU, and use them."""


class _PandasImportBlocker:
    """No command needs pandas, but Arrow imports it if it can, which slows a small job."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("w2v-xp does not use pandas", name=name)


def _raise_system_exit(signal_number: int, frame: object) -> NoReturn:
    for repeated_signal in HANGUP_SIGNALS:
        signal.signal(repeated_signal, signal.SIG_IGN)
    raise SystemExit(128 + signal_number)


@contextmanager
def _handle_termination_signals() -> Iterator[None]:
    """Raise `SystemExit` on SIGTERM and SIGHUP, so that a command can save a checkpoint."""
    with ExitStack() as stack:
        for number in TERMINATION_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP
                stack.callback(signal.signal, number, signal.signal(number, _raise_system_exit))
        yield


def _report_error(message: str, status: int = 1) -> int:
    wait_for_root_rank()
    print_stderr(f"error: {message}")
    abort_all_ranks(status)
    return status


def _report_corrupt_file(error: BaseException) -> int:
    cause = str(error) or "unexpected end of file"
    return _report_error(f"an input file is truncated or corrupt ({cause}): copy it again")


def run_command_line(args: Sequence[str] | None = None) -> int:
    """Run one command, by default that of `sys.argv`, and return its exit status."""
    try:
        with _handle_termination_signals(), log_to_stderr():
            return cli.main(args, prog_name="w2v-xp", standalone_mode=False) or 0
    except SystemExit as error:
        return int(error.code or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        message = " ".join(error.format_message().split())
        return _report_error(f"{message} (see --help)", error.exit_code)
    except click.Abort as error:
        if isinstance(error.__cause__, EOFError):  # Click treats it as Ctrl-D at a prompt
            return _report_corrupt_file(error.__cause__)
        return 128 + signal.SIGINT
    except W2VError as error:
        return _report_error(str(error))
    except OSError as error:
        location = f": {os.fsdecode(error.filename)}" if error.filename else ""
        return _report_error(f"{error.strerror or error}{location}")
    except READ_ERRORS as error:
        return _report_corrupt_file(error)
    except MemoryError as error:
        return _report_error(f"out of memory ({error}): use a smaller input, or more memory")


def main() -> NoReturn:
    """Configure the process for a single command, run it and exit."""
    gc.set_threshold(50_000)  # at the default, garbage collection is a fifth of a small job
    atexit.register(gc.freeze)
    nvidia.sole_user = True
    sys.meta_path.insert(0, _PandasImportBlocker())
    sys.exit(run_command_line())
