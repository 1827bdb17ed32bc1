"""The training options: their names, ranges, help texts and defaults, for library and CLI alike."""

import dataclasses
import difflib
import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, Self

from w2v_xp.errors import OptionError

CHECKPOINT_SECONDS = 300.0
MAX_NGRAM_LENGTH = 100

# The initial learning rate of each optimizer that is selected by name, on a large vocabulary.
DEFAULT_LEARNING_RATES = {
    "sgd": 0.05,
    "momentum": 0.005,
    "nesterov": 0.005,
    "adagrad": 0.2,
    "rmsprop": 0.01,
    "adam": 0.02,
}
MIN_EPOCHS, MAX_EPOCHS = 5, 50
TARGET_TOKENS, TARGET_TOKENS_PER_KEY = 35_000_000, 1_600  # over all epochs; either is enough
# With co-occurrences the vectors only have to generalize, so the larger of these is enough too.
ITEM_TARGET_TOKENS, ITEM_TARGET_TOKENS_PER_KEY = 500_000, 150
MIN_SAMPLE = 1e-4
# In long sentences, such as walks, subsampling widens windows instead of removing them.
LONG_SENTENCE_LENGTH, MAX_LONG_SENTENCE_SAMPLE = 40, 1e-3

type OptionValue = int | float | str | None

# The defaults for an event log. Items with one event, or more epochs, would spoil the neighbours.
ITEM_DEFAULTS: dict[str, OptionValue] = {
    "sg": 1,
    "window": 10,
    "min_count": 2,
    "sample": 0.0,
    "ns_exponent": 0.5,
    "cooccurrences": 100,
}


@dataclass(frozen=True)
class Range[T: (bool, int, float, str)]:
    """The valid values of a parameter. The bounds are inclusive."""

    value_type: type[T]
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.choices:
            return "one of " + ", ".join(self.choices)
        if self.value_type is bool:
            return "0 or 1"
        noun = "an integer" if self.value_type is int else "a number"
        if self.low == -math.inf:
            return noun
        if self.high == math.inf:
            return f"{noun} of at least {self.low:,}"
        return f"{noun} from {self.low:,} to {self.high:,}"

    def __contains__(self, value: object) -> bool:
        if self.choices:
            return isinstance(value, str) and value in self.choices
        if not isinstance(value, int | float) or not abs(value) < 1e300:  # NaN fails too
            return False
        if self.value_type is bool:
            return value in {0, 1}
        return self.low <= value <= self.high and (self.value_type is float or value % 1 == 0)

    def check(self, name: str, value: Any) -> T:
        """Return `value` as a Python scalar, so that a NumPy float64 cannot promote float32."""
        if getattr(value, "shape", None) == ():
            value = value.item()
        if value not in self:
            raise OptionError(f"{name} must be {self}, not {value!r}")
        return self.value_type(value)


POSITIVE_INT, NON_NEGATIVE_INT = Range(int, 1), Range(int, 0)
BOOLEAN, NON_NEGATIVE = Range(bool), Range(float, 0)
check_positive_int = POSITIVE_INT.check
check_non_negative = NON_NEGATIVE.check
check_fraction = Range(float, 0, 0.999999).check


def define_option[T](default: T, valid: Range[Any], help_text: str) -> T:
    """Return a dataclass field whose metadata has the option's "range" and "help"."""
    if "Default:" not in help_text:
        help_text += f" Default: {default}."
    return field(default=default, metadata={"range": valid, "help": help_text})


