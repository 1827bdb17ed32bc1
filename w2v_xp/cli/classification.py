"""`w2v-xp predict`, and what `train --supervised` and `evaluate` do with a classifier."""

import functools
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from w2v_xp.classification.options import CLASSIFIER_OPTIONS, LABEL_PREFIX, ClassifierOptions
from w2v_xp.cli.console import logger, print_json, print_row, should_draw_bars, track_progress
from w2v_xp.cli.corpus import COLUMN_HELP
from w2v_xp.cli.flags import Callback, format_flag, reject_flags
from w2v_xp.cli.output import check_outputs, list_vector_files
from w2v_xp.errors import OptionError
from w2v_xp.system.files import DEFAULT_ENCODING, get_format_suffix

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

    from w2v_xp.classification.classifier import Classifier
    from w2v_xp.classification.metrics import Scores

type Values = dict[str, Any]  # by Click's parameter name

OUTPUT_SUFFIXES = (".safetensors", ".bin", ".ftz")
OWN_OPTIONS = ("loss", "word_ngrams", "min_label_count")  # `train` has flags for the others
OWN_TRAINING_FLAGS = (*OWN_OPTIONS, "supervised", "label_column", "label_prefix", "quantize")
SHARED_TRAINING_FLAGS = (
    "corpus", "path", "quiet", "column", "encoding", "pretrained", "device", "subwords", "fasttext"
)  # fmt: skip
OWN_EVALUATION_FLAGS = ("label_column", "threshold")
SHARED_EVALUATION_FLAGS = ("path", "sets", "column", "k", "text_encoding", "as_json")

label_column_flag = click.option(
    "--label-column",
    metavar="COLUMN",
    help="For a classifier: the labels of the texts in --column.",
)
threshold_flag = click.option(
    "--threshold", default=0.0, help="The minimum probability of a classifier's labels."
)


def add_supervised_training(callback: Callback) -> Callback:
    """Give `train` the flag `--supervised`, with which a classifier is trained instead."""

    @functools.wraps(callback)
    def dispatch(**values: object) -> None:
        if values["supervised"]:
            supported = {*OWN_TRAINING_FLAGS, *SHARED_TRAINING_FLAGS, *CLASSIFIER_OPTIONS}
            reject_flags(values.keys() - supported, "does not apply to --supervised: omit it")
            _train_classifier(values)
        else:
            reject_flags(OWN_TRAINING_FLAGS, "needs --supervised")
            callback(**{name: values[name] for name in values.keys() - OWN_TRAINING_FLAGS})

    flags = [
        click.option(
            "--supervised", is_flag=True,
            help="Train fastText's text classifier, on __label__ lines or a table.",
        ),
        label_column_flag,
        click.option("--label-prefix", default=LABEL_PREFIX, help="What marks a label in a line."),
        click.option("--quantize", is_flag=True, help="Shrink the classifier to a tenth."),
    ]  # fmt: skip
    for name in OWN_OPTIONS:
        valid, help_text = (CLASSIFIER_OPTIONS[name].metadata[key] for key in ("range", "help"))
        value_type = click.Choice(valid.choices) if valid.choices else valid.value_type
        flags.append(click.option(format_flag(name), type=value_type, help=help_text))
    for add_flag in reversed(flags):
        add_flag(dispatch)
    return dispatch


def _train_classifier(values: Values) -> None:
    from w2v_xp.classification.classifier import Classifier, check_classifier_path
    from w2v_xp.classification.sources import TextSource

    logger.setLevel(logging.WARNING if values["quiet"] else logging.INFO)
    options: Values = {"min_n": 3, "max_n": 6} if values["subwords"] else {}
    options |= {name: values[name] for name in CLASSIFIER_OPTIONS if values[name] is not None}
    checked, path = ClassifierOptions(**options), values["path"]
    if (suffix := get_format_suffix(path)) not in OUTPUT_SUFFIXES:
        raise OptionError(f"a classifier's file must end in {', '.join(OUTPUT_SUFFIXES)}: {path}")
    inputs = TextSource(values["corpus"]).list_files()
    check_outputs([path], inputs + (list_vector_files(p) if (p := values["pretrained"]) else []))
    check_classifier_path(path, checked.lowercase, checked.tokenizer)
    keywords = ("column", "label_column", "encoding", "pretrained", "device")
    model = Classifier.train(
        inputs, progress=should_draw_bars(), **{name: values[name] for name in keywords}, **options
    )
    (model.quantize() if values["quantize"] or suffix == ".ftz" else model).save(path)
    logger.info("wrote %s", path)


