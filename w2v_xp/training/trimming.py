"""Selecting a model's vocabulary, by `min_count` or by gensim's `trim_rule`."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from w2v_xp.config import NON_NEGATIVE_INT, Options
from w2v_xp.corpus.corpus import check_not_empty, select_vocabulary
from w2v_xp.errors import CorpusError, OptionError
from w2v_xp.vectors.terms import is_key
from w2v_xp.vocabulary.key_types import match_key_types
from w2v_xp.vocabulary.keys import DROPPED, Key, Vocabulary
from w2v_xp.vocabulary.rare_counts import RareCounts

RULE_DEFAULT, RULE_DISCARD, RULE_KEEP = 0, 1, 2
WARNING_TOKEN_FRACTION = 1 / 3  # dropping more than this from a new model's corpus is a warning

type TrimRule = Callable[[Any, int, int], int | None]

logger = logging.getLogger("w2v_xp")


def check_trim_rule(rule: TrimRule | None) -> TrimRule | None:
    if rule is not None and not callable(rule):
        raise OptionError(f"trim_rule must be a function of (word, count, min_count), not {rule!r}")
    return rule


class VocabularySelector:
    """Selects a vocabulary from the raw vocabulary of a corpus.

    Args:
        options: For `min_count` and `max_final_vocab`.
        trim_rule: Overrides them for some keys.
        base: The vocabulary that is updated; None for a new model.
        rare_counts: The counts of the keys that earlier corpora had and `base` lacks.
        required_keys: Items with features, which are selected even if they never occur.

    Attributes:
        rare_counts: After `select_keys`, it includes the keys that were dropped.
        effective_min_count: `min_count`, as `max_final_vocab` raised it.
    """

    def __init__(
        self,
        options: Options,
        trim_rule: TrimRule | None,
        base: Vocabulary | None,
        rare_counts: RareCounts,
        required_keys: Sequence[Key] = (),
    ) -> None:
        self.options, self.trim_rule = options, check_trim_rule(trim_rule)
        self.base, self.rare_counts, self.required_keys = base, rare_counts, required_keys
        self.effective_min_count = options.min_count

    def select_keys(self, raw: Vocabulary) -> Vocabulary:
        """Return the keys of `base`, then the new ones of `raw`, all with cumulative counts."""
        check_not_empty(raw)
        earlier_counts, rare_counts = self.rare_counts.pop_counts(raw.keys)
        candidates = Vocabulary(raw.keys, raw.counts + earlier_counts)
        vocabulary = self._select_frequent(candidates)
        if self.required_keys:
            vocabulary = self._add_required_keys(vocabulary, candidates)
        is_dropped = vocabulary.get_ids(raw.keys) == DROPPED
        if self.base is not None:
            is_old = self.base.get_ids(raw.keys) != DROPPED
            infrequent_old = candidates.take_rows(np.flatnonzero(is_dropped & is_old))
            vocabulary = self.base.merge_with(vocabulary).merge_with(infrequent_old)
            is_dropped &= ~is_old
        self.rare_counts = rare_counts.add_keys(candidates.take_rows(np.flatnonzero(is_dropped)))
        self._log_dropped(raw.counts, is_dropped)
        return vocabulary

    def _select_frequent(self, candidates: Vocabulary) -> Vocabulary:
        limits = self.options.min_count, self.options.max_final_vocab
        min_count = self.effective_min_count = candidates.get_effective_min_count(*limits)
        if self.trim_rule is None:
            if self.base is None:
                return select_vocabulary(candidates, *limits)
            return candidates.select_frequent(min_count)
        ranked = candidates.select_frequent(1)
        is_selected = [
            (verdict := self.trim_rule(key, count, min_count)) == RULE_KEEP
            or (verdict != RULE_DISCARD and count >= min_count)
            for key, count in zip(ranked.keys, ranked.counts.tolist(), strict=True)
        ]
        if self.base is None and not any(is_selected):
            raise CorpusError("trim_rule and min_count leave no word: let the rule keep some")
        return ranked.take_rows(np.flatnonzero(is_selected))

    def _add_required_keys(self, vocabulary: Vocabulary, candidates: Vocabulary) -> Vocabulary:
        model_keys = candidates.keys if self.base is None else self.base.keys
        keys = match_key_types([*self.required_keys], model_keys)
        ids = candidates.get_ids(keys)
        if self.base is None and (ids == DROPPED).all():
            raise OptionError(
                f"item_features has no item of the corpus: it has items like {keys[0]!r}, and the "
                f"corpus like {candidates.keys[0]!r}. A table's items must be in its first column, "
                "or in one named 'item'"
            )
        required = Vocabulary(keys, np.where(ids == DROPPED, 0, candidates.counts[ids.clip(0)]))
        missing_rows = np.flatnonzero(vocabulary.get_ids(keys) == DROPPED)
        return vocabulary.merge_with(required.take_rows(missing_rows))

    def _log_dropped(self, counts: np.ndarray, is_dropped: np.ndarray) -> None:
        if not (dropped_tokens := counts[is_dropped].sum()):
            return
        token_fraction, cause = dropped_tokens / counts.sum(), f"min_count={self.options.min_count}"
        if self.effective_min_count > self.options.min_count:
            cause = f"max_final_vocab={self.options.max_final_vocab}"
        is_severe = self.base is None and token_fraction > WARNING_TOKEN_FRACTION
        logger.log(
            logging.WARNING if is_severe else logging.INFO,
            f"{cause}{' and trim_rule' if self.trim_rule else ''} dropped {is_dropped.sum():,} of "
            f"{len(counts):,} keys ({is_dropped.mean():.1%}) and {token_fraction:.1%} of tokens",
        )


def match_vocabulary(raw: Vocabulary, base: Vocabulary) -> Vocabulary:
    """Return `raw` with keys such as 42 and "42" converted to the type that `base` uses."""
    return Vocabulary(match_key_types(raw.keys, base.keys), raw.counts)


def convert_frequencies(word_freq: Mapping[Key, int]) -> Vocabulary:
    """Return the keys and counts of a dict, a `Counter` or a pandas `Series`."""
    pairs = list(word_freq.items()) if hasattr(word_freq, "items") else None
    if pairs is None or not all(is_key(key) for key, _ in pairs):
        raise OptionError("word_freq must be a dict from strings or integers to their counts")
    keys: list[Key] = [str(key) if isinstance(key, str) else int(key) for key, _ in pairs]
    counts = [NON_NEGATIVE_INT.check(f"the count of {key!r}", count) for key, count in pairs]
    if sum(counts) > 2**62:
        raise OptionError("the counts in word_freq are too large: divide them")
    return Vocabulary(keys, np.array(counts, np.int64))
