"""The training speed of the layers beside gensim's SGD, on the same threads in one run.

    python scripts/benchmarks/layers.py CORPUS [CORPUS ...] [--threads 2] [--tokens 5000000]

Each row times one epoch on the first tokens of a corpus, with the batch size of a five-epoch run.
Needs the environment that `nox -s gensim` builds.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from measurement import EQUAL_SETTINGS, EpochTimer, measure_training, print_comparison, print_row

from w2v_xp import CBOW, SGD, Adam, Corpus, Model, Optimizer, SkipGram, Trainer, read_corpus

sys.path.append(str(Path(__file__).parents[1]))
from positional_cbow import PositionalCBOW


class FirstEpochTimer(EpochTimer):
    def on_epoch_end(self, model: Trainer) -> None:
        super().on_epoch_end(model)
        model.stop_training = True


def measure_speed(model: Model, optimizer: Optimizer, corpus: Corpus, threads: int) -> float:
    """Return the million tokens/s of the first epoch."""
    timer = FirstEpochTimer()
    options = {name: EQUAL_SETTINGS[name] for name in ("epochs", "sample")}
    Trainer(model, optimizer).fit_corpus(
        corpus, [timer], window=5, workers=threads, deterministic=True, **options
    )
    return corpus.tokens / timer.durations[0] / 1e6


def copy_head(source: Path, destination: Path, token_count: int) -> None:
    """Copy whole lines until they contain `token_count` tokens."""
    with source.open("rb") as lines, destination.open("wb") as output:
        while token_count > 0 and (line := lines.readline()):
            output.write(line)
            token_count -= len(line.split())


def compare_speeds(name: str, path: Path, threads: int) -> None:
    from gensim.models import Word2Vec

    corpus = read_corpus(path)
    counts = corpus.vocabulary.counts
    for sg, title, model_class in (1, "skip-gram", SkipGram), (0, "CBOW", CBOW):
        _, baseline = measure_training(Word2Vec, path, sg=sg, workers=threads, epochs=1)
        for optimizer in SGD(EQUAL_SETTINGS["alpha"]), Adam(0.02):
            model = model_class(len(counts), 100, 5, counts=counts, device="cpu")
            speed = measure_speed(model, optimizer, corpus, threads)
            print_comparison(f"{name}: {title}, {type(optimizer).__name__}", speed, baseline, "M/s")
    speed = measure_speed(PositionalCBOW(counts, 100, 5, "cpu"), Adam(0.005), corpus, threads)
    print_comparison(f"{name}: positional CBOW, Adam", speed, baseline, "M/s")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpora", nargs="+", type=Path, metavar="CORPUS", help="plain text")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--tokens", type=int, default=5_000_000)
    args = parser.parse_args()
    print_row("Model", "Layers", "gensim's SGD", "Ratio")
    print("|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        for index, source in enumerate(args.corpora):
            copy_head(source, head := Path(directory, f"{index}.txt"), args.tokens)
            compare_speeds(source.name, head, args.threads)


if __name__ == "__main__":
    main()
