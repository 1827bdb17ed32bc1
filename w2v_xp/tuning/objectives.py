"""What a search maximizes. Each objective has a validation split and a test split."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from w2v_xp.corpus.corpus import Scan, check_not_empty
from w2v_xp.corpus.events.log import EventLog
from w2v_xp.corpus.holdout import HeldOutTargets, find_held_out_targets, remove_held_out_targets
from w2v_xp.errors import CorpusError, OptionError
from w2v_xp.recommendation.evaluation import score_recommendations, split_log
from w2v_xp.vectors.evaluation import EvaluationDataset
from w2v_xp.vectors.recommending import score_targets
from w2v_xp.word2vec import Word2Vec

K = 10
MIN_SEQUENCES = 20
MAX_HELD_OUT_SEQUENCES = 60_000
MIN_QUESTIONS = 4
MAX_REPEAT_FRACTION = 0.5  # of the held-out events; from there on, lists include seen items

type Score = Callable[[Word2Vec], float]


@dataclass
class Objective:
    """Trials train on `corpus` and are ranked by `validation_score`.

    Only the defaults and the best trial get `test_score`, so that it is an unbiased estimate.
    """

    name: str
    corpus: Scan
    validation_score: Score
    test_score: Score | None = None
    complete_corpus: Scan | None = None  # to retrain on, if `corpus` lacks held-out tokens


def create_recommendation_objective(log: EventLog, workers: int | None) -> Objective:
    """Hold out each group's last event. Half of the test users are the validation split."""
    training, complete, held_out = split_log(log, 1, None, workers)
    check_not_empty(complete.raw_vocabulary)
    if (count := held_out.histories.user_count) < MIN_SEQUENCES:
        raise CorpusError(
            f"too few groups: tune needs at least {MIN_SEQUENCES} values of {log.group_by} with 2 "
            f"or more events for its validation split, got {count}"
        )
    exclude_seen = held_out.compute_repeat_fraction() < MAX_REPEAT_FRACTION

    def create_score(users: slice) -> Score:
        split = held_out.select_users(users)
        return lambda model: (
            score_recommendations(model._state, split, K, exclude_seen).hit_rate or 0.0
        )

    validation, test = map(create_score, [slice(0, count // 2), slice(count // 2, count)])
    name = f"hit rate at {K}{'' if exclude_seen else ' with seen items'}"
    return Objective(name, training, validation, test, complete)


def create_hit_rate_objective(scan: Scan, seed: int | None) -> Objective:
    """Hold out the last item of up to half of the sequences."""
    targets = find_held_out_targets(scan)
    if (count := len(targets.last)) < MIN_SEQUENCES:
        raise CorpusError(
            f"too few sequences: tune needs at least {MIN_SEQUENCES} with 2 or more distinct items "
            f"for its validation split, got {count}; use one sequence per line, or pass test sets "
            "with --evaluate (evaluate=)"
        )
    held_out_count = min(count // 2, MAX_HELD_OUT_SEQUENCES)
    indices = np.random.default_rng(seed).choice(count, held_out_count, replace=False)

    def create_score(split: HeldOutTargets) -> Score:
        return lambda model: score_targets(model.wv, scan.raw_vocabulary.keys, split, K)["hit_rate"]

    validation, test = (create_score(targets.take(indices[offset::2])) for offset in (0, 1))
    corpus = remove_held_out_targets(scan, targets.take(indices))
    return Objective(f"hit rate at {K}", corpus, validation, test, scan)


def create_test_set_objective(scan: Scan, test_sets: list[EvaluationDataset]) -> Objective:
    """Split each set into its even and its odd questions, and average the sets' scores."""

    def create_score(offset: int) -> Score:
        splits = [_split_test_set(test_set, offset) for test_set in test_sets]
        return lambda model: fmean(_score_split(split, model) for split in splits)

    return Objective("mean score of the test sets", scan, create_score(0), create_score(1))


def _score_split(split: EvaluationDataset, model: Word2Vec) -> float:
    if (score := split.score_vectors(model.wv)["score"]) is None:
        raise OptionError(
            f"the vocabulary covers too little of {split.path} to tune on it: use another set, "
            "or lower min_count"
        )
    return score


def _split_test_set(test_set: EvaluationDataset, offset: int) -> EvaluationDataset:
    questions = [question for _, section in test_set.analogies for question in section]
    if (count := len(test_set.pairs) + len(questions)) < MIN_QUESTIONS:
        raise OptionError(
            f"tune needs at least {MIN_QUESTIONS} pairs or analogies in a test set, and "
            f"{test_set.path} has {count}: use a longer set"
        )
    split = copy.copy(test_set)
    split.pairs, split.analogies = test_set.pairs[offset::2], [("", questions[offset::2])]
    return split
