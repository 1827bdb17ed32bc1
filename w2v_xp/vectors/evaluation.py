"""The standard benchmarks of word vectors: rated word pairs, and analogies."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import numpy as np

from w2v_xp.backend import Array, to_cpu
from w2v_xp.config import check_positive_int
from w2v_xp.io.evaluation_datasets import (
    Analogies,
    RatedPair,
    is_pair_dataset,
    read_analogies,
    read_pairs,
)
from w2v_xp.system.files import PathLike
from w2v_xp.vectors.candidates import Candidates
from w2v_xp.vectors.cosines import BLOCK_VALUES, compute_row_cosines, normalize_rows

if TYPE_CHECKING:
    from w2v_xp.vectors.keyed_vectors import KeyedVectors

ANSWER_COUNT = 8  # enough to get past a question's three words and their case variants


class EvaluationVocabulary:
    """The first `limit` keys. Of keys with the same normalized form, the first represents all.

    With n-grams, `add_subword_keys` assigns other words the ids from `size` on.
    """

    def __init__(self, wv: KeyedVectors, limit: int | None, case_insensitive: bool) -> None:
        self.wv, self.case_insensitive = wv, case_insensitive
        self.keys = wv.index_to_key[: limit and check_positive_int("restrict_vocab", limit)]
        self.forms, self.size = [*self.normalize_words(map(str, self.keys))], len(self.keys)
        self.ids = dict(zip(reversed(self.forms), reversed(range(self.size)), strict=True))

    def normalize_words(self, words: Iterable[str]) -> Iterator[str]:
        """Fold the case if it is ignored, and compose accents."""
        folded = map(str.upper, words) if self.case_insensitive else words
        return map(partial(unicodedata.normalize, "NFC"), folded)

    def find_ids(self, words: Iterable[str]) -> list[int] | None:
        ids = [self.ids.get(form, -1) for form in self.normalize_words(words)]
        return None if -1 in ids else ids

    def add_subword_keys(self, words: Iterable[str]) -> None:
        """Add the words that get a vector from n-grams, in lower case if case is ignored."""
        if self.wv.ngrams is None:
            return
        words = [unicodedata.normalize("NFC", word) for word in dict.fromkeys(words)]
        words = [*map(str.lower, words), *words] if self.case_insensitive else words
        new_words = [word for word in words if not self.find_ids([word])]
        new_words = [*compress(new_words, self.wv.lookup(new_words)[1])]
        for word, form in zip(new_words, self.normalize_words(new_words), strict=True):
            if form not in self.ids:
                self.ids[form] = len(self.keys)
                self.keys.append(word)
                self.forms.append(form)

    def find_analogy(self, question: Iterable[str]) -> list[int] | None:
        """Return the question's ids. The answer must be in the vocabulary, which is searched."""
        ids = self.find_ids(question)
        return ids if ids and ids[3] < self.size else None

    def lookup_vectors(self, ids: np.ndarray) -> Array:
        if len(self.keys) == self.size:
            return self.wv.storage.copy_rows(ids)
        return self.wv[[self.keys[i] for i in ids.tolist()]]


class PairScore(NamedTuple):
    values: tuple[np.ndarray, np.ndarray] | None  # ratings and cosines, if they can be correlated
    known: int

    def compute_correlations(self) -> tuple[float, float] | tuple[None, None]:
        """Return Pearson's and Spearman's. Importing `scipy.stats` would dominate the run time."""
        if self.values is None:
            return None, None
        ranks = [*map(_compute_ranks, self.values)]
        return float(np.corrcoef(self.values)[0, 1]), float(np.corrcoef(ranks)[0, 1])


