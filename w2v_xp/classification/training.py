"""A training run of the classifier, from labelled texts to `ClassifierData`."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol, TextIO, cast

import numpy as np

from w2v_xp.backend import CPU, Device, to_cpu, wrap_memory_errors
from w2v_xp.backend.array_ops import (
    RandomGenerator,
    allocate_padded,
    get_padded_buffer,
    is_all_finite,
    to_padded,
)
from w2v_xp.classification.dataset import Dataset, build_dataset
from w2v_xp.classification.layer_trainer import LayerTrainer
from w2v_xp.classification.options import ClassifierOptions
from w2v_xp.classification.sources import TextSource, encode_lines
from w2v_xp.config import Options
from w2v_xp.errors import DivergenceError, OptionError
from w2v_xp.io.classifiers.data import ClassifierData, ClassifierSettings
from w2v_xp.kernels.cpu.classifier.backend import KernelTrainer
from w2v_xp.kernels.cpu.compiler import report_compilation
from w2v_xp.nn.classifier import BagClassifier
from w2v_xp.system.progress import direct_status_to, select_progress_stream
from w2v_xp.system.threads import count_usable_cores

if TYPE_CHECKING:
    from w2v_xp.training.pretrained import Vectors

SEGMENT_TOKENS = 2**22  # trained between two checks for an interrupt or for divergence
PROGRESS_SECONDS = 1.0
COMPACTED_ROWS = 1024  # moved at a time

logger = logging.getLogger("w2v_xp")


class Trainer(Protocol):
    description: str

    def train(self, order: np.ndarray, learning_rate: float, decay: float, key: int) -> float: ...


def train_classifier(
    source: TextSource,
    options: ClassifierOptions,
    pretrained: "Vectors | None",
    device: Device,
    progress: bool | None,
) -> ClassifierData:
    """Read `source` and train a model on it."""
    stream = select_progress_stream(progress)
    vectors = _load_pretrained(pretrained, options)
    with direct_status_to(stream), report_compilation(), wrap_memory_errors(device):
        dataset = build_dataset(source.read_blocks(), options, list(vectors))
        epochs, alpha = options.resolve_schedule(len(dataset.labelled))
        bucket = options.bucket * options.has_ngrams
        values: dict[str, Any] = vars(options) | {"bucket": bucket, "epochs": epochs}
        settings = ClassifierSettings(
            **{name: values[name] for name in ClassifierSettings._fields if name in values}
        )
        inputs, outputs = _initialize_weights(dataset, options, vectors)
        with _create_trainer(inputs, outputs, dataset, options, settings, device) as trainer:
            logger.info(
                f"training on {len(dataset.labelled):,} texts with {len(dataset.labels):,} labels, "
                f"{len(dataset.words):,} words and {len(dataset.buckets):,} n-grams, "
                f"for {epochs} epochs from alpha={alpha}: {trainer.description}"
            )
            _run_epochs(trainer, dataset, epochs, alpha, options.seed, stream)
    if not is_all_finite(outputs):
        raise _make_divergence_error(alpha)
    if settings.loss == "hs":  # fastText numbers nodes from the leaves, and swaps their branches
        outputs = -np.roll(outputs[::-1], -1, axis=0)
    return ClassifierData(
        settings, dataset.words, dataset.word_counts, dataset.labels, dataset.label_counts,
        dataset.buckets, _remove_padding(inputs), outputs.copy(), dataset.token_count,
    )  # fmt: skip


def _load_pretrained(
    source: "Vectors | None", options: ClassifierOptions
) -> dict[bytes, np.ndarray]:
    """Return the vectors of all keys that can be tokens. As in fastText, the model keeps them."""
    if source is None:
        return {}
    from w2v_xp.training.pretrained import to_keyed_vectors
    from w2v_xp.vectors.keyed_vectors import KeyedVectors

    is_path = isinstance(source, str | os.PathLike)
    wv = KeyedVectors.load(source, device="cpu") if is_path else to_keyed_vectors(source)  # type: ignore[arg-type]
    if options.vector_size not in (None, wv.vector_size):
        raise OptionError(
            f"the pretrained vectors have {wv.vector_size} dimensions, but vector_size (dim) is "
            f"{options.vector_size}: make them equal"
        )
    prefix = options.label_prefix.encode()
    words = (bytes(encode_lines(str(key))) for key in wv.index_to_key)
    return {
        word: vector
        for word, vector in zip(words, to_cpu(wv.vectors), strict=True)
        if word.split() == [word] and b"\0" not in word and not word.startswith(prefix)
    }


def _initialize_weights(
    dataset: Dataset, options: ClassifierOptions, pretrained: dict[bytes, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Word rows are random or pretrained. N-gram rows are zero, like the unused buckets."""
    size = options.vector_size or next(map(len, pretrained.values()), Options.vector_size)
    inputs = allocate_padded(len(dataset.words) + len(dataset.buckets), size, CPU)
    RandomGenerator(options.seed, CPU).fill_symmetric(inputs[: len(dataset.words)], 1 / size)
    for row, word in enumerate(dataset.words if pretrained else ()):
        if word in pretrained:
            inputs[row] = pretrained[word]
    return inputs, allocate_padded(len(dataset.labels), size, CPU)


