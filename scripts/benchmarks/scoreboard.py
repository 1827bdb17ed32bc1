"""The quality of our vectors beside gensim's, on text, baskets, graphs, sessions and updates.

    python scripts/benchmarks/scoreboard.py DATA [TASK ...] [--concurrency 1 16 4-ranks gpu]

DATA is the directory that docs/development.md describes. A row gives the mean scores over the
seeds, and the maximum vector norm. gensim runs at its own defaults, and at ours. The exit status is
1 if our first score is below the task's minimum, or too far below gensim's at its defaults, the
first concurrency's, or the score before the updates. gensim needs the environment that
`nox -s gensim` builds.
"""

import argparse
import functools
import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "checks"))

from board.tasks import TASKS, Task
from board.training import resolve_options, train_gensim, train_w2v_xp, train_with_updates
from quality import MODELS

from w2v_xp import KeyedVectors, read_corpus

GENSIM_DEFAULTS = {"alpha": 0.025, "epochs": 5, "sample": 1e-3}
GENSIM_MARGIN = TILE_MARGIN = UPDATE_MARGIN = 0.01
THREAD_MARGIN, PROCESS_MARGIN = 0.005, 0.015

type Scores = dict[str, float]


def measure_vectors(task: Task, wv: KeyedVectors) -> Scores:
    scores = task.score(wv) | {"max norm": np.linalg.norm(wv.vectors, axis=1).max()}
    return {name: float(value) for name, value in scores.items()}


def measure_cached(
    cache: Path | None, key: str, task: Task, train: Callable[[], KeyedVectors]
) -> Scores:
    results = json.loads(cache.read_text()) if cache and cache.exists() else {}
    if key not in results:
        results[key] = measure_vectors(task, train())
        if cache:
            cache.write_text(json.dumps(results, indent=1))
    return results[key]


def print_scores(label: str, runs: list[Scores]) -> float:
    """Print the mean scores as a table row, and return the first."""
    scores = {metric: float(np.mean([run[metric] for run in runs])) for metric in runs[0]}
    cells = ", ".join(f"{metric} {value:.3f}" for metric, value in scores.items())
    print(f"| {label} | {cells} |", flush=True)
    return next(iter(scores.values()))


def run_updates(label: str, task: Task, settings: dict, args: argparse.Namespace) -> list[str]:
    """Score the model before and after the updates. Returns the failures."""
    seeds = range(1, args.seeds + 1)
    runs = [train_with_updates(task.sentences, task.updates, seed=s, **settings) for s in seeds]
    before, after = (
        print_scores(f"{label} | w2v_xp, {stage}", [measure_vectors(task, run[i]) for run in runs])
        for i, stage in enumerate(["before", f"after {len(task.updates)} updates"])
    )
    return [label] if after < before - UPDATE_MARGIN else []


def run_comparison(label: str, task: Task, settings: dict, args: argparse.Namespace) -> list[str]:
    """Score gensim, then each concurrency. Returns the failures."""
    corpus, seeds, floor = read_corpus(task.sentences), range(1, args.seeds + 1), task.min_score
    options = resolve_options(corpus, args.subwords, settings)
    our_defaults = {name: getattr(options, name) for name in GENSIM_DEFAULTS}
    comparisons = {"its": GENSIM_DEFAULTS, "our": our_defaults}
    for owner, defaults in () if args.no_gensim else comparisons.items():
        runs = []
        for seed in seeds:
            keywords = defaults | settings | {"seed": seed}
            train = functools.partial(train_gensim, task.sentences, **keywords)
            runs.append(measure_cached(args.cache, f"{label} {keywords}", task, train))
        score = print_scores(f"{label} | gensim at {owner} defaults", runs)
        floor = max(floor, score - GENSIM_MARGIN) if owner == "its" else floor
    failures, baseline = [], None
    for concurrency in args.concurrency:
        train = functools.partial(train_w2v_xp, corpus, concurrency, args.subwords, **settings)
        runs = [measure_vectors(task, train(seed=seed)) for seed in seeds]
        score = print_scores(f"{label} | w2v_xp, {concurrency}", runs)
        baseline = score if baseline is None else baseline
        margin = PROCESS_MARGIN if concurrency.endswith(("ranks", "gpu")) else THREAD_MARGIN
        margin = TILE_MARGIN if concurrency == "tiles" else margin
        if score < max(floor, baseline - margin):
            failures.append(f"{label} | {concurrency}")
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"of {', '.join(TASKS)}")
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS)
    parser.add_argument("--concurrency", nargs="*", default=["1"], help=train_w2v_xp.__doc__)
    parser.add_argument("--subwords", action="store_true", help="train our vectors as FastText")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--set", type=json.loads, default={}, help="options for both, as JSON")
    parser.add_argument("--cache", type=Path, help="a file that caches gensim's results")
    parser.add_argument("--no-gensim", action="store_true")
    args = parser.parse_intermixed_args()
    if unknown := set(args.tasks) - TASKS.keys():
        parser.error(f"unknown tasks: {', '.join(unknown)}")
    failures = []
    for name in args.tasks or TASKS:
        task = TASKS[name](args.data)
        for model in args.models:
            settings = task.options | {"sg": MODELS[model]} | args.set
            if task.updates:
                settings["subwords"] = args.subwords
            run = run_updates if task.updates else run_comparison
            failures += run(f"{name} | {model}", task, settings, args)
    if failures:
        sys.exit(f"too low: {'; '.join(failures)}")


if __name__ == "__main__":
    main()
