"""Timing, memory measurement and table rows, shared by the benchmarks and the checks."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from w2v_xp import Callback

CLI = [sys.executable, "-m", "w2v_xp"]
# Both libraries get these explicitly, because w2v_xp's defaults depend on the corpus.
EQUAL_SETTINGS = {"alpha": 0.05, "sample": 1e-3, "epochs": 5}


class ProcessUsage(NamedTuple):
    seconds: float
    peak_mb: float
    heap_mb: float  # the peak without memory-mapped files


class EpochTimer(Callback):
    def __init__(self) -> None:
        self.durations: list[float] = []

    def on_epoch_begin(self, model: object) -> None:
        self.start_time = time.perf_counter()

    def on_epoch_end(self, model: object) -> None:
        self.durations.append(time.perf_counter() - self.start_time)


def measure_seconds(function: Callable[[], object], repeats: int = 3) -> float:
    """Return the median wall time of `function`."""
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)


def measure_training[ModelT](
    model_class: Callable[..., ModelT], corpus: Path, **options: Any
) -> tuple[ModelT, float]:
    """Train a w2v_xp or gensim model. Return it, and its median epoch's million tokens/s."""
    timer = EpochTimer()
    model = model_class(corpus_file=str(corpus), callbacks=[timer], **EQUAL_SETTINGS | options)
    return model, model.corpus_total_words / statistics.median(timer.durations) / 1e6


def measure_process(*command: object) -> ProcessUsage:
    start_time, peak, heap = time.perf_counter(), 0, 0
    with psutil.Popen(list(map(str, command))) as process:
        while process.poll() is None:
            memory = process.memory_info()
            peak, heap = max(peak, memory.rss), max(heap, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.004)
    if process.returncode:
        raise SystemExit(f"{command} exited with status {process.returncode}")
    return ProcessUsage(time.perf_counter() - start_time, peak / 1e6, heap / 1e6)


def run_process(*command: object, env: Mapping[str, str] | None = None) -> str:
    """Return the stdout of a process, which can import the modules of this directory."""
    search_path = filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(search_path), **(env or {})}
    return subprocess.check_output(list(map(str, command)), text=True, env=env)


def format_flags(options: Mapping[str, object]) -> list[str]:
    """Convert a model's keywords to flags of `w2v-xp train`."""
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def format_quality(scores: np.ndarray) -> str:
    return "similarity {:.3f}, analogy {:.3f}".format(*scores)


def print_row(title: str, *cells: object) -> None:
    """Print a row of a Markdown table."""
    print("|", " | ".join([title, *map(str, cells)]), "|", flush=True)


def print_comparison(title: str, value: float, baseline: float, unit: str = "s") -> None:
    """Print both values and their ratio, which is above 1 if `value` is the better one."""
    ratio = value / baseline if unit.endswith("/s") else baseline / value
    print_row(title, f"{value:.3g} {unit}", f"{baseline:.3g} {unit}", f"{ratio:.3g}x")
