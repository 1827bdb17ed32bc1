"""`w2v-xp evaluate`"""

from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from w2v_xp.cli.classification import add_classifier_evaluation
from w2v_xp.cli.console import print_json, print_row
from w2v_xp.cli.corpus import CorpusFlags, EventFlags
from w2v_xp.cli.flags import json_flag, pass_group, reject_flags
from w2v_xp.cli.graphs import GraphEvaluationFlags, print_graph_result
from w2v_xp.cli.loading import CandidateFile, VectorFile
from w2v_xp.corpus.readers.tokenizers import WHITESPACE
from w2v_xp.errors import OptionError

if TYPE_CHECKING:
    from w2v_xp.corpus.events.log import EventLog
    from w2v_xp.corpus.readers.text import TextCorpus
    from w2v_xp.vectors.keyed_vectors import KeyedVectors
    from w2v_xp.vocabulary.keys import Key

type Result = dict[str, Any]

NON_GRAPH_FLAGS = {
    "restrict_vocab",
    "case_sensitive",
    "sequences",
    "column",
    "k",
    "among",
    "among_column",
}


@click.command("evaluate")
@add_classifier_evaluation
@pass_group("source", VectorFile)
@click.argument("sets", nargs=-1, required=True)
@click.option("--restrict-vocab", default=300_000, help="Use only this many most frequent words.")
@click.option("--case-sensitive", is_flag=True, help="Match the words of SETS exactly.")
@click.option("--sequences", is_flag=True, help="SETS have a sequence of keys on each line.")
@click.option(
    "--column", metavar="COLUMN", help="SETS are tables, with sequences or items in this column."
)
@pass_group("event_flags", EventFlags)
@click.option("-k", type=int, help="The number of items to recommend per sequence. Default: 10.")
@pass_group("candidates", CandidateFile)
@pass_group("graph_flags", GraphEvaluationFlags)
@json_flag
def evaluate_vectors(
    source: VectorFile,
    sets: tuple[str, ...],
    restrict_vocab: int,
    case_sensitive: bool,
    sequences: bool,
    column: str | None,
    event_flags: EventFlags,
    k: int | None,
    candidates: CandidateFile,
    graph_flags: GraphEvaluationFlags,
    as_json: bool,
) -> None:
    """Score VECTORS on SETS of rated word pairs, analogies, sequences, node labels or edges.

    A sequence is a hit if its last item is among the K neighbours of the previous item.
    For a classifier, SETS are labelled texts, and each label gets its precision, recall and F1.
    """
    from w2v_xp.vectors.evaluation import EvaluationDataset

    if graph_flags.is_specified():
        names = {field.name for field in fields(EventFlags)} | NON_GRAPH_FLAGS
        names -= {"no_header"} if graph_flags.graph else set()  # it describes that file
        reject_flags(names, "does not apply to --links or --node-labels: omit it")
        results = graph_flags.score_sets(
            source.load_vectors(), sets, candidates.text_encoding, event_flags.no_header
        )
    elif sequences or column or event_flags.group_by:
        encoding = candidates.text_encoding
        corpus_flags = [CorpusFlags((path,), encoding, False, WHITESPACE, column) for path in sets]
        corpora = [flags.open_corpus(event_flags) for flags in corpus_flags]
        wv = source.load_vectors()
        among = candidates.read_keys(wv)
        results = [
            {"set": path, **_score_sequences(wv, corpus, 10 if k is None else k, among)}
            for path, corpus in zip(sets, corpora, strict=True)
        ]
    elif event_flags.is_specified() or k is not None or candidates.among or candidates.among_column:
        raise OptionError("-k, --among and the event flags need --sequences or --column")
    else:
        test_sets, wv = [EvaluationDataset(path) for path in sets], source.load_vectors()
        results = [each.score_vectors(wv, restrict_vocab, not case_sensitive) for each in test_sets]
    if as_json:
        print_json(results)
    else:
        for result in results:
            _print_result(result)


def _score_sequences(
    wv: "KeyedVectors", corpus: "TextCorpus | EventLog", k: int, among: "Sequence[Key] | None"
) -> Result:
    from w2v_xp.corpus.readers.preprocessing import TextPreprocessor
    from w2v_xp.corpus.readers.text import TextCorpus

    if wv.reading and isinstance(corpus, TextCorpus):
        sentences = TextPreprocessor(wv.reading).tokenize_all(corpus.iterate_rows())
        result = wv.evaluate_sequences(sentences, k, among=among)
    else:
        result = wv.evaluate_sequences(corpus, k, among=among)
    return {**result, "coverage": result["known"] / result["total"]}


def _print_result(result: Result) -> None:
    coverage = f"covers {result['known']} of {result['total']} ({result['coverage']:.1%})"
    if "auc" in result or "micro_f1" in result:
        print_graph_result(result, coverage)
        return
    if "k" not in result:
        score = "n/a" if result["score"] is None else result["score"]
        print_row(result["set"], result["measure"], score, coverage)
        return
    for name, title in ("hit_rate", "hit rate"), ("ndcg", "NDCG"):
        baseline = f"most popular {result[f'popular_{name}']:.4f}"
        print_row(result["set"], f"{title} at {result['k']}", result[name], baseline, coverage)