def _compute_ranks(values: np.ndarray) -> np.ndarray:
    """Equal values get the mean of their ranks."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.take(counts.cumsum() - (counts - 1) / 2, inverse)


def score_pairs(
    vocabulary: EvaluationVocabulary, pairs: list[RatedPair], unknown_as_zero: bool = False
) -> PairScore:
    vocabulary.add_subword_keys(word for pair in pairs for word in pair[:2])
    pair_ids = [vocabulary.find_ids(pair[:2]) for pair in pairs]
    ids = np.array([pair for pair in pair_ids if pair], np.int64).reshape(-1, 2)
    is_known = np.array([pair is not None for pair in pair_ids])
    cosines, ratings = np.zeros(len(pairs)), np.array([pair[2] for pair in pairs])
    cosines[is_known] = to_cpu(compute_row_cosines(*map(vocabulary.lookup_vectors, ids.T)))
    used = is_known | unknown_as_zero
    if len(set(ratings[used])) < 2 or len(set(cosines[used])) < 2:
        return PairScore(None, len(ids))
    return PairScore((ratings[used], cosines[used]), len(ids))


class AnalogySection(TypedDict):
    section: str
    correct: list[tuple[str, ...]]
    incorrect: list[tuple[str, ...]]


def _iter_answers(
    vocabulary: EvaluationVocabulary, questions: np.ndarray, cosmul: bool
) -> Iterator[str | None]:
    """For each (a, b, c, _), yield the word nearest to b - a + c that is none of the three."""
    candidates, forms = Candidates(vocabulary.wv, stop=vocabulary.size), vocabulary.forms
    step = max(1, BLOCK_VALUES // max(1, vocabulary.size)) if cosmul else 8192
    for start in range(0, len(questions), step):
        block = questions[start : start + step]
        a, b, c = (normalize_rows(vocabulary.lookup_vectors(block[:, i])) for i in range(3))
        if cosmul:
            a, b, c = ((1 + candidates.compute_scores(term)) / 2 for term in (a, b, c))
            ranking = candidates.rank_scores(b * c / (a + 1e-6), ANSWER_COUNT, [])
        else:
            ranking = candidates.find_nearest(b - a + c, ANSWER_COUNT, [])
        for question, rows in zip(block.tolist(), ranking.rows.tolist(), strict=True):
            excluded = {forms[i] for i in question[:3]}  # by form, so case variants are too
            yield next((forms[row] for row in rows if forms[row] not in excluded), None)


def score_analogies(
    vocabulary: EvaluationVocabulary,
    analogies: Analogies,
    unknown_as_wrong: bool = False,
    cosmul: bool = False,
) -> tuple[float, list[AnalogySection]]:
    """Return the accuracy, and each section's results with the total last."""
    all_questions = [question for _, questions in analogies for question in questions]
    vocabulary.add_subword_keys(word for question in all_questions for word in question[:3])
    ids = [*filter(None, map(vocabulary.find_analogy, all_questions))]
    answers, sections = _iter_answers(vocabulary, np.array(ids), cosmul), []
    total = AnalogySection(section="Total accuracy", correct=[], incorrect=[])
    for name, questions in analogies:
        sections.append(AnalogySection(section=name, correct=[], incorrect=[]))
        for question in questions:
            forms = tuple(vocabulary.normalize_words(question))
            if (is_known := vocabulary.find_analogy(question)) or unknown_as_wrong:
                is_correct = is_known and next(answers) == forms[3]
                for section in sections[-1], total:
                    (section["correct"] if is_correct else section["incorrect"]).append(forms)
    scored_count = len(total["correct"]) + len(total["incorrect"])
    return len(total["correct"]) / max(1, scored_count), [*sections, total]


class EvaluationDataset:
    """A file of rated pairs or of analogies, detected from its content."""

    def __init__(self, path: PathLike) -> None:
        self.path = str(path)
        self.pairs = read_pairs(path) if is_pair_dataset(path) else []
        self.analogies = [] if self.pairs else read_analogies(path)

    def score_vectors(
        self, wv: KeyedVectors, limit: int = 300_000, case_insensitive: bool = True
    ) -> dict[str, Any]:
        """Return the JSON object that `w2v-xp evaluate` prints."""
        vocabulary = EvaluationVocabulary(wv, limit, case_insensitive)
        result: dict[str, object]
        with wv.device.activate():
            if self.pairs:
                pair_score, total = score_pairs(vocabulary, self.pairs), len(self.pairs)
                known, (pearson, spearman) = pair_score.known, pair_score.compute_correlations()
                result = {"measure": "spearman", "score": spearman, "pearson": pearson}
            else:
                accuracy, sections = score_analogies(vocabulary, self.analogies)
                known = len(sections[-1]["correct"]) + len(sections[-1]["incorrect"])
                total = sum(len(questions) for _, questions in self.analogies)
                result = {"measure": "accuracy", "score": accuracy if known else None}
                result["sections"] = [
                    {
                        **section,
                        "correct": len(section["correct"]),
                        "incorrect": len(section["incorrect"]),
                    }
                    for section in sections[:-1]
                ]
        summary = {"set": self.path, "known": known, "total": total, "coverage": known / total}
        return summary | result
