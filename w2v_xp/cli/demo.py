"""`w2v-xp demo`: a first run that needs no files."""

import os

import click

from w2v_xp.cli.console import logger, print_row, should_draw_bars
from w2v_xp.cli.flags import DEVICE_HELP
from w2v_xp.errors import OptionError
from w2v_xp.system.files import check_writable

DEMO_WORDS = ("file", "integer", "socket", "thread", "error", "month", "windows", "three")


@click.command("demo")
@click.option("--device", help=DEVICE_HELP)
@click.option(
    "--save", metavar="FILE", help="Write the corpus to this new file instead of training."
)
def run_demo(device: str | None, save: str | None) -> None:
    """Train on the docstrings of Python's standard library, and print some neighbours."""
    from w2v_xp.corpus.demo import demo_corpus, save_demo_corpus

    if save is not None:
        if os.path.lexists(os.path.expanduser(save)):
            raise OptionError(f"{save} already exists: choose another path, or delete it first")
        check_writable(save)
        save_demo_corpus(save)
        logger.info("wrote %s", save)
        return
    from w2v_xp.word2vec import Word2Vec

    logger.info("reading the docstrings of Python's standard library")
    model = Word2Vec(
        demo_corpus(), vector_size=64, epochs=30, min_count=10, sample=3e-4,
        device=device, progress=should_draw_bars(),
    )  # fmt: skip
    for word in DEMO_WORDS:
        if word in model.wv:
            neighbours = ", ".join(str(key) for key, _ in model.wv.most_similar(word, topn=6))
            print_row(f"{word:>8}: {neighbours}")
