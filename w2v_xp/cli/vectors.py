"""The commands that query, convert and plot a file of vectors."""

from typing import TYPE_CHECKING

import click

from w2v_xp.cli.console import logger, print_json, print_row
from w2v_xp.cli.flags import json_flag, pass_group
from w2v_xp.cli.loading import CandidateFile, VectorFile, resolve_keys
from w2v_xp.cli.output import FASTTEXT_HELP, NATIVE_SUFFIX, Output, check_outputs, list_vector_files

if TYPE_CHECKING:
    from w2v_xp.vocabulary.keys import Key

topn_flag = click.option("-n", "--topn", default=10, help="The number of words to print.")


def _print_neighbours(neighbours: "list[tuple[Key, float]]", as_json: bool) -> None:
    if as_json:
        print_json([{"word": word, "similarity": score} for word, score in neighbours])
    else:
        for row in neighbours:
            print_row(*row)


@click.command("similar")
@pass_group("source", VectorFile)
@click.argument("words", nargs=-1, required=True)
@click.option(
    "--negative", multiple=True, metavar="WORD", help="A word to subtract from the query."
)
@topn_flag
@pass_group("candidates", CandidateFile)
@json_flag
def print_similar(
    source: VectorFile,
    words: tuple[str, ...],
    negative: tuple[str, ...],
    topn: int,
    candidates: CandidateFile,
    as_json: bool,
) -> None:
    """Print the words nearest to the mean of WORDS."""
    wv = source.load_vectors()
    query = resolve_keys(wv, words), resolve_keys(wv, negative)
    _print_neighbours(wv.most_similar(*query, topn, among=candidates.read_keys(wv)), as_json)


@click.command("analogy")
@pass_group("source", VectorFile)
@click.argument("words", nargs=3, metavar="A B C")
@topn_flag
@pass_group("candidates", CandidateFile)
@json_flag
def solve_analogy(
    source: VectorFile, words: tuple[str, ...], topn: int, candidates: CandidateFile, as_json: bool
) -> None:
    """A is to B as C is to what? For instance: man king woman."""
    wv = source.load_vectors()
    a, b, c = resolve_keys(wv, words, allow_split=False)
    _print_neighbours(wv.most_similar([b, c], [a], topn, among=candidates.read_keys(wv)), as_json)


@click.command("convert")
@pass_group("source", VectorFile)
@click.argument("output")
@click.option(
    "--dtype", type=click.Choice(["int8", "float16", "float32", "float64"]),
    help="The element type to store. A .bin file has only float32, and int8 needs .safetensors.",
)  # fmt: skip
@click.option(
    "--max-ngrams", type=click.IntRange(0), metavar="N",
    help="Keep only the N most useful n-grams of a subword model. "
    "With --limit and a .safetensors output, the default is as many as the kept words have.",
)  # fmt: skip
@click.option("--fasttext", is_flag=True, help=FASTTEXT_HELP)
def convert_vectors(
    source: VectorFile, output: str, dtype: str | None, max_ngrams: int | None, fasttext: bool
) -> None:
    """Write VECTORS in the format of OUTPUT's suffix.

    \b
    .bin          word2vec binary, or with --fasttext fastText's format
    .txt, .vec    word2vec text
    .safetensors  the native format, which can be memory-mapped
    .tsv          the Embedding Projector's, with the words in .metadata.tsv
    """
    from w2v_xp.io.vector_writer import check_output

    check_output(output, dtype)
    target = Output(output, fasttext, center=False)
    check_outputs(list_vector_files(output), list_vector_files(source.path))
    wv = source.load_vectors(None if dtype == "int8" else dtype)
    target.warn_if_subwords_are_lost(wv.ngrams is not None)
    is_limited = len(wv) == source.limit and target.format == NATIVE_SUFFIX
    if (table := wv.ngrams) and (max_ngrams is not None or is_limited):
        wv.ngrams = table.prune_rows(wv.index_to_key, max_ngrams)
        counts = f"{len(wv.ngrams.buckets):,} of {len(table.buckets):,}"
        logger.info(f"kept {counts} n-grams; --max-ngrams sets the number")
    if dtype == "int8":
        wv.save(output, int8=True)
    else:
        target.write_vectors(wv)
    logger.info(f"wrote {len(wv):,} x {wv.vector_size} to {output}")


@click.command("plot")
@pass_group("source", VectorFile)
@click.argument("words", nargs=-1, required=True)
@click.option("-o", "--output", required=True, metavar="FILE", help="A .png, .svg or .pdf file.")
@click.option("-n", "--topn", default=5, help="The number of neighbours of each word.")
def plot_words(source: VectorFile, words: tuple[str, ...], output: str, topn: int) -> None:
    """Draw WORDS and their neighbours on a 2-D map."""
    from w2v_xp.vectors.plots import check_image_path

    check_image_path(output)
    check_outputs([output], list_vector_files(source.path))
    wv = source.load_vectors()
    wv.plot(resolve_keys(wv, words), output, topn)
    logger.info("wrote %s", output)
