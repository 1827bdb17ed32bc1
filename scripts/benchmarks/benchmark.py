"""Time w2v_xp against gensim, with equal settings and threads. Use an idle machine.

    python scripts/benchmarks/benchmark.py CORPUS [SUITE ...] [--sets DIRECTORY]

Speeds are raw corpus tokens per wall second. A ratio above 1 favours w2v_xp.
Needs gensim and the `test` extra, as in the environment that `nox -s gensim` builds.
docs/benchmarks.md has the method and the results.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from suites import (
    chart,
    commands,
    edge_cases,
    features,
    jobs,
    methods,
    migration,
    regression,
    subwords,
    training,
    vectors,
)
from suites.context import Context

from w2v_xp.system.files import open_file
from w2v_xp.system.threads import count_usable_cores

SUITES = {
    "training": training.benchmark_training,
    "time-to-quality": training.benchmark_time_to_quality,
    "dimension-300": training.benchmark_dimension_300,
    "hs": training.benchmark_hierarchical_softmax,
    "lists": training.benchmark_token_lists,
    "reading": training.benchmark_reading,
    "threads": training.benchmark_threads,
    "regression": regression.compare_checkouts,
    "train-loop": regression.compare_train_loops,
    "edge-cases": edge_cases.benchmark_edge_cases,
    "startup": edge_cases.benchmark_startup,
    "scaling": edge_cases.benchmark_vocabulary_scaling,
    "vectors": vectors.benchmark_small_vectors,
    "large-vectors": vectors.benchmark_large_vectors,
    "vector-methods": methods.benchmark_vector_methods,
    "phrase-methods": methods.benchmark_phrase_methods,
    "commands": commands.benchmark_commands,
    **commands.GROUP_SUITES,
    "adam": features.benchmark_adam,
    "phrases": features.benchmark_phrases,
    "ranks": features.benchmark_ranks,
    "migration": migration.benchmark_gensim_loading,
    "neighbours": jobs.benchmark_neighbours,
    "large-log": jobs.benchmark_large_log,
    "tuning": jobs.benchmark_tuning,
    "texts": jobs.benchmark_text_encoding,
    "subwords": subwords.compare_with_fasttext,
    "gensim-subwords": subwords.compare_with_gensim,
    "subword-concurrency": subwords.benchmark_concurrency,
    "subword-scaling": subwords.benchmark_vocabulary_scaling,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", help="a text file, compressed or not, with a sentence per line")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--sets", type=Path, help="the directory of the test sets in quality.py")
    parser.add_argument("--threads", type=int, default=count_usable_cores())
    parser.add_argument("--epochs", type=int, default=5, help="for the runs that are scored")
    parser.add_argument("--scale", type=float, default=1, help="multiplies generated input sizes")
    parser.add_argument("--chart", type=Path, help="an image, to plot `training` and `subwords` in")
    parser.add_argument(
        "--against", type=Path, help="another checkout, for `regression` and `train-loop`"
    )
    args = parser.parse_intermixed_args()
    if unknown := set(args.suites) - SUITES.keys():
        parser.error(f"unknown suites: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as directory:
        corpus = Path(directory, "corpus.txt")  # gensim's corpus_file must be uncompressed
        with open_file(args.corpus) as source, corpus.open("wb") as target:
            shutil.copyfileobj(source, target)
        context = Context(
            corpus, Path(directory), args.sets, args.threads, args.epochs, args.scale, args.against
        )
        for name in args.suites or ["reading", "training"]:
            print(f"\n## {name}", flush=True)
            SUITES[name](context)
    if args.chart:
        chart.draw_chart(context.chart_bars, args.chart)


if __name__ == "__main__":
    main()
