"""Subwords against the `fasttext` program and gensim's `FastText`, at fastText's defaults."""

import shutil
import sys
from pathlib import Path

import gensim
import numpy as np
from board.tasks import SHORT_TEXT
from measurement import (
    CLI,
    format_flags,
    format_quality,
    measure_process,
    measure_training,
    print_comparison,
    print_row,
    run_process,
)
from quality import MODELS

from suites.context import Context
from w2v_xp import FastText, KeyedVectors, read_corpus

FASTTEXT_DEFAULTS = {"alpha": 0.05, "sample": 1e-4, "ns_exponent": 0.5}
RARE_WORDS = "EN-RW-STANFORD.txt"


def _format_scores(context: Context, wv: KeyedVectors) -> str:
    """Rare Words is scored on all pairs, with 0 for a word that has no vector."""
    rare_score = np.nan
    if context.sets:
        rare_score = wv.evaluate_word_pairs(context.sets / RARE_WORDS, dummy4unknown=True)[1][0]
    return f"{format_quality(context.score_vectors(wv))}, Rare Words {rare_score:.3f}"


def _build_command(context: Context, corpus: Path, model: str) -> list[object]:
    flags = format_flags(context.options | FASTTEXT_DEFAULTS | {"model": model})
    output = context.directory / "m.safetensors"
    return [*CLI, "train", corpus, "--subwords", "-q", "-o", output, *flags]


def compare_with_fasttext(context: Context) -> None:
    """Time both commands, from the text to the saved model."""
    if not (program := shutil.which("fasttext")):
        raise SystemExit("the fasttext program is not on PATH: conda-forge has it")
    paths = context.directory / "m.safetensors", context.directory / "fasttext.bin"
    corpus = context.write_prefix(SHORT_TEXT)  # on the whole corpus, fastText takes half an hour
    for model in MODELS:
        command = _build_command(context, corpus, model)
        run_process(*command)  # compiles the kernels
        flags = ["-epoch", context.epochs, "-thread", context.threads, "-verbose", 0]
        flags += ["-input", corpus, "-output", paths[1].with_suffix("")]
        usages = measure_process(*command), measure_process(program, model, *flags)
        print_comparison(f"{model}, end to end", *(usage.seconds for usage in usages))
        print_comparison(f"{model}, peak memory", *(usage.peak_mb for usage in usages), "MB")
        print_comparison(f"{model}, file", *(path.stat().st_size / 1e6 for path in paths), "MB")
        pair = [KeyedVectors.load(path) for path in paths]
        print_row(f"{model}, quality", *(_format_scores(context, wv) for wv in pair))
        print_row(f"{model}, centred", _format_scores(context, pair[0].centered()))
        for library, usage, wv in zip(("w2v_xp", "fastText"), usages, pair, strict=True):
            scores = context.score_vectors(wv)
            context.add_chart_bar(f"{model},\nsubwords", library, corpus, usage.seconds, scores)


def compare_with_gensim(context: Context) -> None:
    for name, sg in MODELS.items():
        # With corpus_file and several workers, gensim's learning rate does not decay fully.
        options = context.options | FASTTEXT_DEFAULTS | {"sg": sg, "workers": 1}
        classes = FastText, gensim.models.FastText
        runs = [measure_training(cls, context.corpus, **options) for cls in classes]
        print_comparison(f"{name}, training", *(speed for _, speed in runs), "M/s")
        scores = (context.score_vectors(model.wv) for model, _ in runs)
        print_row(f"{name}, quality", *map(format_quality, scores))


def benchmark_concurrency(context: Context) -> None:
    sys.path.append(str(Path(__file__).parents[2] / "checks"))  # for the simulated GPU
    from board.training import train_w2v_xp

    corpus, options = read_corpus(context.corpus), FASTTEXT_DEFAULTS | {"epochs": context.epochs}
    for name, sg in MODELS.items():
        for concurrency in "1", "16", "4-ranks", "gpu":
            wv = train_w2v_xp(corpus, concurrency, subwords=True, sg=sg, **options)
            print_row(f"{name}, {concurrency}", _format_scores(context, wv))


def benchmark_vocabulary_scaling(context: Context) -> None:
    """Train on a fixed number of tokens, which are random words."""
    random, path = np.random.default_rng(0), context.directory / "random.txt"
    shape = context.scale_size(250_000), 20
    for vocab_size in map(context.scale_size, (50_000, 500_000)):
        letters = random.integers(ord("a"), ord("m"), (vocab_size, 8), np.uint8)
        keys = letters.view("S8")[:, 0].astype(str)
        np.savetxt(path, keys[random.integers(vocab_size, size=shape)], "%s")
        usage = measure_process(*_build_command(context, path, "cbow"))
        title = f"{np.prod(shape):,} tokens of {vocab_size:,} words"
        print_row(title, f"{usage.seconds:.1f} s", f"{usage.peak_mb:.0f} MB")
