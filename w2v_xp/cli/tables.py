"""The commands that write a result for every key, or for every text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

import click

from w2v_xp.cli.console import logger, track_progress
from w2v_xp.cli.corpus import COLUMN_HELP
from w2v_xp.cli.flags import pass_group
from w2v_xp.cli.loading import CandidateFile, VectorFile
from w2v_xp.cli.output import check_outputs, list_vector_files
from w2v_xp.corpus.readers.tokenizers import TOKENIZERS
from w2v_xp.system.files import DEFAULT_ENCODING

if TYPE_CHECKING:
    import numpy as np

    from w2v_xp.vectors.encoding import Text


@click.command("neighbours")
@pass_group("source", VectorFile)
@click.option("-o", "--output", required=True, metavar="FILE", help="A .parquet or .csv file.")
@click.option("-n", "--topn", default=10, help="The number of neighbours of each key.")
@pass_group("candidates", CandidateFile)
def write_neighbours(source: VectorFile, output: str, topn: int, candidates: CandidateFile) -> None:
    """Write every key's neighbours, in the columns key, rank, neighbour and score."""
    from w2v_xp.io.tables.writer import check_table_path

    check_table_path(output)
    check_outputs([output], [*list_vector_files(source.path), candidates.among])
    wv = source.load_vectors()
    among = candidates.read_keys(wv)
    with track_progress("keys", len(wv)) as advance:
        wv.save_neighbours(output, topn, among=among, progress=advance)
    logger.info(f"wrote the neighbours of {len(wv):,} keys to {output}")


@click.command("embed")
@pass_group("source", VectorFile)
@click.argument("texts", nargs=-1, required=True)
@click.option("-o", "--output", required=True, metavar="FILE", help="A .npy or .parquet file.")
@click.option("--column", metavar="COLUMN", help=COLUMN_HELP)
@click.option("--text-encoding", default=DEFAULT_ENCODING, help="The encoding of TEXTS.")
@click.option("--plain-mean", is_flag=True, help="Do not down-weight frequent words.")
@click.option("--normalize", is_flag=True, help="L2-normalize each vector.")
@click.option("--lowercase/--keep-case", default=None, help="Default: as in training.")
@click.option("--tokenizer", type=click.Choice(TOKENIZERS), help="Default: as in training.")
def embed_texts(
    source: VectorFile,
    texts: tuple[str, ...],
    output: str,
    column: str | None,
    text_encoding: str,
    plain_mean: bool,
    normalize: bool,
    lowercase: bool | None,
    tokenizer: str | None,
) -> None:
    """Write a vector for each line or row of TEXTS, in order and including empty ones."""
    from w2v_xp.backend import to_cpu
    from w2v_xp.corpus.readers.text import TextCorpus
    from w2v_xp.io.tables.writer import MATRIX_SUFFIXES, check_table_path, write_matrix
    from w2v_xp.vectors.encoding import encode_batches

    corpus = TextCorpus(texts, encoding=text_encoding, column=column)
    check_table_path(output, MATRIX_SUFFIXES)
    check_outputs([output], [*list_vector_files(source.path), *corpus.list_files()])
    wv = source.load_vectors()

    def generate_blocks() -> "Iterator[np.ndarray]":
        with track_progress("texts") as advance:
            for batch in encode_batches(
                wv, cast("Iterator[Text]", corpus.iterate_rows()), not plain_mean,
                normalize=normalize, lowercase=lowercase, tokenizer=tokenizer,
            ):  # fmt: skip
                yield to_cpu(batch.vectors)
                advance(len(batch.tokens))

    row_count = write_matrix(output, generate_blocks(), wv.vector_size)
    logger.info(f"wrote {row_count:,} x {wv.vector_size} to {output}")
