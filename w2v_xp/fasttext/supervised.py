"""fastText's interface to a `Classifier`."""

import functools
import reprlib
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from w2v_xp.classification.classifier import Classifier
from w2v_xp.classification.metrics import ClassifierScores
from w2v_xp.classification.sources import TextSource
from w2v_xp.errors import CorpusError, warn_caller
from w2v_xp.fasttext.models import FastTextModel
from w2v_xp.io.classifiers.fasttext import write_fasttext_classifier
from w2v_xp.system.files import DEFAULT_ENCODING, PathLike, get_format_suffix, open_output
from w2v_xp.vocabulary.subwords import NgramTable

if TYPE_CHECKING:
    from w2v_xp.vectors.keyed_vectors import KeyedVectors

type Prediction = tuple[tuple[str, ...], np.ndarray]
type BatchPrediction = tuple[list[list[str]], list[np.ndarray]]


def _list_texts(texts: Iterable[str]) -> list[str]:
    if not isinstance(texts, list):
        from w2v_xp.corpus.readers.preprocessing import iterate_values

        texts = list(iterate_values(texts))
    if not all(issubclass(cls, str) for cls in set(map(type, texts))):
        index = next(i for i, text in enumerate(texts) if not isinstance(text, str))
        raise CorpusError(
            f"text {index} must be a string, not {reprlib.repr(texts[index])}: convert it, or "
            "replace a missing value with ''"
        )
    return texts


