"""`w2v-xp train`"""

import logging
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

from w2v_xp.cli.classification import add_supervised_training
from w2v_xp.cli.console import logger, should_draw_bars
from w2v_xp.cli.corpus import CorpusFlags, EventFlags
from w2v_xp.cli.flags import pass_group
from w2v_xp.cli.graphs import GraphFlags
from w2v_xp.cli.loading import read_file_header
from w2v_xp.cli.models import (
    ModelFlags,
    TrainingCommand,
    add_training_flags,
    detect_subwords,
    import_model_class,
)
from w2v_xp.cli.mpi import get_communicator
from w2v_xp.cli.output import Output, check_outputs, list_vector_files
from w2v_xp.cli.phrases import TrainingPhraseFlags
from w2v_xp.cli.recovery import RecoveryCheckpoint
from w2v_xp.config import CHECKPOINT_SECONDS, OptionValue

if TYPE_CHECKING:
    from w2v_xp.word2vec import Word2Vec


@click.command("train", cls=TrainingCommand)
@add_supervised_training
@add_training_flags
@pass_group("graph_flags", GraphFlags)
@click.option("--update", metavar="MODEL", help="Train a saved model further, adding new words.")
@click.option("--checkpoint", metavar="FILE", help="Save checkpoints to this file.")
@click.option(
    "--checkpoint-interval", default=CHECKPOINT_SECONDS, help="The seconds between checkpoints."
)
@click.option("--resume", is_flag=True, help="Resume from the checkpoint, if it exists.")
@click.option("--evaluate", metavar="FILE", multiple=True, help="Score this test set each epoch.")
@click.option(
    "--patience", type=int, help="Stop after this many epochs with no better score or loss."
)
@click.option("--plot", metavar="IMAGE", help="Plot the loss of each epoch.")
@click.option(
    "--distributed", is_flag=True, help="Train one model on all ranks of mpiexec or srun."
)
def train_model(
    output: Output,
    quiet: bool,
    corpus_flags: CorpusFlags,
    event_flags: EventFlags,
    phrase_flags: TrainingPhraseFlags,
    model_flags: ModelFlags,
    graph_flags: GraphFlags,
    update: str | None,
    checkpoint: str | None,
    checkpoint_interval: float,
    resume: bool,
    evaluate: tuple[str, ...],
    patience: int | None,
    plot: str | None,
    distributed: bool,
    **options: OptionValue,
) -> None:
    """Train word vectors on CORPUS: files, directories, or - for standard input.

    A line is a sentence; with --group-by a row is an event, and with --graph an edge. The output's
    suffix sets the format: .bin is word2vec binary, .txt and .vec are word2vec text, and
    .safetensors is the whole model.
    """
    from w2v_xp.training.backends.gpu_startup import read_during_startup
    from w2v_xp.vectors.plots import check_image_path

    comm = get_communicator(distributed)
    is_root = comm is None or comm.Get_rank() == 0
    logger.setLevel(logging.ERROR if not is_root else logging.WARNING if quiet else logging.INFO)
    walks = graph_flags.open_walks(corpus_flags, event_flags, options["seed"])
    source = walks or corpus_flags.open_corpus(event_flags)
    recovery = RecoveryCheckpoint(output, checkpoint, resume)
    inputs = [*source.list_files(), *evaluate, *model_flags.list_files()]
    if plot:
        check_image_path(plot)
    _check_paths([*inputs, phrase_flags.path], recovery, [plot, graph_flags.hold_out], update)
    source, held_out = walks.hold_out_edges() if walks and graph_flags.hold_out else (source, [])
    has_phrases = phrase_flags.should_learn or phrase_flags.path
    early_source = None if update or recovery.is_resuming or distributed or has_phrases else source
    with read_during_startup(early_source, model_flags.device, options["workers"]):
        model = _create_model(
            update, model_flags, options,
            checkpoint=checkpoint, checkpoint_interval=checkpoint_interval,
            callbacks=_create_callbacks(evaluate, patience) if is_root else [],
            comm=comm, progress=should_draw_bars(),
        )  # fmt: skip
        if recovery.is_resuming:
            model.restore(recovery.path)
        elif resume:
            logger.warning("no checkpoint at %s, so this run starts from scratch", recovery.path)

        corpus = phrase_flags.join_phrases(source, is_distributed=distributed)
        if not recovery.is_resuming:
            model.build_vocab(corpus, update=bool(update))
    output.check_keys(model.wv)
    output.warn_if_subwords_are_lost(model.wv.ngrams is not None)
    with recovery.save_on_interrupt(model) if is_root else nullcontext():
        (model.resume if recovery.is_resuming else model.train)(corpus)
    if is_root:
        recovery.write_output(model)
        wv = None if update or model_flags.pretrained else model.wv  # those may include the edges
        graph_flags.write_held_out_edges(held_out, wv)  # a failed run keeps both earlier files
        if plot:
            model.plot_loss(plot)


def _check_paths(
    inputs: list[str | None],
    recovery: RecoveryCheckpoint,
    outputs: list[str | None],
    update: str | None,
) -> None:
    side_outputs = [
        *outputs,
        recovery.path if recovery.is_explicit or recovery.is_resuming else None,
    ]
    all_outputs = [*list_vector_files(recovery.output.path), *side_outputs]
    check_outputs(all_outputs, inputs)
    # The model of --update may be overwritten only by the complete updated model.
    check_outputs(side_outputs if recovery.output.contains_model else all_outputs, [update])


def _create_model(
    update: str | None, flags: ModelFlags, options: dict[str, OptionValue], **run_options: Any
) -> "Word2Vec":
    from w2v_xp.fasttext import load_facebook_model
    from w2v_xp.io.fasttext.reader import MAGIC

    if update and read_file_header(update).startswith(MAGIC):
        return load_facebook_model(update, **flags.build_keywords(options, True) | run_options)
    has_subwords = detect_subwords(update, flags.subwords) if update else flags.subwords
    model_class = import_model_class(has_subwords)
    keywords = flags.build_keywords(options, has_subwords) | run_options
    return model_class.load(update, **keywords) if update else model_class(**keywords)


def _create_callbacks(test_paths: tuple[str, ...], patience: int | None) -> list[object]:
    from w2v_xp.training.monitoring.callbacks import EarlyStopping, Evaluation
    from w2v_xp.vectors.evaluation import EvaluationDataset

    def create_evaluation(test_set: EvaluationDataset) -> "Evaluation[Word2Vec]":
        return Evaluation(
            lambda model: test_set.score_vectors(model.wv)["score"] or 0, test_set.path
        )

    evaluations = [create_evaluation(EvaluationDataset(path)) for path in test_paths]
    if patience is None:
        return [*evaluations]
    total_score = (lambda _: sum(each.scores[-1] for each in evaluations)) if evaluations else None
    return [*evaluations, EarlyStopping(patience, score=total_score)]
