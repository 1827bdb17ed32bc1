"""`Classifier`: training, prediction, evaluation and files."""

import functools
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from w2v_xp.backend import DeviceLike, resolve_device
from w2v_xp.classification.metrics import ClassifierScores, Label, score_predictions
from w2v_xp.classification.options import CLASSIFIER_OPTIONS, ClassifierOptions
from w2v_xp.classification.predictor import Predictor
from w2v_xp.classification.sources import (
    BLOCK_CHARACTERS,
    Block,
    Source,
    TextSource,
    clean_text,
    make_preprocessor,
)
from w2v_xp.config import check_option_names
from w2v_xp.corpus.readers.tokenizers import WHITESPACE
from w2v_xp.errors import CorpusError, FormatError, OptionError
from w2v_xp.io.classifiers.data import ClassifierData
from w2v_xp.kernels.cpu.classifier.prediction import Results
from w2v_xp.system.files import DEFAULT_ENCODING, PathLike, get_format_suffix
from w2v_xp.system.threads import map_in_threads

if TYPE_CHECKING:
    from w2v_xp.training.pretrained import Vectors

SAMPLED_TEXTS = 64  # whose mean length determines the texts in a block


class Predictions(NamedTuple):
    """The most probable labels of each text, in descending order.

    Attributes:
        labels: An object array of (texts, k), with None where a text has fewer labels.
        probabilities: Their probabilities as float32, with 0 for None.
    """

    labels: np.ndarray
    probabilities: np.ndarray


def check_classifier_path(path: PathLike, lowercase: bool, tokenizer: str) -> None:
    """Reject a `path` that is not writable, or whose format would lose the preprocessing."""
    from w2v_xp.io.classifiers.files import FASTTEXT_SUFFIXES, check_classifier_output

    if get_format_suffix(path) in FASTTEXT_SUFFIXES and (lowercase or tokenizer != WHITESPACE):
        raise FormatError(
            f"fastText's format cannot store lowercase or tokenizer, so {path} would predict "
            "differently: write .safetensors, or preprocess the texts before training"
        )
    check_classifier_output(path)


