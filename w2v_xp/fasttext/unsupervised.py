"""fastText's interface to word vectors."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from w2v_xp.errors import OptionError
from w2v_xp.fasttext.models import FastTextModel, split_tokens
from w2v_xp.io.fasttext.writer import write_facebook
from w2v_xp.system.files import PathLike, get_format_suffix
from w2v_xp.vectors.keyed_vectors import KeyedVectors
from w2v_xp.vocabulary.subwords import NgramTable


class UnsupervisedModel(FastTextModel):
    """What `train_unsupervised` returns, and `load_model` for word vectors.

    Args:
        wv: The vectors on the CPU, which stay available as the attribute `wv`.
        options: The training options, under gensim's names.
        outputs: The output vectors of negative sampling, if they are known.
    """

    def __init__(
        self, wv: KeyedVectors, options: dict[str, float], outputs: np.ndarray | None = None
    ) -> None:
        self.wv = self._vectors = wv
        self._options, self._outputs, self.dim = options, outputs, wv.vector_size
        self.words = self.labels = [*map(str, wv.index_to_key)]
        counts = np.ones(len(wv), np.int64) if wv.counts is None else np.asarray(wv.counts)
        self._word_counts = self._label_counts = counts
        no_rows = np.zeros((0, self.dim), np.float32)
        self._ngrams = wv.ngrams or NgramTable(0, 0, 0, np.zeros(0, np.int32), no_rows)
        self.minn, self.maxn = self._ngrams.min_n, self._ngrams.max_n
        self.bucket = self._ngrams.bucket

    def _get_word_rows(self, start: int, stop: int) -> np.ndarray:
        rows = self._ngrams.compute_word_rows(self.words[start:stop], self.wv.vectors[start:stop])
        return rows.astype(np.float32)

    def _compute_vectors(self, words: Sequence[str]) -> np.ndarray:
        ids = np.array([*map(self.get_word_id, words)], np.int64)
        vectors = self.wv.vectors[ids].astype(np.float32, copy=False)
        if unknown := [word for word in words if word not in self]:
            sums, counts = self._ngrams.sum_ngrams(unknown)
            vectors[ids < 0] = sums / np.maximum(1, counts)[:, None]
        return vectors

    def get_sentence_vector(self, text: str) -> np.ndarray:
        """Return the mean of the L2-normalized vectors of the words of `text`."""
        vectors = self._compute_vectors(split_tokens(text.replace("\n", " ")))
        norms = np.linalg.norm(vectors, axis=1)
        return (vectors[norms > 0] / norms[norms > 0, None]).sum(0) / max(1, int((norms > 0).sum()))

    def get_output_matrix(self) -> np.ndarray:
        """Return each word's output vector of negative sampling."""
        if self._outputs is None:
            raise OptionError("the model has no output vectors: train it with loss='ns'")
        return np.array(self._outputs)

    def is_quantized(self) -> bool:
        """Return False: fastText quantizes only classifiers."""
        return False

    def save_model(self, path: PathLike) -> None:
        """Write fastText's format; or to a `.safetensors` path ours, without unused buckets."""
        if get_format_suffix(path) == ".safetensors":
            self.wv.save(path)
        else:
            write_facebook(path, self.wv, self._options, self._outputs)

    def predict(self, *arguments: object, **keywords: object) -> NoReturn:
        """Raise `ValueError`, as `test`, `test_label` and `quantize` do too."""
        raise OptionError("the model is unsupervised, so it has no labels: use train_supervised")

    test = test_label = quantize = predict