@dataclass(frozen=True, kw_only=True)
class Options:
    """Validated option values, under gensim 4's names. A subclass adds a model's own options."""

    vector_size: int = define_option(100, Range(int, 1, 10_000), "The dimensions of each vector.")
    window: int = define_option(5, POSITIVE_INT, "The maximum context words on each side.")
    min_count: int = define_option(5, NON_NEGATIVE_INT, "Drop words with a lower count.")
    max_final_vocab: int | None = define_option(
        None, POSITIVE_INT, "Raise min_count until at most this many words remain. Default: none."
    )
    sg: int = define_option(0, BOOLEAN, "1 for skip-gram, 0 for CBOW.")
    hs: int = define_option(0, BOOLEAN, "1 for hierarchical softmax, with or without negatives.")
    negative: int = define_option(5, Range(int, 0, 1_000), "Negative samples per prediction.")
    ns_exponent: float = define_option(
        0.75, Range(float, -10, 10), "Negatives are sampled by their count to this power."
    )
    sample: float = define_option(
        1e-3,
        NON_NEGATIVE,
        "Subsample words above this fraction of the tokens; 0 keeps all. "
        "Default: 2 / vocabulary size, at least 0.0001, and at most 0.001 for long sentences.",
    )
    cbow_mean: int = define_option(1, BOOLEAN, "1 to average CBOW's context vectors, 0 to sum.")
    shrink_windows: int = define_option(1, BOOLEAN, "1 to sample each window's size up to window.")
    alpha: float | None = define_option(
        None,
        NON_NEGATIVE,
        "The initial learning rate. Default: for sgd, 0.025 to 0.05 by vocabulary size.",
    )
    min_alpha: float = define_option(1e-4, NON_NEGATIVE, "The final learning rate.")
    epochs: int = define_option(
        MIN_EPOCHS, POSITIVE_INT, "Passes over the corpus. Default: 5, or up to 50 if it is small."
    )
    optimizer: str = define_option(
        "sgd",
        Range(str, choices=tuple(DEFAULT_LEARNING_RATES)),
        "The update rule. Only sgd runs in the fused kernel; the others are slower.",
    )
    batch_size: int | None = define_option(
        None,
        POSITIVE_INT,
        "Train through the layers, this many windows a step. Default: automatic.",
    )
    freeze: int = define_option(0, BOOLEAN, "1 to leave the pretrained vectors unchanged.")
    cooccurrences: int = define_option(
        0,
        Range(int, 0, 10_000),
        "The co-occurring keys to store for each key, for recommendations. "
        "Default: 0, or 100 for an event log.",
    )
    workers: int | None = define_option(
        None, POSITIVE_INT, "The maximum number of threads. Default: all cores."
    )
    deterministic: int = define_option(
        0, BOOLEAN, "1 for the same result with any workers on a CPU, at a lower speed."
    )
    seed: int = define_option(
        1, Range(int, 0, 2**64 - 1), "With one worker, or if deterministic, it fixes the result."
    )

    def __post_init__(self) -> None:
        for option in fields(self):
            if (value := getattr(self, option.name)) is not None or option.default is not None:
                value = option.metadata["range"].check(option.name, value)
                object.__setattr__(self, option.name, value)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with `changes` applied."""
        check_option_names(changes, vars(self))
        return dataclasses.replace(self, **changes)

    def compute_defaults(self, vocabulary_size: int, token_count: int) -> dict[str, float]:
        """Return the defaults that depend on the size of the corpus, 0 until it is read."""
        defaults = {"alpha": get_default_learning_rate(self.optimizer, vocabulary_size)}
        if vocabulary_size:
            has_table = self.cooccurrences > 0
            defaults["epochs"] = get_default_epochs(vocabulary_size, token_count, has_table)
            defaults["sample"] = get_default_sample(vocabulary_size, 2)
        return defaults


@dataclass(frozen=True, kw_only=True)
class SubwordOptions(Options):
    """The options of `FastText`."""

    min_n: int = define_option(3, Range(int, 0, MAX_NGRAM_LENGTH), "The minimum n-gram length.")
    max_n: int = define_option(
        6, Range(int, 0, MAX_NGRAM_LENGTH), "The maximum n-gram length; 0 for no n-grams."
    )
    bucket: int = define_option(
        2_000_000, Range(int, 0, 2**31 - 1), "Hash buckets for n-grams. Unused ones take no memory."
    )

    def compute_defaults(self, vocabulary_size: int, token_count: int) -> dict[str, float]:
        """Under CBOW, shared n-grams slow the separation of words, so the steps are larger."""
        defaults = super().compute_defaults(vocabulary_size, token_count)
        if vocabulary_size and not self.sg:
            defaults["alpha"] = DEFAULT_LEARNING_RATES[self.optimizer]
            defaults["sample"] = get_default_sample(vocabulary_size, 0.5)
        return defaults


OPTIONS: dict[str, Field[Any]] = {option.name: option for option in fields(Options)}
SUBWORD_OPTIONS = {each.name: each for each in fields(SubwordOptions) if each.name not in OPTIONS}


def get_default_learning_rate(optimizer: str, vocabulary_size: int) -> float:
    """Each row of a small vocabulary is updated often, and converges better under smaller steps.

    So SGD's learning rate is 0.025 up to 5,000 keys, and rises linearly to 0.05 at 15,000.
    """
    factor = min(1, max(0.5, (vocabulary_size + 5_000) / 20_000)) if optimizer == "sgd" else 1
    return round(DEFAULT_LEARNING_RATES[optimizer] * factor, 4)


def get_default_epochs(
    vocabulary_size: int, token_count: int, has_cooccurrences: bool = False
) -> int:
    """With too few steps, all vectors point the same way. So a small corpus gets more epochs."""
    target = min(TARGET_TOKENS, TARGET_TOKENS_PER_KEY * vocabulary_size)
    if has_cooccurrences:
        target = min(target, max(ITEM_TARGET_TOKENS, ITEM_TARGET_TOKENS_PER_KEY * vocabulary_size))
    return min(MAX_EPOCHS, max(MIN_EPOCHS, round(target / max(1, token_count))))


def get_default_sample(vocabulary_size: int, factor: float) -> float:
    """`factor` times the mean frequency of a key, so that a small catalogue's items are kept."""
    return max(MIN_SAMPLE, float(f"{factor / max(4, vocabulary_size):.2g}"))


