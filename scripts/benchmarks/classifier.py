"""The text classifier beside the `fasttext` program and fastText's Python packages, in one run.

    python scripts/benchmarks/classifier.py DATA EUROPARL [--threads 2] [--peer-python PYTHON]

DATA contains reuters.tsv.xz, and EUROPARL is nltk_data's corpora/europarl_raw. PYTHON has any of
the packages fasttext-community, fasttext-new and fastertext. Each row has our figure, the other's,
and how many times better ours is.
"""

import argparse
import json
import lzma
import random
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from measurement import (
    CLI,
    format_flags,
    measure_process,
    measure_seconds,
    print_comparison,
    print_row,
    run_process,
)

from w2v_xp import fasttext

TIMER = Path(__file__).parent / "suites" / "prediction_timer.py"
PEERS = "fasttext", "fasttext_new", "fastertext"
PROGRAM_REPEATS = 20  # of its input: the time to load the model varies by more than one pass takes


class Task(NamedTuple):
    name: str
    options: dict[str, float]
    flags: str  # the same options for the program


REUTERS = Task(
    "Reuters", {"epochs": 25, "alpha": 0.5, "word_ngrams": 2}, "-epoch 25 -lr 0.5 -wordNgrams 2"
)
EUROPARL = Task("Europarl", {"vector_size": 16, "min_n": 2, "max_n": 4}, "-dim 16 -minn 2 -maxn 4")

type Examples = list[tuple[str, str]]  # a label and a text


def read_reuters(directory: Path) -> tuple[Examples, Examples]:
    with lzma.open(directory / "reuters.tsv.xz", "rt", encoding="utf-8") as file:
        rows = [line.rstrip("\n").split("\t") for line in file]
    train, test = ([(row[1], row[2]) for row in rows if row[0] == s] for s in ("train", "test"))
    return train, test


def read_europarl(directory: Path) -> tuple[Examples, Examples]:
    """Return the shuffled sentences of all 11 languages. A tenth are held out."""
    examples = [
        (path.parent.name, line)
        for path in sorted(directory.glob("*/ep-*"))
        for line in path.read_text("utf-8", "replace").splitlines()
        if line.strip()
    ]
    random.Random(0).shuffle(examples)
    return examples[len(examples) // 10 :], examples[: len(examples) // 10]


def write_examples(path: Path, examples: Examples) -> Path:
    path.write_text("".join(f"__label__{label} {text}\n" for label, text in examples), "utf-8")
    return path


def compute_accuracy(model_path: Path, test: Examples) -> float:
    labels, _ = fasttext.load_model(model_path).predict([text for _, text in test])
    pairs = zip(labels, test, strict=True)
    return sum(predicted == [f"__label__{label}"] for predicted, (label, _) in pairs) / len(test)


def score_tfidf(train: Examples, test: Examples) -> float:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    pipeline = make_pipeline(TfidfVectorizer(sublinear_tf=True), LinearSVC())
    (train_labels, train_texts), (labels, texts) = zip(*train, strict=True), zip(*test, strict=True)
    return pipeline.fit(train_texts, train_labels).score(texts, labels)


def compare_training(task: Task, train: Examples, test: Examples, work: Path, threads: int) -> None:
    def make_command(path: Path, output: Path) -> list[object]:
        flags = format_flags(task.options | {"workers": threads})
        return [*CLI, "train", "--supervised", path, "-q", "-o", output, *flags]

    path, ours = write_examples(work / "train.txt", train), work / "ours.safetensors"
    run_process(*make_command(write_examples(work / "small.txt", train[:99]), ours))  # compiles
    program = ["fasttext", "supervised", "-input", path, "-output", work / "peer", "-verbose", 0]
    peer = measure_process(*program, "-thread", threads, *task.flags.split())
    for output in work / "ours.bin", ours:
        usage = measure_process(*make_command(path, output))
        print_comparison(f"{task.name}: text to {output.suffix}", usage.seconds, peer.seconds)
    print_comparison(f"{task.name}: peak memory", usage.peak_mb, peer.peak_mb, "MB")
    accuracies = [f"{compute_accuracy(model, test):.4f}" for model in (ours, work / "peer.bin")]
    print_row(f"{task.name}: accuracy", *accuracies, "")

    model, small = fasttext.load_model(ours), work / "small.safetensors"
    model.quantize()
    model.save_model(small)
    sizes = (f"{file.stat().st_size / 1e6:.1f} MB" for file in (small, ours))
    print_row(f"{task.name}: quantised", " of ".join(sizes), f"{compute_accuracy(small, test):.4f}")
    run_process(*make_command(write_examples(path, sorted(train)), small))
    print_row(f"{task.name}: sorted by label", f"{compute_accuracy(small, test):.4f}")


def compare_prediction(
    task: Task, texts: list[str], work: Path, threads: int, peer_python: str | None
) -> None:
    """All predict from the program's model. Loading it is not timed."""
    model, path = work / "peer.bin", work / "texts.txt"
    path.write_text("".join(text + "\n" for text in texts), "utf-8")

    def time_package(python: str, module: str, thread_count: int) -> dict[str, float]:
        env = {"RAYON_NUM_THREADS": str(thread_count)}
        return json.loads(run_process(python, TIMER, module, model, path, thread_count, env=env))

    def time_program(repeat_count: int) -> float:
        (repeated := work / "repeated.txt").write_bytes(path.read_bytes() * repeat_count)
        return measure_seconds(lambda: run_process("fasttext", "predict", model, repeated), 1)

    ours = {count: time_package(sys.executable, "w2v_xp.fasttext", count) for count in {1, threads}}
    program_seconds = (time_program(PROGRAM_REPEATS) - time_program(0)) / PROGRAM_REPEATS
    print_comparison(f"{task.name}: batch, 1 thread, program", ours[1]["batch"], program_seconds)
    for module in PEERS if peer_python else ():
        for count in sorted({1, 1 if module == "fasttext" else threads}):
            if peer := time_package(peer_python, module, count):
                title = f"{task.name}: batch, {count} thread{'s' * (count > 1)}, {module}"
                print_comparison(title, ours[count]["batch"], peer["batch"])
            if "single" in peer and count == 1:
                title = f"{task.name}: one call on 8 words, {module}"
                print_comparison(title, 1e6 * ours[1]["single"], 1e6 * peer["single"], "µs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("europarl", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--peer-python")
    parser.add_argument("--tfidf", action="store_true", help="Only score TF-IDF with a linear SVM.")
    arguments = parser.parse_args()
    tasks = (REUTERS, read_reuters(arguments.data)), (EUROPARL, read_europarl(arguments.europarl))
    for task, (train, test) in tasks:
        if arguments.tfidf:
            print_row(f"{task.name}: TF-IDF", f"{score_tfidf(train, test):.4f}")
            continue
        with tempfile.TemporaryDirectory() as directory:
            compare_training(task, train, test, Path(directory), arguments.threads)
            texts = [text for _, text in (train + test if task is REUTERS else test)]
            compare_prediction(
                task, texts, Path(directory), arguments.threads, arguments.peer_python
            )


if __name__ == "__main__":
    main()
