"""`w2v-xp tune`"""

import dataclasses
import logging
import shlex
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from w2v_xp.cli.console import logger, print_json, print_row
from w2v_xp.cli.corpus import CorpusFlags, EventFlags
from w2v_xp.cli.flags import format_flag, json_flag
from w2v_xp.cli.models import ModelFlags, TrainingCommand, add_training_flags, import_model_class
from w2v_xp.cli.mpi import check_single_process
from w2v_xp.cli.output import Output, check_outputs, list_vector_files
from w2v_xp.cli.phrases import TrainingPhraseFlags
from w2v_xp.cli.recovery import RecoveryCheckpoint
from w2v_xp.config import OptionValue

if TYPE_CHECKING:
    from w2v_xp.tuning.trials import Trial
    from w2v_xp.tuning.tuner import Tuned

TUNE_ONLY_PARAMETERS = ("seconds", "trials", "evaluate", "as_json")


@click.command("tune", cls=TrainingCommand)
@click.option(
    "--time", "seconds", type=click.FloatRange(0), default=120, help="The time limit in seconds."
)
@click.option("--trials", type=int, help="The maximum number of trials.")
@click.option("--evaluate", metavar="FILE", multiple=True, help="Maximize this test set's score.")
@json_flag
@add_training_flags
def tune_model(
    seconds: float,
    trials: int | None,
    evaluate: tuple[str, ...],
    as_json: bool,
    output: Output,
    quiet: bool,
    corpus_flags: CorpusFlags,
    event_flags: EventFlags,
    phrase_flags: TrainingPhraseFlags,
    model_flags: ModelFlags,
    **options: OptionValue,
) -> None:
    """Search for the best options for CORPUS, and write the best model.

    It searches --model, --alpha, --window, --sample, --ns-exponent, --negative and --epochs,
    unless they are specified. Without --evaluate, the score is the hit rate at 10 on the
    held-out last items of sequences, or of users
    under the score of recommend. Ctrl-C writes the best model so far.
    """
    start_time = time.monotonic()
    from w2v_xp.tuning.tuner import tune

    check_single_process("start tune without mpiexec or srun")
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    source = corpus_flags.open_corpus(event_flags)
    keywords = model_flags.build_keywords(options, model_flags.subwords)
    inputs = [*source.list_files(), *evaluate, *model_flags.list_files()]
    check_outputs(list_vector_files(output.path), [*inputs, phrase_flags.path])
    output.warn_if_subwords_are_lost(model_flags.subwords)
    tuned = tune(
        phrase_flags.join_phrases(source),
        time=max(0, seconds - (time.monotonic() - start_time)),
        trials=trials,
        evaluate=evaluate,
        model_class=import_model_class(model_flags.subwords),
        on_trial=None if as_json or quiet else _print_trial,
        **keywords,
    )
    RecoveryCheckpoint(output).write_output(tuned.model)
    command = _format_train_command(click.get_current_context(), tuned.best.options)
    _print_summary(tuned, command, as_json)
    if tuned.interrupted:
        raise click.Abort


def _print_trial(trial: "Trial") -> None:
    if trial.number == 1:
        print_row("trial", "score", "seconds", *trial.options)
    values = (f"{value:g}" for value in trial.options.values())
    print_row(trial.number, trial.note or trial.score, f"{trial.seconds:.1f}", *values)


def _format_train_command(context: click.Context, options: Mapping[str, float]) -> str:
    """Return the `train` command with the flags that `tune` was called with, and `options`."""
    args: list[object] = ["w2v-xp", "train"]
    args += [f"./{path}" if path[:1] == "-" != path else path for path in context.params["corpus"]]
    for flag in context.command.params:
        name = flag.name or ""
        is_specified = context.get_parameter_source(name) == ParameterSource.COMMANDLINE
        if is_specified and isinstance(flag, click.Option) and name not in TUNE_ONLY_PARAMETERS:
            for value in context.params[name] if flag.multiple else [context.params[name]]:
                argument = int(value) if isinstance(value, bool) else value
                args += [flag.opts[0]] if flag.is_flag else [flag.opts[0], argument]
    args += [arg for name, value in options.items() for arg in (format_flag(name), value)]
    return shlex.join(map(str, args))


def _print_summary(tuned: "Tuned", command: str, as_json: bool) -> None:
    if as_json:
        names = "measure", "unseen_default", "unseen_best", "gain", "interrupted"
        trials = [dataclasses.asdict(trial) for trial in tuned.trials]
        summary = {name: getattr(tuned, name) for name in names}
        print_json({**summary, "best": tuned.best.number, "command": command, "trials": trials})
        return
    status = "stopped early; " if tuned.interrupted else ""
    print_row(f"{status}the best is trial {tuned.best.number}")
    gain = "" if tuned.gain is None else f" ({tuned.gain:+.0%})"
    print_row(
        f"{tuned.measure} on the test split: {tuned.unseen_default:.4f} with the defaults, "
        f"{tuned.unseen_best:.4f} with the best{gain}"
    )
    print_row(command)