class SupervisedModel(FastTextModel):
    """What `train_supervised` returns, and `load_model` for a classifier.

    Args:
        classifier: The model, which stays available as the attribute `classifier`.
    """

    def __init__(self, classifier: Classifier) -> None:
        self._set_classifier(classifier)

    def _set_classifier(self, classifier: Classifier) -> None:
        for name in "words", "_word_ids", "_vectors":
            vars(self).pop(name, None)
        self.classifier, data, settings = classifier, classifier.data, classifier.data.settings
        self.labels, self._label_array = list(data.labels), np.array([*data.labels, None], object)
        self._word_counts, self._label_counts = data.word_counts, data.label_counts
        self._ngrams = NgramTable(
            settings.min_n, settings.max_n, settings.bucket, data.buckets,
            data.inputs[len(data.words) :],
        )  # fmt: skip
        self.dim, self.loss, self.label = data.inputs.shape[1], settings.loss, settings.label_prefix
        self.minn, self.maxn, self.bucket = settings.min_n, settings.max_n, settings.bucket
        self.epoch, self.minCount, self.neg = settings.epochs, settings.min_count, settings.negative
        self.wordNgrams, self.ws = settings.word_ngrams, settings.window

    @functools.cached_property
    def words(self) -> list[str]:  # type: ignore[override]
        """The vocabulary, most frequent first."""
        return [word.decode(errors="surrogateescape") for word in self.classifier.data.words]

    @functools.cached_property
    def _vectors(self) -> "KeyedVectors":  # type: ignore[override]
        from w2v_xp.vectors.keyed_vectors import KeyedVectors

        return KeyedVectors.from_arrays(self.words, self._compute_vectors(self.words))

    def _get_word_rows(self, start: int, stop: int) -> np.ndarray:
        return self.classifier.data.inputs[start:stop]

    def _compute_vectors(self, words: Sequence[str]) -> np.ndarray:
        data, ids = self.classifier.data, np.array([*map(self.get_word_id, words)], np.int64)
        encoded = [word.encode(errors="surrogateescape") for word in words]
        sums, counts = self._ngrams.sum_ngrams(encoded)
        if data.is_pruned:
            counts = np.diff(self._ngrams.find_rows(encoded)[0])
        sums[ids >= 0] += data.inputs[ids[ids >= 0]]
        sums /= np.maximum(1, counts + (ids >= 0))[:, None]
        return sums

    def get_subwords(
        self, word: str, on_unicode_error: str = "strict"
    ) -> tuple[list[str], np.ndarray]:
        """Return `word` if it is known and its n-grams that fastText did not prune, with rows."""
        subwords, rows = super().get_subwords(word)
        if not self.classifier.data.is_pruned:
            return subwords, rows
        buckets = rows - len(self.words)
        has_row = (buckets < 0) | np.isin(buckets, self._ngrams.buckets)
        return [*compress(subwords, has_row)], rows[has_row]

    def predict(
        self,
        text: str | Iterable[str],
        k: int = 1,
        threshold: float = 0.0,
        on_unicode_error: str = "strict",
    ) -> Prediction | BatchPrediction:
        """Predict the most probable labels.

        Args:
            text: One line, or a list of them.
            k: The maximum number of labels for a text; -1 for all.
            threshold: The minimum probability.
            on_unicode_error: Ignored.

        Returns:
            A tuple of labels and an array of their probabilities. For a list, a list of lists of
            labels and a list of arrays.

        Raises:
            ValueError: A text contains a newline, or is not a string.
        """
        if isinstance(text, str):
            indices, probabilities = self.classifier.rank_text(text, k, threshold)
            names = tuple([self.labels[index] for index in indices.tolist() if index >= 0])
            return names, probabilities[: len(names)].astype(np.float64)
        all_labels: list[list[str]] = []
        all_probabilities: list[np.ndarray] = []
        for indices, probabilities in self.classifier.rank_texts(_list_texts(text), k, threshold):
            labels, rows = self._label_array[indices].tolist(), list(probabilities)
            for i in np.flatnonzero(indices[:, -1] < 0).tolist():
                count = labels[i].index(None)
                labels[i], rows[i] = labels[i][:count], rows[i][:count]
            all_labels += labels
            all_probabilities += rows
        return all_labels, all_probabilities

    def _score_file(
        self, path: PathLike, k: int, threshold: float, encoding: str
    ) -> ClassifierScores:
        source = TextSource(path, encoding=encoding, label_prefix=self.label)
        return self.classifier.score_source(source, k, threshold, skip_unknown=True)

    def test(
        self,
        path: PathLike,
        k: int = 1,
        threshold: float = 0.0,
        *,
        encoding: str = DEFAULT_ENCODING,
    ) -> tuple[int, float, float]:
        """Return the number of lines of `path` with a known label, the precision and the recall."""
        scores = self._score_file(path, k, threshold, encoding)
        return scores.text_count, scores.overall.precision, scores.overall.recall

    def test_label(
        self,
        path: PathLike,
        k: int = 1,
        threshold: float = 0.0,
        *,
        encoding: str = DEFAULT_ENCODING,
    ) -> dict[str, dict[str, float]]:
        """Return each label's "precision", "recall" and "f1score" on the lines of `path`."""
        return {
            str(label): {"precision": each.precision, "recall": each.recall, "f1score": each.f1}
            for label, each in self._score_file(path, k, threshold, encoding).labels.items()
        }

    def get_sentence_vector(self, text: str) -> np.ndarray:
        """Return the mean of the vectors of the words and n-grams of `text`."""
        return self.classifier.compute_text_vector(text)

    def get_label_id(self, label: str) -> int:
        """Return the index of `label` in `labels`, or -1."""
        return self.labels.index(label) if label in self.labels else -1

    def get_output_matrix(self) -> np.ndarray:
        """Return a row for each label."""
        return self.classifier.data.outputs.copy()

    def is_quantized(self) -> bool:
        """Return whether the input rows are stored in 8 bits or fewer."""
        return self.classifier.data.is_quantized

    def quantize(
        self,
        input: PathLike | None = None,
        qout: bool = False,
        cutoff: int = 0,
        retrain: bool = False,
        epoch: int | None = None,
        lr: float | None = None,
        thread: int | None = None,
        verbose: int | None = None,
        dsub: int = 2,
        qnorm: bool = False,
    ) -> None:
        """`Classifier.quantize`, in place. Of fastText's arguments, only `cutoff` has an effect."""
        if retrain and cutoff:
            warn_caller("retrain is not supported: test the model, and raise cutoff if needed")
        self._set_classifier(self.classifier.quantize(cutoff))

    def save_model(self, path: PathLike) -> None:
        """Write fastText's format; or to a `.safetensors` path ours, without unused buckets."""
        if get_format_suffix(path) in (".safetensors", ".bin", ".ftz"):
            self.classifier.save(path)
        else:
            with open_output(path) as stream:
                write_fasttext_classifier(stream, self.classifier.data, quantize=False)
