"""Times one package's predictions, and prints the seconds as JSON. Needs only that package.

    python prediction_timer.py MODULE MODEL TEXTS THREADS

Every text is predicted once, so that no cache has seen it.
"""

import functools
import importlib
import json
import sys
import time
from pathlib import Path


def time_predictions(module: str, model_path: str, texts_path: str, threads: str) -> dict:
    try:
        package = importlib.import_module(module)
    except ModuleNotFoundError:
        return {}
    texts, seconds = Path(texts_path).read_text("utf-8").split("\n")[:-1], {}
    for mode in "batch", "single":
        model = package.load_model(model_path)
        if hasattr(model, "classifier"):
            model.classifier.workers = int(threads)
        predict = getattr(model, "batch", None) or model.predict
        if hasattr(model, "predict_batch"):
            predict = functools.partial(model.predict_batch, threads=int(threads))
        predict(["warm up"] * 50_000)
        if mode == "batch":
            start_time = time.perf_counter()
            predict(texts)
            seconds[mode] = time.perf_counter() - start_time
        elif hasattr(model, "predict"):
            short_texts = [" ".join(text.split()[:8]) for text in texts]
            start_time = time.perf_counter()
            for text in short_texts:
                model.predict(text)
            seconds[mode] = (time.perf_counter() - start_time) / len(texts)
        del model, predict
    return seconds


if __name__ == "__main__":
    print(json.dumps(time_predictions(*sys.argv[1:])))
