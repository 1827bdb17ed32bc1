"""Settings and sizes that the kernel was not tuned for."""

import itertools
import sys
from functools import partial
from pathlib import Path

import numpy as np
from measurement import (
    CLI,
    format_flags,
    measure_process,
    measure_seconds,
    measure_training,
    print_comparison,
    print_row,
    run_process,
)
from quality import MODELS

from suites.context import Context
from suites.training import MODEL_CLASSES
from w2v_xp.kernels.cpu.backend import LONG_RUN

TOKEN_COUNT = 1_000_000  # on a whole corpus, gensim would take an hour
LONG_RUN_EPOCHS = LONG_RUN // TOKEN_COUNT + 1  # selects the kernel that is compiled for the sizes
OPTION_VALUES = {
    "vector_size": (32, 50, 200, 1000),
    "window": (2, 15),
    "negative": (1, 20),
    "workers": (1,),
}


def _write_tokens(path: Path, tokens: list[str], line_length: int) -> Path:
    lines = itertools.batched(tokens, line_length)
    path.write_text("".join(" ".join(line) + "\n" for line in lines), "utf-8")
    return path


def _write_zipf_corpus(path: Path, vocab_size: int, sample_count: int) -> Path:
    """Write every word once, and `sample_count` more tokens from a Zipf distribution."""
    random = np.random.default_rng(0)
    samples = (vocab_size ** random.random(sample_count)).astype(int) - 1
    ids = random.permutation(np.append(np.arange(vocab_size), samples))
    return _write_tokens(path, [f"w{i}" for i in ids.tolist()], 30)


def benchmark_edge_cases(context: Context) -> None:
    token_count, vocab_size = context.scale_size(TOKEN_COUNT), context.scale_size(2_000_000)
    prefix, directory = context.write_prefix(token_count), context.directory
    tokens = prefix.read_text("utf-8").split()
    large_vocabulary = _write_zipf_corpus(directory / "large.txt", vocab_size, token_count)
    cases = [
        ("baseline", prefix, {}),
        *(
            (f"{name} {value}", prefix, {name: value})
            for name, values in OPTION_VALUES.items()
            for value in values
        ),
        ("3-token lines", _write_tokens(directory / "short.txt", tokens, 3), {}),
        ("a single line", _write_tokens(directory / "long.txt", tokens, len(tokens)), {}),
        ("200 words", _write_zipf_corpus(directory / "small.txt", 200, token_count), {}),
        (f"{vocab_size:,} words", large_vocabulary, {"min_count": 1}),
    ]
    for (title, corpus, overrides), (name, sg) in itertools.product(cases, MODELS.items()):
        options = {"sg": sg, "workers": context.threads} | overrides
        speed = measure_training(MODEL_CLASSES[0], corpus, epochs=LONG_RUN_EPOCHS, **options)[1]
        gensim_speed = measure_training(MODEL_CLASSES[1], corpus, epochs=1, **options)[1]
        print_comparison(f"{title}, {name}", speed, gensim_speed, "M/s")
        if title == "baseline":
            speed = measure_training(MODEL_CLASSES[0], corpus, epochs=3, **options)[1]
            print_comparison(f"baseline in a short run, {name}", speed, gensim_speed, "M/s")


def benchmark_startup(context: Context) -> None:
    corpus, output = context.directory / "small.txt", context.directory / "v.bin"
    with context.corpus.open(encoding="utf-8") as text:
        corpus.write_text("".join(itertools.islice(text, 1000)), "utf-8")
    gensim_program = (
        f"import gensim; gensim.models.Word2Vec(corpus_file={str(corpus)!r}, **{context.options})"
        f".wv.save_word2vec_format({str(output)!r}, binary=True)"
    )
    train = [*CLI, "train", corpus, "-o", output, "-q", *format_flags(context.options)]
    other_sizes = [*train, "--vector-size", 77, "--negative", 9]
    jobs = train, train, other_sizes, [sys.executable, "-c", gensim_program]
    durations = []
    for repeat in range(context.scale_size(5)):
        # Both libraries cache their bytecode, which pip writes on installation and uv does not.
        env = {"NUMBA_CACHE_DIR": f"{context.directory}/{repeat}", "PYTHONDONTWRITEBYTECODE": ""}
        durations.append([measure_seconds(partial(run_process, *job, env=env), 1) for job in jobs])
    *medians, gensim_median = np.median(durations, axis=0)
    for title, median in zip(("first run", "second run", "other sizes"), medians, strict=True):
        print_comparison(f"1,000 sentences, {title}", median, gensim_median)
    print_row("--help", f"{measure_seconds(lambda: run_process(*CLI, '--help'), 7):.2f} s")


def benchmark_vocabulary_scaling(context: Context) -> None:
    token_count, path = context.scale_size(10_000_000), context.directory / "zipf.txt"
    flags = format_flags(context.options | {"epochs": 1, "min_count": 1})
    for vocab_size in map(context.scale_size, (200_000, 2_000_000)):
        _write_zipf_corpus(path, vocab_size, token_count - vocab_size)
        usage = measure_process(*CLI, "train", path, "-q", "-o", path.with_suffix(".bin"), *flags)
        title = f"{token_count:,} tokens, {vocab_size:,} words"
        print_row(title, f"{usage.seconds:.1f} s", f"peak {usage.peak_mb:.0f} MB")