class Classifier:
    """fastText's text classifier: a linear model on the mean of word and n-gram vectors.

    Create one with `train` or `load`. Prediction runs on the CPU, and is thread-safe.

    Args:
        data: The model's vocabulary and weights.

    Attributes:
        labels: The labels without their prefix, most frequent first. They are integers if all
            are written as integers, and Booleans if all are `True` or `False`.
        workers: The maximum number of threads for prediction; all cores if None.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("train.txt").write_text("__label__food soup\\n__label__sport goal\\n" * 99)
        >>> model = Classifier.train("train.txt")
        >>> model.predict(["cold soup", "no goal"]).labels.tolist()
        [['food'], ['sport']]
    """

    def __init__(self, data: ClassifierData) -> None:
        self.data, settings = data, data.settings
        self.workers: int | None = None
        names = [label.removeprefix(settings.label_prefix) for label in data.labels]
        are_integers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names)
        self.labels: list[Label] = [*map(int, names)] if are_integers else [*names]
        if {*names} <= {"True", "False"}:
            self.labels = [name == "True" for name in names]
        self._label_array = np.array([*self.labels, None], object)
        self._preprocess = make_preprocessor(
            settings.lowercase, settings.tokenizer, settings.label_prefix
        )

    def __reduce__(self) -> tuple[type[Self], tuple[ClassifierData]]:
        return type(self), (self.data,)

    @classmethod
    def train(
        cls,
        source: Source,
        *,
        column: str | None = None,
        label_column: str | None = None,
        encoding: str = DEFAULT_ENCODING,
        pretrained: "Vectors | None" = None,
        device: DeviceLike = None,
        progress: bool | None = None,
        **options: Any,
    ) -> Self:
        """Train a classifier.

        Args:
            source: Files in which each line has a text and its `__label__` tokens; or tables, or a
                data frame. Files may be compressed, and "-" is standard input.
            column: A table's texts.
            label_column: Its labels: in each cell one label, or a list.
            encoding: Of the files.
            pretrained: Word vectors or their file, to start from. The model keeps all their words.
            device: Where to train; the default device if None.
            progress: Whether to draw a progress bar; by default on a terminal or in a notebook.
            **options: `epochs`, `alpha`, `word_ngrams`, `loss` and the others in docs/texts.md.

        Raises:
            CorpusError: The input is unreadable, or has fewer than two labels.
            OptionError: An option is unknown or out of range.
            DivergenceError: `alpha` is too high.
        """
        from w2v_xp.classification.training import train_classifier

        check_option_names(options, CLASSIFIER_OPTIONS)
        checked = ClassifierOptions(**options)
        texts = TextSource(source, column, label_column, encoding, checked.label_prefix)
        model = cls(train_classifier(texts, checked, pretrained, resolve_device(device), progress))
        model.workers = checked.workers
        return model

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a classifier.

        Args:
            path: A file from `save`, or fastText's supervised `.bin` or `.ftz`.

        Raises:
            FormatError: The file is corrupt, or is not a classifier.
        """
        from w2v_xp.io.classifiers.files import read_classifier

        return cls(read_classifier(path))

    def save(self, path: PathLike) -> None:
        """Write the classifier.

        Args:
            path: A `.safetensors` file, which stores only the used buckets; or for fastText, a
                `.bin` or a quantised `.ftz`.

        Raises:
            FormatError: fastText's format is requested, but the model preprocesses its texts.
        """
        from w2v_xp.io.classifiers.files import write_classifier

        check_classifier_path(path, self.data.settings.lowercase, self.data.settings.tokenizer)
        write_classifier(path, self.data)

    def quantize(self, cutoff: int = 0) -> Self:
        """Return a smaller model, which keeps only the important rows, as 8-bit integers.

        Args:
            cutoff: The number of words and n-grams to keep; 0 for under a tenth of the size.
        """
        from w2v_xp.io.classifiers.compression import quantize_classifier

        model = type(self)(quantize_classifier(self.data, cutoff))
        model.workers = self.workers
        return model

    def predict(
        self, texts: str | Iterable[str | None], k: int = 1, threshold: float = 0.0
    ) -> Predictions:
        """Predict the labels of each text.

        Args:
            texts: A list or a column. One string gives arrays without the axis of texts.
            k: The maximum number of labels for a text; -1 for all.
            threshold: The minimum probability.
        """
        if isinstance(texts, str):
            indices, probabilities = self.rank_text(clean_text(texts), k, threshold)
        else:
            if not isinstance(texts, list):
                from w2v_xp.corpus.readers.preprocessing import iterate_values

                texts = list(iterate_values(texts))
            blocks = self.rank_texts([*map(clean_text, texts)], k, threshold)
            indices, probabilities = map(np.concatenate, zip(*blocks, strict=True))
        return Predictions(self._label_array[indices], np.minimum(probabilities, 1))

    def evaluate(
        self,
        source: Source,
        k: int = 1,
        threshold: float = 0.0,
        *,
        column: str | None = None,
        label_column: str | None = None,
        encoding: str = DEFAULT_ENCODING,
    ) -> ClassifierScores:
        """Compute precision, recall and F1. A label that the model lacks counts as an error.

        Args:
            source: Labelled texts, as for `train`.
            k: As for `predict`.
            threshold: As for `predict`.
            column: A table's texts.
            label_column: Its labels.
            encoding: Of the files.

        Raises:
            CorpusError: No text has a label of the model.
        """
        prefix = self.data.settings.label_prefix
        texts = TextSource(source, column, label_column, encoding, prefix)
        scores = self.score_source(texts, k, threshold, skip_unknown=False)
        names: dict[Label, Label] = dict(zip(self.data.labels, self.labels, strict=True))
        if not any(scores.labels[label].support for label in names):
            raise CorpusError(
                f"no text has a label of the model, such as {self.data.labels[0]}: check the "
                "labels and their prefix, or a table's --label-column (label_column=)"
            )
        labels = {names.get(n, str(n).removeprefix(prefix)): s for n, s in scores.labels.items()}
        return scores._replace(labels=labels)

    # The methods below serve the command and `w2v_xp.fasttext`. Their labels are indices.

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.data)

    @functools.cached_property
    def _encoder(self) -> Predictor:
        return Predictor(self.data, may_project=False)

    def _check_k(self, k: int) -> int:
        if not isinstance(k, int | np.integer) or (k < 1 and k != -1):
            raise OptionError(f"k must be a positive integer, or -1 for all labels, not {k!r}")
        return len(self.labels) if k == -1 or k > len(self.labels) else k

    def _rank_lines(self, lines: str, line_count: int, k: int, threshold: float) -> Results:
        results = self._predictor.predict(self._preprocess(lines), line_count, k, threshold)
        if results is None:
            raise CorpusError("predict processes one line at a time: remove '\\n' from the text")
        return results

    def rank_text(self, text: str, k: int, threshold: float) -> Results:
        """Return the label indices, with -1 for none, and the probabilities of one line."""
        return self._rank_lines(text + "\n", 1, self._check_k(k), float(threshold))

    def rank_texts(self, texts: list[str], k: int, threshold: float) -> Iterator[Results]:
        """Yield `rank_text` for consecutive blocks of `texts`, as matrices."""
        k, threshold = self._check_k(k), float(threshold)
        sample = texts[:: len(texts) // SAMPLED_TEXTS + 1]
        size = 1 + BLOCK_CHARACTERS * len(sample) // (1 + sum(map(len, sample)) + len(sample))

        def rank_block(start: int) -> Results:
            block = texts[start : start + size]
            results = self._rank_lines("\n".join([*block, ""]), len(block), k, threshold)
            return Results(results.labels.reshape(-1, k), results.probabilities.reshape(-1, k))

        if len(texts) <= size:
            return iter([rank_block(0)])
        _ = self._predictor  # built once, before the threads start
        return map_in_threads(rank_block, range(0, len(texts), size), self.workers)

    def rank_blocks(
        self, blocks: Iterable[Block], k: int, threshold: float
    ) -> Iterator[tuple[Block, Results]]:
        """Yield each block with its results, as matrices."""
        k, _ = self._check_k(k), self._predictor

        def rank_block(block: Block) -> tuple[Block, Results]:
            results = self._rank_lines(block.lines, block.lines.count("\n"), k, float(threshold))
            return block, Results(*(values.reshape(-1, k) for values in results))

        return map_in_threads(rank_block, blocks, self.workers)

    def score_source(
        self, source: TextSource, k: int, threshold: float, skip_unknown: bool
    ) -> ClassifierScores:
        """`evaluate`, with prefixed labels. fastText's `test` is `skip_unknown`."""
        names, prefix = self.data.labels, source.label_prefix
        # fastText's file does not store the prefix, so another one is known only from its labels.
        unprefixed = {name for name in names if not name.startswith(prefix)}
        pairs = chain.from_iterable(
            zip(
                block.list_labels(prefix, unprefixed),
                ([names[i] for i in row if i >= 0] for row in results.labels.tolist()),
                strict=True,
            )
            for block, results in self.rank_blocks(source.read_blocks(), k, threshold)
        )
        return score_predictions(pairs, names, skip_unknown)

    def compute_text_vector(self, text: str) -> np.ndarray:
        """Return the mean of the vectors of the words and n-grams of `text`."""
        hidden = self._encoder.compute_hidden(self._preprocess(clean_text(text) + "\n"))
        return hidden[: self.data.inputs.shape[1]]
