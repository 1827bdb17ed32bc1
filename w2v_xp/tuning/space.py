"""The search space: which options are searched, their ranges, and the first trials."""

import math
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager

from w2v_xp.errors import import_extra

type TrialOptions = dict[str, float]

SEARCHED_OPTIONS = ("sg", "alpha", "window", "sample", "ns_exponent", "negative", "epochs")
COMPILE_TIME_OPTIONS = ("sg", "negative")  # each combination needs its own kernel
SAMPLES = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 1e-2, 0.0)
NEGATIVES = (5, 15)
MAX_EPOCHS = 100

# The trials after the defaults: skip-gram, then options that often suit items or text. Each has
# a multiplier of the default `epochs`, which depends on the corpus, and its other overrides.
INITIAL_TRIALS: list[tuple[int, TrialOptions]] = [
    (1, {"sg": 1}),
    (2, {"sg": 1, "window": 10, "ns_exponent": 0.0}),
    (2, {"sg": 1, "window": 3, "sample": 0.0, "ns_exponent": 0.4}),
    (3, {"sg": 0, "window": 10}),
]
RANDOM_TRIAL_COUNT = 3  # after those, before TPE uses the results


class SearchSpace:
    """Proposes values for the options that are not `fixed`. The first proposal is `defaults`."""

    def __init__(self, defaults: TrialOptions, fixed: Container[str], seed: int | None) -> None:
        self.optuna = optuna = import_extra("optuna", "tune")
        distributions = optuna.distributions
        self.defaults, alpha = defaults, defaults["alpha"] or 1e-3
        # From the strongest subsampling to none, so that adjacent indices are similar.
        self.samples = sorted({*SAMPLES, defaults["sample"]}, key=lambda value: value or math.inf)
        max_epochs = max(MAX_EPOCHS, defaults["epochs"])
        ranges = {
            "sg": distributions.CategoricalDistribution([0, 1]),
            "alpha": distributions.FloatDistribution(alpha / 4, alpha * 4, log=True),
            "window": distributions.IntDistribution(1, 50, log=True),
            "sample": distributions.IntDistribution(0, len(self.samples) - 1),
            "ns_exponent": distributions.FloatDistribution(-1, 1),
            "negative": distributions.CategoricalDistribution(NEGATIVES),
            "epochs": distributions.IntDistribution(2, max_epochs, log=True),
        }
        self.ranges = {name: ranges[name] for name in SEARCHED_OPTIONS if name not in fixed}
        initial = [defaults] + [
            defaults | overrides | {"epochs": min(max_epochs, multiplier * defaults["epochs"])}
            for multiplier, overrides in INITIAL_TRIALS
        ]
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=len(initial) + RANDOM_TRIAL_COUNT, seed=seed and seed % 2**32
        )
        with self._suppress_info_logs():
            self.study = optuna.create_study(direction="maximize", sampler=sampler)
            for options in initial:
                self.study.enqueue_trial(self._encode_options(options), skip_if_exists=True)

    def ask(self) -> TrialOptions:
        """Return the next options to try."""
        self._pending_trial = self.study.ask(self.ranges)
        params = self._pending_trial.params
        return {name: self._decode_param(name, params[name]) for name in self.ranges}

    def tell(self, score: float | None) -> None:
        """Report the score of the last proposal. None ranks below any score."""
        state = self.optuna.trial.TrialState.PRUNED if score is None else None
        with self._suppress_info_logs():
            self.study.tell(self._pending_trial, score, state)

    def _encode_options(self, options: Mapping[str, float]) -> TrialOptions:
        params = {**options, "sample": self.samples.index(options["sample"])}
        return {name: params[name] for name in self.ranges}

    def _decode_param(self, name: str, value: float) -> float:
        """Round sampled floats, so that they are easy to type. Defaults stay exact."""
        if name == "sample":
            return self.samples[int(value)]
        if value == self.defaults[name]:
            return self.defaults[name]
        if name == "alpha":
            return float(f"{value:.3g}")
        return round(value, 2) + 0.0 if name == "ns_exponent" else int(value)

    @contextmanager
    def _suppress_info_logs(self) -> Iterator[None]:
        verbosity = self.optuna.logging.get_verbosity()
        self.optuna.logging.set_verbosity(self.optuna.logging.WARNING)
        try:
            yield
        finally:
            self.optuna.logging.set_verbosity(verbosity)
