"""Making a classifier small, by pruning its least influential rows and rounding the rest."""

from dataclasses import replace

import numpy as np

from w2v_xp.config import check_positive_int
from w2v_xp.io.classifiers.data import ClassifierData
from w2v_xp.io.quantization import encode_int8, split_rows
from w2v_xp.vocabulary.ngrams import END_OF_SENTENCE

SIZE_RATIO = 0.1  # of the native files, after and before
MIN_ROWS = 2000  # a model this small has no rows to spare
HEADER_BYTES = 1024  # an upper bound


def quantize_classifier(data: ClassifierData, cutoff: int = 0) -> ClassifierData:
    """Return a copy with fewer input rows, which are rounded to int8.

    A pruned bucket becomes a zero vector, and a pruned word an unknown word.

    Args:
        data: The classifier.
        cutoff: The number of rows to keep. With 0, it keeps what fits in a tenth of the size of the
            native file, but at least 2,000; a classifier that is quantized already is returned.
    """
    if data.is_quantized and not cutoff:
        return data
    word_count, influence = len(data.words), _compute_influence(data)
    if (end_of_sentence := END_OF_SENTENCE.encode()) in data.words:
        influence[data.words.index(end_of_sentence)] = np.inf  # so that no text is without a row
    order = np.argsort(-influence, kind="stable")
    row_count = check_positive_int("cutoff", cutoff) if cutoff else _count_fitting_rows(data, order)
    rows = np.sort(order[:row_count])
    word_rows, bucket_rows = np.split(rows, [rows.searchsorted(word_count)])
    return replace(
        data,
        words=[data.words[row] for row in word_rows.tolist()],
        word_counts=data.word_counts[word_rows],
        buckets=data.buckets[bucket_rows - word_count],
        inputs=encode_int8(data.inputs[rows]).decode(),
        outputs=data.outputs.copy(),
        is_quantized=True,
        product_codes=None,
    )


def _compute_influence(data: ClassifierData) -> np.ndarray:
    """Return the squared norm of each row's contribution to the label scores.

    Unlike the row's own norm, this ignores the random initial values that no output reads.
    """
    # The triangular factor gives the same norms as the outputs, and has no more rows than columns.
    factor = np.linalg.qr(data.outputs.astype(np.float64), mode="r").T
    influence = np.empty(len(data.inputs))
    for rows in split_rows(*data.inputs.shape):
        influence[rows] = np.square(data.inputs[rows] @ factor).sum(axis=1)
    return influence


def _count_fitting_rows(data: ClassifierData, order: np.ndarray) -> int:
    """Return how many of the first rows of `order` fit in the size limit."""
    key_bytes = np.full(len(order), 4)  # a bucket's id; or a word, its terminator and its count
    key_bytes[: len(data.words)] = np.fromiter(map(len, data.words), np.int64) + 9
    label_bytes = sum(len(ascii(label)) + 9 for label in data.labels)
    fixed_bytes = data.outputs.nbytes + label_bytes
    limit = SIZE_RATIO * (data.inputs.nbytes + key_bytes.sum() + fixed_bytes)
    sizes = np.cumsum(key_bytes[order] + data.inputs.shape[1] + 4) + fixed_bytes + HEADER_BYTES
    return max(MIN_ROWS, int(sizes.searchsorted(limit)))
