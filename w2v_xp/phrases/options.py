"""The options of phrase detection: defaults and ranges, for the library and the command."""

from collections.abc import Callable
from dataclasses import dataclass

from w2v_xp.config import Options, Range, check_positive_int
from w2v_xp.errors import OptionError

DEFAULT_PASSES = 1
DEFAULT_THRESHOLDS = {"default": 10.0, "npmi": 0.5}  # by scoring
_THRESHOLD_RANGES = {"default": Range(float, 0), "npmi": Range(float, -1, 1)}

type Scorer = Callable[..., float]


@dataclass
class PhraseOptions:
    """Validated options. See `Phrases` for their meanings."""

    min_count: int = Options.min_count
    threshold: float | None = None
    scoring: str | Scorer = "default"
    delimiter: str = "_"
    connector_words: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        self.min_count = check_positive_int("min_count", self.min_count)
        if callable(self.scoring):
            default, valid_range = DEFAULT_THRESHOLDS["default"], Range(float)
        else:
            Range(str, choices=tuple(DEFAULT_THRESHOLDS)).check("scoring", self.scoring)
            default, valid_range = DEFAULT_THRESHOLDS[self.scoring], _THRESHOLD_RANGES[self.scoring]
        threshold = default if self.threshold is None else self.threshold
        self.threshold = valid_range.check("threshold", threshold)
        if not isinstance(self.delimiter, str):
            raise OptionError(f"delimiter must be a string, not {self.delimiter!r}")
        if isinstance(self.connector_words, str):
            raise OptionError("connector_words must be a set of words, not one string")
        self.connector_words = frozenset(self.connector_words)
        if not all(isinstance(word, str) for word in self.connector_words):
            raise OptionError("connector_words must be a set of strings")

    @property
    def min_scored_count(self) -> int:
        """How often a candidate must occur to be scored. A function applies its own minimum."""
        return 1 if callable(self.scoring) else self.min_count