def apply_defaults[OptionsT: Options](
    options: OptionsT,
    names: Iterable[str],
    corpus_defaults: Mapping[str, OptionValue],
    vocabulary_size: int = 0,
    token_count: int = 0,
    sentence_length: float = 0,
) -> OptionsT:
    """Return `options` with each of `names` set to its default.

    A default that the corpus supplies comes first, then one that follows from the size of the
    corpus, then the constant in `Options`.

    Args:
        options: The values of the other options.
        names: The unspecified options.
        corpus_defaults: What the corpus's `get_default_options` returned.
        vocabulary_size: The number of keys; 0 before there is a vocabulary.
        token_count: The number of in-vocabulary tokens.
        sentence_length: The mean number of tokens in a sentence; 0 if unknown.
    """
    names, defaults = set(names), vars(type(options)())
    check_option_names(corpus_defaults, defaults)
    options = options.replace(**{name: corpus_defaults.get(name, defaults[name]) for name in names})
    computed = options.compute_defaults(vocabulary_size, token_count)
    if "sample" in computed and sentence_length >= LONG_SENTENCE_LENGTH:
        computed["sample"] = min(computed["sample"], MAX_LONG_SENTENCE_SAMPLE)
    names = (names - corpus_defaults.keys()) | ({"alpha"} if options.alpha is None else set())
    return options.replace(**{name: computed[name] for name in names & computed.keys()})


# gensim's keywords that change no result; and those that change none at this, their default.
_IGNORED = {"batch_words", "compute_loss", "comment", "hashfxn", "progress_per", "keep_raw_vocab"}
_IGNORED |= {"total_examples", "total_words", "word_count", "queue_factor", "report_delay"}
_IGNORED_AT = {"max_vocab_size": None, "null_word": 0, "sorted_vocab": 1, "word_ngrams": 1}

RENAMED = {"size": "vector_size", "iter": "epochs", "common_terms": "connector_words"}  # gensim 3's
_REPLACEMENTS = RENAMED | {
    "null_word": "wv.add_vector to add a key for padding",
    "sorted_vocab": "the default, as words are always sorted by count",
    "word_ngrams": "Word2Vec for a model without subwords",
}


def drop_ignored_keywords[T](keywords: Mapping[str, T]) -> dict[str, T]:
    """Return `keywords` without those of gensim's that change no result."""
    return {
        name: value
        for name, value in keywords.items()
        if name not in _IGNORED and (name, value) not in _IGNORED_AT.items()
    }


def suggest_option(name: str, valid_names: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return a hint for an unknown `name`, or None if no valid name is `cutoff` similar."""
    if name in _REPLACEMENTS:
        return f"use {_REPLACEMENTS[name]}"
    matches = difflib.get_close_matches(name, valid_names, 1, cutoff)
    return f"did you mean {matches[0]!r}?" if matches else None


def check_option_names(names: Iterable[str], valid_names: Collection[str]) -> None:
    for name in names:
        if name not in valid_names:
            hint = suggest_option(name, valid_names) or f"the options are {', '.join(valid_names)}"
            raise OptionError(f"unknown option {name!r}: {hint}")


def check_option[T](name: str, value: T) -> T:
    checked: T = OPTIONS[name].metadata["range"].check(name, value)
    return checked


def check_objective(negative: int, hs: int) -> None:
    if not negative and not hs:
        raise OptionError("negative=0 with hs=0 trains nothing: set negative above 0, or hs=1")
