"""The classifier's options, for library and CLI alike."""

from dataclasses import dataclass, fields

from w2v_xp.config import (
    BOOLEAN,
    MAX_NGRAM_LENGTH,
    NON_NEGATIVE,
    NON_NEGATIVE_INT,
    OPTIONS,
    POSITIVE_INT,
    Range,
    define_option,
)
from w2v_xp.corpus.readers.tokenizers import TOKENIZERS, WHITESPACE
from w2v_xp.errors import OptionError

LABEL_PREFIX = "__label__"
NGRAM_LENGTHS = Range(int, 0, MAX_NGRAM_LENGTH)
MIN_EPOCHS = 5
TARGET_TEXTS, MAX_EPOCHS = 500_000, 50  # texts over all epochs
TINY_TARGET_TEXTS, TINY_MAX_EPOCHS = 50_000, 500  # where MAX_EPOCHS would give fewer texts
MIN_ALPHA, MAX_ALPHA = 0.1, 0.5


@dataclass(frozen=True, kw_only=True)
class ClassifierOptions:
    """Validated option values. Those that `Word2Vec` has too have the same names."""

    vector_size: int | None = define_option(
        None,
        OPTIONS["vector_size"].metadata["range"],
        "The dimensions of each vector. Default: 100, or that of the pretrained vectors.",
    )
    epochs: int | None = define_option(
        None, POSITIVE_INT, "Passes over the texts. Default: 5, or up to 500 for few texts."
    )
    alpha: float | None = define_option(
        None, NON_NEGATIVE, "The initial learning rate. Default: 0.1, or up to 0.5 for few texts."
    )
    loss: str = define_option(
        "softmax",
        Range(str, choices=("softmax", "ova", "hs", "ns")),
        "softmax, ova for independent labels, hs for very many labels, or ns.",
    )
    word_ngrams: int = define_option(
        1, Range(int, 1, MAX_NGRAM_LENGTH), "The maximum length of word n-grams."
    )
    min_n: int = define_option(0, NGRAM_LENGTHS, "The minimum length of character n-grams.")
    max_n: int = define_option(0, NGRAM_LENGTHS, "Their maximum length; 0 for none.")
    bucket: int = define_option(2_000_000, Range(int, 0, 2**30), "Hash buckets for all n-grams.")
    min_count: int = define_option(1, NON_NEGATIVE_INT, "Drop words with a lower count.")
    min_label_count: int = define_option(0, NON_NEGATIVE_INT, "Drop labels with a lower count.")
    negative: int = define_option(5, Range(int, 0, 1_000), "Negative samples per text, for ns.")
    lowercase: bool = define_option(False, BOOLEAN, "Convert texts to lower case.")
    tokenizer: str = define_option(
        WHITESPACE, Range(str, choices=tuple(TOKENIZERS)), "How to split texts into tokens."
    )
    batch_size: int | None = define_option(
        None, POSITIVE_INT, "Train through the layers, this many texts a step. Default: automatic."
    )
    workers: int | None = define_option(
        None, POSITIVE_INT, "The maximum number of threads. Default: all cores."
    )
    seed: int = define_option(1, Range(int, 0, 2**64 - 1), "With one worker, it fixes the result.")
    label_prefix: str = LABEL_PREFIX

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if option.metadata and (value is not None or option.default is not None):
                value = option.metadata["range"].check(option.name, value)
                object.__setattr__(self, option.name, value)
        prefix = self.label_prefix
        if not isinstance(prefix, str) or prefix.split() != [prefix] or "\0" in prefix:
            raise OptionError(f"label_prefix must be a string without spaces, not {prefix!r}")
        if self.min_n > self.max_n:
            raise OptionError(f"min_n={self.min_n} exceeds max_n={self.max_n}: raise max_n")
        if self.has_ngrams and not self.bucket:
            raise OptionError("bucket=0 leaves no room for n-grams: omit it, or omit the n-grams")
        if self.loss == "ns" and not self.negative:
            raise OptionError("loss='ns' needs negative above 0")

    @property
    def has_ngrams(self) -> bool:
        """Whether there are word n-grams or character n-grams."""
        return self.word_ngrams > 1 or self.max_n > 0

    def resolve_schedule(self, text_count: int) -> tuple[int, float]:
        """Return `epochs` and `alpha`, with the defaults for `text_count` labelled texts.

        Those are fastText's for a large corpus. They would stop far short of convergence on a
        small one, which gets more of both.
        """
        epochs = max(
            MIN_EPOCHS,
            min(TARGET_TEXTS // text_count, MAX_EPOCHS),
            min(TINY_TARGET_TEXTS // text_count, TINY_MAX_EPOCHS),
        )
        alpha = min(round(MIN_ALPHA * epochs / MIN_EPOCHS, 2), MAX_ALPHA)
        return self.epochs or epochs, alpha if self.alpha is None else self.alpha


CLASSIFIER_OPTIONS = {option.name: option for option in fields(ClassifierOptions)}
