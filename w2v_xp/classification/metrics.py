"""Precision, recall and F1 of predicted labels, as fastText counts them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

type Label = str | int


class Scores(NamedTuple):
    """The scores of one label, or of all together. A ratio with a denominator of 0 is NaN."""

    precision: float
    recall: float
    f1: float
    support: int  # the number of true labels


class ClassifierScores(NamedTuple):
    """The result of `Classifier.evaluate`.

    Attributes:
        text_count: The number of texts that have a label.
        overall: The micro-average. With one label a text and `k=1`, each score is the accuracy.
        labels: The scores of each label, including those that the model does not have.
    """

    text_count: int
    overall: Scores
    labels: dict[Label, Scores]


def compute_scores(correct: int, predicted: int, support: int) -> Scores:
    ratios = (correct, predicted), (correct, support), (2 * correct, predicted + support)
    precision, recall, f1 = (count / total if total else np.nan for count, total in ratios)
    return Scores(precision, recall, f1, support)


def score_predictions(
    pairs: Iterable[tuple[Sequence[str], Sequence[str]]], labels: Sequence[str], skip_unknown: bool
) -> ClassifierScores:
    """Score each text's true and predicted labels. Texts without a true label are skipped.

    With `skip_unknown`, true labels that are not among `labels` are dropped first.
    """
    support, predicted, correct = Counter(dict.fromkeys(labels, 0)), Counter[str](), Counter[str]()
    text_count = 0
    for true_labels, predicted_labels in pairs:
        if expected := [label for label in true_labels if not skip_unknown or label in support]:
            text_count += 1
            for label in dict.fromkeys(expected):
                support[label] += 1
            for label in predicted_labels:
                predicted[label] += 1
                correct[label] += label in expected
    return ClassifierScores(
        text_count,
        compute_scores(correct.total(), predicted.total(), support.total()),
        {name: compute_scores(correct[name], predicted[name], n) for name, n in support.items()},
    )
