"""This checkout against another. Their epochs alternate, because a shared machine's speed varies
by more than most changes gain.
"""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from measurement import print_row
from quality import MODELS

from suites.context import Context

LOOP_TOKENS = 6_000_000
SETTINGS = [
    {"vector_size": 100},
    {"vector_size": 300},
    {"vector_size": 177, "window": 9, "negative": 13},
]
# Each epoch waits for a line, and prints its speed.
TRAINER_PROGRAM = """
import json, sys, time, w2v_xp

class AlternatingTimer(w2v_xp.Callback):
    def on_epoch_begin(self, model):
        print("ready", flush=True)
        input()
        self.start_time = time.perf_counter()

    def on_epoch_end(self, model):
        print(model.corpus_total_words / (time.perf_counter() - self.start_time) / 1e6, flush=True)

timer, options = AlternatingTimer(), json.loads(sys.argv[1])
if options.pop("loop", False):  # the time of each whole call
    corpus_file, model = options.pop("corpus_file"), w2v_xp.Word2Vec(**options)
    model.build_vocab(corpus_file=corpus_file)
    for _ in range(options["epochs"]):
        timer.on_epoch_begin(model)
        model.train(corpus_file=corpus_file, epochs=1)
        timer.on_epoch_end(model)
else:
    w2v_xp.Word2Vec(callbacks=[timer], **options)
"""


def _measure_speeds(checkouts: list[Path], options: dict[str, object], epochs: int) -> np.ndarray:
    """Return million tokens/s: a row for each epoch, and a column for each checkout."""
    command = [sys.executable, "-c", TRAINER_PROGRAM, json.dumps(options | {"epochs": epochs})]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with ExitStack() as stack:
        trainers = [
            stack.enter_context(
                subprocess.Popen(command, cwd=path, env=os.environ | {"PYTHONPATH": "."}, **pipes)
            )
            for path in checkouts
        ]
        for trainer in trainers:
            trainer.stdout.readline()
        speeds = np.zeros((epochs, len(trainers)))
        for epoch, index in np.ndindex(speeds.shape):
            print(file=trainers[index].stdin)
            speeds[epoch, index] = trainers[index].stdout.readline()
            trainers[index].stdout.readline()  # until it is ready again, or has ended
    return speeds


def compare_checkouts(context: Context) -> None:
    _compare_speeds(context, corpus_file=str(context.corpus))


def compare_train_loops(context: Context) -> None:
    """Call `train(epochs=1)` repeatedly, on a corpus that is too short to be a long run."""
    _compare_speeds(context, corpus_file=str(context.write_prefix(LOOP_TOKENS)), loop=True)


def _compare_speeds(context: Context, **arguments: object) -> None:
    if not context.other_checkout:
        raise SystemExit("name another checkout with --against")
    for settings in SETTINGS:
        for name, sg in MODELS.items():
            options = context.options | arguments | {"sg": sg}
            checkouts = [Path(__file__).parents[3], context.other_checkout]
            speeds = _measure_speeds(checkouts, options | settings, context.epochs)
            speed, baseline = (f"{median:.3g} M/s" for median in np.median(speeds, axis=0))
            ratio = np.median(speeds[:, 0] / speeds[:, 1])
            print_row(f"{name}, {settings}", speed, baseline, f"{ratio:.3g}x")
