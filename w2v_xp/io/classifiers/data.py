"""A text classifier as plain data, which every format reads and writes."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from w2v_xp.backend.array_ops import is_all_finite
from w2v_xp.config import MAX_NGRAM_LENGTH
from w2v_xp.io.quantization import ProductCodes

type Loss = Literal["hs", "ns", "softmax", "ova"]
LOSSES: tuple[Loss, ...] = "hs", "ns", "softmax", "ova"  # numbered from 1 in fastText's header
MAX_COUNT = 10**15  # fastText builds its tree with this as infinity


class ClassifierSettings(NamedTuple):
    """The options that a file stores. The field names are keys in saved files."""

    loss: Loss = "softmax"
    word_ngrams: int = 1
    min_n: int = 0
    max_n: int = 0
    bucket: int = 0
    label_prefix: str = "__label__"  # not in fastText's file, whose reader assumes the default
    epochs: int = 5
    min_count: int = 1
    negative: int = 5
    window: int = 5
    lowercase: bool = False  # this and `tokenizer` are not in fastText's file
    tokenizer: str = "whitespace"


@dataclass(eq=False)
class ClassifierData:
    """A trained classifier. A text's vector is the mean of its words' and n-grams' input rows.

    Attributes:
        settings: The options.
        words: The words' UTF-8, which may be invalid, including "</s>".
        word_counts: Their counts, as int64.
        labels: The labels with their prefix, most frequent first. Invalid bytes are surrogates.
        label_counts: Their counts, as int64. They define the tree of hierarchical softmax.
        buckets: The ids of the n-gram buckets that have a row, ascending, as int32.
        inputs: A float32 row for each of `words`, and then for each of `buckets`.
        outputs: A float32 row for each label or, with hierarchical softmax, each tree node.
        token_count: The number of tokens in the training corpus.
        is_pruned: If False, an n-gram without a row is a zero vector in the mean. If True, it is
            omitted from the mean, as after fastText's `quantize -cutoff`.
        is_quantized: Whether `inputs` were decoded from 8-bit codes, and are saved as such.
        product_codes: The codes of `inputs`, if they were read from fastText's `.ftz` file.
    """

    settings: ClassifierSettings
    words: list[bytes]
    word_counts: np.ndarray
    labels: list[str]
    label_counts: np.ndarray
    buckets: np.ndarray
    inputs: np.ndarray
    outputs: np.ndarray
    token_count: int = 0
    is_pruned: bool = False
    is_quantized: bool = False
    product_codes: ProductCodes | None = None

    def find_fault(self) -> str | None:
        """Return what makes this classifier invalid, if anything. Shapes are not checked."""
        for name, value in self.settings._asdict().items():
            if isinstance(ClassifierSettings._field_defaults[name], str):
                is_valid = isinstance(value, str) and (name != "loss" or value in LOSSES)
            else:
                is_valid = isinstance(value, int | np.integer) and abs(int(value)) < 2**31
            if not is_valid:
                return f"its {name} is {value!r}"
        _, word_ngrams, min_n, max_n, bucket, *_ = self.settings
        if min(min_n, max_n, bucket) < 0 or max(word_ngrams, max_n) > MAX_NGRAM_LENGTH:
            return f"its n-gram lengths must be 0 to {MAX_NGRAM_LENGTH}, and its bucket >= 0"
        if not self.labels:
            return "it has no labels"
        if len(set(self.words)) < len(self.words) or len(set(self.labels)) < len(self.labels):
            return "it has a duplicate word or label"
        counts = np.concatenate([self.word_counts, self.label_counts])
        if not ((counts >= 0) & (counts < MAX_COUNT)).all():
            return "its counts are out of range"
        if (np.diff(self.buckets.astype(np.int64), prepend=-1, append=bucket) <= 0).any():
            return "its bucket ids are unsorted, duplicated or out of range"
        if not (is_all_finite(self.inputs) and is_all_finite(self.outputs)):
            return "its weights have NaN or infinity"
        return None