def add_classifier_evaluation(callback: Callback) -> Callback:
    """Let `evaluate` take a classifier instead of vectors."""

    @label_column_flag
    @threshold_flag
    @functools.wraps(callback)
    def dispatch(**values: object) -> None:
        from w2v_xp.io.classifiers.files import is_classifier_file

        if is_classifier_file(str(values["path"])):
            supported = {*OWN_EVALUATION_FLAGS, *SHARED_EVALUATION_FLAGS}
            reject_flags(values.keys() - supported, "does not apply to a classifier: omit it")
            _evaluate_classifier(values)
        else:
            reject_flags(OWN_EVALUATION_FLAGS, "needs a classifier, from train --supervised")
            callback(**{name: values[name] for name in values.keys() - OWN_EVALUATION_FLAGS})

    return dispatch


def _evaluate_classifier(values: Values) -> None:
    from w2v_xp.classification.classifier import Classifier

    def to_json(scores: "Scores") -> dict[str, float | None]:
        return {name: None if x != x else x for name, x in scores._asdict().items()}  # NaN

    model, k, results = Classifier.load(values["path"]), values["k"], []
    for path in values["sets"]:
        text_count, overall, labels = model.evaluate(
            path, 1 if k is None else k, values["threshold"], column=values["column"],
            label_column=values["label_column"], encoding=values["text_encoding"],
        )  # fmt: skip
        by_label = {str(label): to_json(scores) for label, scores in labels.items()}
        results.append({"set": path, "texts": text_count, **to_json(overall), "labels": by_label})
        if not values["as_json"]:
            print_row("label", "precision", "recall", "F1", "support")
            for label, scores in [*labels.items(), (f"all of {path}", overall)]:
                print_row(label, *("n/a" if x is None else x for x in to_json(scores).values()))
    if values["as_json"]:
        print_json(results)


@click.command("predict")
@click.argument("model_path", metavar="MODEL")
@click.argument("texts", nargs=-1, required=True)
@click.option("-o", "--output", metavar="FILE", help="A .parquet or .csv file. Default: stdout.")
@click.option("-k", default=1, help="The maximum number of labels for a text; -1 for all.")
@threshold_flag
@click.option("--column", metavar="COLUMN", help=COLUMN_HELP)
@click.option("--text-encoding", default=DEFAULT_ENCODING, help="The encoding of TEXTS.")
@click.option("--workers", type=click.IntRange(1), help="The maximum threads. Default: all cores.")
def predict_labels(
    model_path: str,
    texts: tuple[str, ...],
    output: str | None,
    k: int,
    threshold: float,
    column: str | None,
    text_encoding: str,
    workers: int | None,
) -> None:
    """Classify each line or row of TEXTS, in order and including empty ones.

    A file gets the columns index (of the text, from 0), rank, label and probability. On stdout, a
    text gets one line of labels and probabilities.
    """
    from w2v_xp.classification.classifier import Classifier
    from w2v_xp.classification.sources import TextSource

    source = TextSource(texts, column, encoding=text_encoding)
    check_outputs([output], [model_path, *source.list_files()])
    if output:
        from w2v_xp.io.tables.writer import check_table_path, write_table

        check_table_path(output)
    model = Classifier.load(model_path)
    model.workers = workers
    blocks = model.rank_blocks(source.read_blocks(needs_labels=False), k, threshold)
    results = ((labels, probabilities.clip(max=1)) for _, (labels, probabilities) in blocks)
    if output:
        write_table(output, _generate_batches(model, results))
        logger.info("wrote %s", output)
        return
    for indices, probabilities in results:
        for row, values in zip(indices.tolist(), probabilities.tolist(), strict=True):
            pairs = zip(row, values, strict=True)
            print_row(*(cell for i, p in pairs if i >= 0 for cell in (model.labels[i], p)))


def _generate_batches(
    model: "Classifier", results: "Iterator[tuple[np.ndarray, np.ndarray]]"
) -> "Iterator[pa.RecordBatch]":
    """A text without a label gets one row, with nulls."""
    from itertools import chain

    import numpy as np
    import pyarrow as pa

    from w2v_xp.io.tables.writer import build_key_column

    are_booleans, first_index = isinstance(model.labels[0], bool), 0
    labels = pa.array(model.labels) if are_booleans else build_key_column(model.labels)
    no_texts = np.zeros((0, 1), np.int32), np.zeros((0, 1), np.float32)  # for the schema
    with track_progress("texts") as advance:
        for indices, probabilities in chain([no_texts], results):
            rows, ranks = np.nonzero((indices >= 0) | (np.arange(indices.shape[1]) == 0))
            is_null = indices[rows, ranks] < 0
            yield pa.record_batch({
                "index": rows + first_index,
                "rank": ranks + 1,
                "label": labels.take(pa.array(indices[rows, ranks], mask=is_null)),
                "probability": pa.array(probabilities[rows, ranks], mask=is_null),
            })  # fmt: skip
            first_index += len(indices)
            advance(len(indices))