@contextmanager
def _create_trainer(
    inputs: np.ndarray,
    outputs: np.ndarray,
    dataset: Dataset,
    options: ClassifierOptions,
    settings: ClassifierSettings,
    device: Device,
) -> Iterator[Trainer]:
    """Yield a trainer whose result is in `inputs` and `outputs` after the block."""
    if device == CPU and options.batch_size is None:
        core_count = count_usable_cores(options.workers)
        with ThreadPoolExecutor(core_count, "w2v_xp") as pool:
            trainer = KernelTrainer(
                inputs, outputs, dataset.texts, dataset.label_counts, settings,
                dataset.max_features, pool, core_count,
            )  # fmt: skip
            yield trainer
        trainer.fill_merged_rows()
        return
    with device.activate():
        model = BagClassifier(
            to_padded(inputs, device), to_padded(outputs, device), dataset.label_counts,
            settings.loss, settings.negative, options.seed,
        )  # fmt: skip
        yield LayerTrainer(model, dataset.texts, settings.loss == "ova", options.batch_size)
        inputs[...], outputs[...] = map(to_cpu, model.params)


def _run_epochs(
    trainer: Trainer, dataset: Dataset, epochs: int, alpha: float, seed: int, stream: TextIO | None
) -> None:
    """Each epoch has a new order, so the order of the input does not matter."""
    random, text_count = np.random.default_rng([seed, 1]), len(dataset.labelled)
    segment_count = min(text_count, -(-dataset.token_count // SEGMENT_TOKENS))
    total_count, done_count = epochs * text_count, 0
    decay, last_report_time = alpha / total_count, time.monotonic()
    with _open_progress_bar(stream, total_count) as advance:
        for epoch in range(1, epochs + 1):
            loss = 0.0
            for order in np.array_split(random.permutation(dataset.labelled), segment_count):
                learning_rate = alpha - decay * done_count
                loss += trainer.train(order, learning_rate, decay, int(random.integers(2**63)))
                if not math.isfinite(loss):
                    raise _make_divergence_error(alpha)
                done_count += len(order)
                advance(len(order))
            if epoch == epochs or time.monotonic() > last_report_time + PROGRESS_SECONDS:
                message = f"epoch {epoch} of {epochs}: loss {loss / text_count:.4f}"
                logger.info(message, extra={"progress": epoch < epochs})
                last_report_time = time.monotonic()


@contextmanager
def _open_progress_bar(stream: TextIO | None, total: int) -> Iterator[Callable[[int], object]]:
    if stream is None:
        yield int
        return
    from tqdm import tqdm

    with tqdm(total=total, file=stream, unit=" texts", delay=PROGRESS_SECONDS, leave=False) as bar:
        yield bar.update


def _make_divergence_error(alpha: float) -> DivergenceError:
    return DivergenceError(f"training diverged with alpha={alpha} (lr): lower it")


def _remove_padding(matrix: np.ndarray) -> np.ndarray:
    """Return a contiguous matrix in the memory of a padded one, which it overwrites."""
    buffer = cast(np.ndarray, get_padded_buffer(matrix))
    compact = buffer[: matrix.size].reshape(matrix.shape)
    for start in range(0, 0 if matrix.flags.c_contiguous else len(matrix), COMPACTED_ROWS):
        compact[start : start + COMPACTED_ROWS] = matrix[start : start + COMPACTED_ROWS]
    return compact
