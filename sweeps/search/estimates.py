"""What the finished seeds of trials say of their true means, where some have had more seeds than others."""

import math
import statistics
from collections.abc import Iterable
from typing import NamedTuple

from qsweep.sweeps.search.state import TrialState

_PRIOR_SEEDS = 3  # the weight of all trials' variance in one trial's, as if from that many seeds


class Estimate(NamedTuple):
    mean: float
    error: float  # the standard error of that mean
    seeds: int

    @property
    def low(self) -> float:
        return self.mean - self.error


def estimates[T: TrialState](trials: Iterable[T]) -> dict[T, Estimate]:
    """Of each trial that has results. A few seeds say little of a variance, so each borrows from the others'."""
    results = {trial: scores for trial in trials if (scores := trial.results)}
    means = {trial: math.fsum(scores) / len(scores) for trial, scores in results.items()}
    squares = {trial: math.fsum((score - means[trial]) ** 2 for score in results[trial]) for trial in results}
    if repeats := sum(len(scores) - 1 for scores in results.values()):
        pooled = math.fsum(squares.values()) / repeats
    else:  # for all that is known, the trials differ by luck alone
        pooled = statistics.variance(means.values()) if len(means) > 1 else 0.0
    found = {}
    for trial, scores in results.items():
        variance = (_PRIOR_SEEDS * pooled + squares[trial]) / (_PRIOR_SEEDS + len(scores) - 1)
        found[trial] = Estimate(means[trial], math.sqrt(variance / len(scores)), len(scores))
    return found
