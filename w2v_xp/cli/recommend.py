"""`w2v-xp recommend` and `w2v-xp evaluate-log`"""

import logging
from typing import TYPE_CHECKING

import click

from w2v_xp.cli.console import logger, print_json, print_row, should_draw_bars, track_progress
from w2v_xp.cli.corpus import EventFlags
from w2v_xp.cli.flags import DEVICE_HELP, json_flag, pass_group
from w2v_xp.cli.loading import CandidateFile, read_file_header
from w2v_xp.cli.models import (
    ModelFlags,
    TrainingCommand,
    add_option_flags,
    detect_subwords,
    import_model_class,
)
from w2v_xp.cli.output import check_outputs
from w2v_xp.config import OptionValue
from w2v_xp.errors import FormatError
from w2v_xp.system.files import DEFAULT_ENCODING

if TYPE_CHECKING:
    from w2v_xp.word2vec import Word2Vec

log_argument = click.argument("logs", metavar="LOG...", nargs=-1, required=True)
column_flag = click.option("--column", metavar="COLUMN", help="The column of items.")
encoding_flag = click.option("--encoding", default=DEFAULT_ENCODING, help="The encoding of LOG.")


@click.command("recommend")
@click.argument("model_path", metavar="MODEL")
@log_argument
@click.option("-o", "--output", required=True, metavar="FILE", help="A .parquet or .csv file.")
@click.option("-n", "--topn", default=10, help="The number of items for each user.")
@click.option("--include-seen", is_flag=True, help="Recommend items that the user has had too.")
@column_flag
@pass_group("event_flags", EventFlags)
@encoding_flag
@pass_group("candidates", CandidateFile)
@click.option("--device", help=DEVICE_HELP)
def write_recommendations(
    model_path: str,
    logs: tuple[str, ...],
    output: str,
    topn: int,
    include_seen: bool,
    column: str | None,
    event_flags: EventFlags,
    encoding: str,
    candidates: CandidateFile,
    device: str | None,
) -> None:
    """Write the next items of every user in LOG, from a MODEL that train saved as .safetensors.

    The output has the columns of --group-by, then rank, item and score.
    """
    from w2v_xp.io.tables.writer import check_table_path

    log = event_flags.open_log(logs, column, encoding)
    check_table_path(output)
    check_outputs([output], [model_path, *log.list_files(), candidates.among])
    model = _load_model(model_path, device)
    among, user_counts = candidates.read_keys(model.wv), []
    with track_progress("users") as advance:

        def report_progress(user_count: int) -> None:
            user_counts.append(user_count)
            advance(user_count)

        model.save_recommendations(output, log, topn, not include_seen, among, report_progress)
    logger.info(f"wrote the recommendations for {sum(user_counts):,} users to {output}")


def _load_model(path: str, device: str | None) -> "Word2Vec":
    from w2v_xp.io.native.container import is_safetensors

    is_mappable = is_safetensors(read_file_header(path))
    try:
        model_class = import_model_class(detect_subwords(path, False))
        return model_class.load(path, mmap=is_mappable, device=device, workers=None)
    except FormatError as error:
        raise FormatError(
            f"{error} (recommend needs a whole model: train with -o model.safetensors)"
        ) from None


@click.command("evaluate-log", cls=TrainingCommand)
@log_argument
@click.option("-k", default=10, help="The number of items for each user.")
@click.option("--last", type=int, help="Hold out this many last events of each user. Default: 1.")
@click.option("--split-at", metavar="TIME", help="Or hold out all events from this time on.")
@column_flag
@pass_group("event_flags", EventFlags)
@encoding_flag
@json_flag
@click.option("-q", "--quiet", is_flag=True, help="Log only warnings and errors.")
@add_option_flags
def evaluate_log(
    logs: tuple[str, ...],
    k: int,
    last: int | None,
    split_at: str | None,
    column: str | None,
    event_flags: EventFlags,
    encoding: str,
    as_json: bool,
    quiet: bool,
    model_flags: ModelFlags,
    **options: OptionValue,
) -> None:
    """Train on the earlier events of LOG, and score recommendations on the later ones.

    It prints the hit rate, NDCG and catalogue coverage of the model and of simple baselines.
    """
    from w2v_xp.tuning.backtest import RecommendationScore, evaluate_recommendations

    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    scores = evaluate_recommendations(
        event_flags.open_log(logs, column, encoding),
        k,
        last=last,
        split_at=split_at,
        model_class=import_model_class(model_flags.subwords),
        progress=should_draw_bars(),
        **model_flags.build_keywords(options, model_flags.subwords),
    )
    if as_json:
        print_json([score._asdict() for score in scores])
        return
    for row in RecommendationScore._fields, *scores:
        print_row(*("n/a" if cell is None else cell for cell in row))
