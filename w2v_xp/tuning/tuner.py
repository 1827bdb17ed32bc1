"""`tune`: from a corpus and a time limit to the best model that was found."""

import logging
import math
import os
import time as clock
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from w2v_xp.config import check_non_negative, check_positive_int
from w2v_xp.corpus.corpus import check_not_empty, scan_corpus
from w2v_xp.corpus.events.log import EventLog
from w2v_xp.corpus.readers.sources import Source, get_preprocessing_config
from w2v_xp.errors import OptionError, import_extra
from w2v_xp.recommendation.feature_sources import read_item_features
from w2v_xp.system.files import PathLike
from w2v_xp.training.corpus_cache import select_source
from w2v_xp.tuning.objectives import (
    Objective,
    Score,
    create_hit_rate_objective,
    create_recommendation_objective,
    create_test_set_objective,
)
from w2v_xp.tuning.space import SEARCHED_OPTIONS
from w2v_xp.tuning.trials import Search, Trial
from w2v_xp.vectors.evaluation import EvaluationDataset
from w2v_xp.word2vec import Word2Vec

logger = logging.getLogger("w2v_xp")


@dataclass(frozen=True)
class Tuned:
    """The result of `tune`.

    Attributes:
        model: The best model.
        best: Its trial. `best.options`, with the fixed options, reproduce it.
        trials: All trials, in order. The first has the defaults.
        measure: The name of the score.
        unseen_default: The defaults' score on the test split (unused in the search), or None.
        unseen_best: The best trial's score on the test split, or None.
        interrupted: Whether Ctrl-C ended the search. `model` is then the trial's model, which
            was not trained on any held-out items.
    """

    model: Word2Vec
    best: Trial
    trials: list[Trial]
    measure: str
    unseen_default: float | None
    unseen_best: float | None
    interrupted: bool

    @property
    def gain(self) -> float | None:
        """The relative gain in test score, such as 0.4; None unless the defaults scored > 0."""
        if self.unseen_best is None or not (baseline := self.unseen_default or 0) > 0:
            return None
        return self.unseen_best / baseline - 1


def tune(
    sentences: Source | None = None,
    corpus_file: PathLike | Iterable[PathLike] | None = None,
    *,
    time: float = 120,
    trials: int | None = None,
    evaluate: PathLike | Iterable[PathLike] = (),
    score: Score | None = None,
    unseen_score: Score | None = None,
    model_class: type[Word2Vec] = Word2Vec,
    on_trial: Callable[[Trial], object] | None = None,
    **options: Any,
) -> Tuned:
    """Search for the best options for a corpus, and train with them. Needs the `tune` extra.

    It searches `sg`, `alpha`, `window`, `sample`, `ns_exponent`, `negative` and `epochs`, starting
    with the defaults. The corpus is read once. Ctrl-C returns the best so far.

    By default the score is the hit rate at 10 on the held-out last items of some sequences: that
    of `recommend` for an `EventLog`, and otherwise that of the previous item's neighbours.
    Other last items are the test split, and the best trial is then retrained on the whole corpus.

    Args:
        sentences: What `Word2Vec` takes, such as lists of tokens or an `EventLog`.
        corpus_file: Or text files.
        time: The time limit in seconds. The first trial always finishes, even if it exceeds that.
        trials: The maximum number of trials.
        evaluate: Files of rated pairs or analogies. The score is their mean on half of each.
        score: Or a function of a model, to maximize.
        unseen_score: With `score`, a second function that measures the gain on other data.
        model_class: `Word2Vec`, or `FastText`.
        on_trial: Called with each `Trial` as it ends; by default it is logged.
        **options: Options of the model, which are not searched.

    Returns:
        The best model, the trials and the gain.

    Raises:
        OptionError: An option is invalid, or nothing is left to search.
        CorpusError: The corpus has too few sequences to hold any out.

    Example:
        >>> walks = [[(start + step) % 40 for step in range(6)] for start in range(400)]
        >>> tuned = tune(walks, trials=2, sg=0, negative=5, sample=0)
        >>> len(tuned.trials), sorted(tuned.best.options)
        (2, ['alpha', 'epochs', 'ns_exponent', 'window'])
    """
    deadline = clock.monotonic() + (time := check_non_negative("time", time))
    max_trials = math.inf if trials is None else check_positive_int("trials", trials)
    paths = [evaluate] if isinstance(evaluate, str | os.PathLike) else list(evaluate)
    if score and paths:
        raise OptionError("pass either evaluate or score, not both")
    if unseen_score and not score:
        raise OptionError("unseen_score needs score")
    _check_options(options)
    import_extra("optuna", "tune")
    if options.get("item_features") is not None:  # so that no trial reads the file again
        options["item_features"] = read_item_features(options["item_features"])
    test_sets, untrained = [EvaluationDataset(path) for path in paths], model_class(**options)
    source = select_source(sentences, corpus_file)
    if isinstance(source, EventLog) and not score and not test_sets:
        objective = create_recommendation_objective(source, untrained.options.workers)
    else:
        corpus = scan_corpus(source, untrained.options.workers)
        check_not_empty(corpus.raw_vocabulary)
        if score:
            objective = Objective("score", corpus, score, unseen_score)
        elif test_sets:
            objective = create_test_set_objective(corpus, test_sets)
        else:
            objective = create_hit_rate_objective(corpus, untrained.seed)

    search = Search(model_class, options, objective, time, deadline)
    interrupted, test_score, model = False, None, None
    try:
        search.run(on_trial or _log_trial, max_trials)
        assert search.best
        test_score = objective.test_score(search.best[1]) if objective.test_score else None
        if objective.complete_corpus:
            model = search.train_model(objective.complete_corpus, search.best[0].options)
    except (KeyboardInterrupt, SystemExit):  # the command raises SystemExit on SIGTERM
        if not search.best:
            raise
        interrupted = True
        if test_score is None and objective.test_score:
            test_score = objective.test_score(search.best[1])
    if len(search.trials) == 1 < max_trials and not interrupted:
        warnings.warn(
            f"a limit of {time:g} s left no time for trials after the defaults: increase --time "
            "(time=), or tune on a part of the corpus",
            stacklevel=2,
        )
    best, model = search.best[0], model or search.best[1]
    model.wv.reading, model.progress = get_preprocessing_config(source), untrained.progress
    test_scores = search.default_test_score, test_score
    return Tuned(model, best, search.trials, objective.name, *test_scores, interrupted)


def _check_options(options: Mapping[str, object]) -> None:
    for name in ("checkpoint", "resume", "comm"):
        if options.get(name):
            raise OptionError(f"tune takes no {name}: pass it when you train with the best options")
    if not isinstance(options.get("optimizer") or "", str):
        raise OptionError("trials cannot share an optimizer object: pass its name, such as 'adam'")
    if all(options.get(name) is not None for name in SEARCHED_OPTIONS):
        raise OptionError(f"there is nothing to search: omit some of {', '.join(SEARCHED_OPTIONS)}")


def _log_trial(trial: Trial) -> None:
    result = trial.note or f"{trial.score:.4f}"
    logger.info("trial %d: %s with %s", trial.number, result, trial.options)
