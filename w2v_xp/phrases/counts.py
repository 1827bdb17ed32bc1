"""Counts of words and candidate phrases, and selecting phrases by their scores."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from w2v_xp.corpus.phrase_joining import Phrase, split_phrase
from w2v_xp.io.phrases import CountArrays
from w2v_xp.phrases.options import PhraseOptions

type PhraseScores = dict[Phrase, float]


@dataclass
class PhraseCounts:
    """Counts by string, such as `new_york`, in a corpus of `token_count` tokens.

    Most programs never read them, so `source` may be a function that builds them on first use.
    Its arrays may repeat a string, with the same count each time.
    """

    source: Callable[[], CountArrays] | dict[str, int]
    token_count: int
    uncounted: list[list[str]] = field(default_factory=list)  # see `PhraseState.defer_counting`
    uncounted_size: int = 0  # in bytes

    @property
    def table(self) -> dict[str, int]:
        if callable(self.source):
            strings, counts = self.source()
            self.source = dict(zip(strings.to_pylist(), counts.tolist(), strict=True))
        return self.source

    def add_counts(self, other: "PhraseCounts") -> None:
        table = self.table
        for string, count in other.table.items():
            table[string] = table.get(string, 0) + count
        self.token_count += other.token_count

    def select_phrases(self, options: PhraseOptions) -> PhraseScores:
        """Return the phrases whose scores exceed the threshold."""
        table, min_count = self.table, options.min_scored_count
        candidates = [
            (phrase, (first_count, last_count, count))
            for string, count in table.items()
            if count >= min_count and options.delimiter in string
            for phrase in split_phrase(string, options.delimiter, options.connector_words)
            if (first_count := table.get(phrase[0])) and (last_count := table.get(phrase[-1]))
        ]
        columns = np.array([counts for _, counts in candidates], np.int64).reshape(-1, 3).T
        scores = score_candidates(options, columns, len(table), self.token_count)
        selected = np.flatnonzero(scores > options.threshold).tolist()
        return {candidates[i][0]: float(scores[i]) for i in selected}


def score_candidates(
    options: PhraseOptions, counts: np.ndarray, vocabulary_size: int, token_count: int
) -> np.ndarray:
    """Compute gensim's scores: Mikolov et al. (2013) for "default", Bouma (2009) for "npmi".

    The three rows of `counts` are for the first word, the last word and the whole candidate.
    """
    if callable(scorer := options.scoring):
        constants = {"len_vocab": vocabulary_size, "min_count": options.min_count}
        constants["corpus_word_count"] = token_count
        rows = zip(*counts.tolist(), strict=True)
        return np.array(
            [scorer(worda_count=a, wordb_count=b, bigram_count=n, **constants) for a, b, n in rows],
            float,
        )
    product, joint = counts[0] * 1.0 * counts[1], counts[2]
    if options.scoring == "default":
        return (joint - options.min_count) / product * vocabulary_size
    with np.errstate(all="ignore"):  # a file's counts may be inconsistent
        return np.log(joint * float(token_count) / product) / -np.log(joint / float(token_count))
