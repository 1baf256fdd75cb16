"""A Gaussian process over one variant's space, by which a trial's few seeds are helped by its neighbours'.

It models the rank of each run among all runs, so neither the size of the rewards nor one collapse can sway it. Its
kernel is fixed: a search has too few runs to fit one. `benchmarks/searches.py` measures the constants.
"""

import bisect
import math
import statistics
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from qsweep.sweeps.search import ranking
from qsweep.sweeps.search.state import Tier
from qsweep.sweeps.search.trial import Trial
from qsweep.sweeps.spec.dimensions import Dimension, Range, identity
from qsweep.sweeps.spec.space import Point
from qsweep.sweeps.spec.variants import Space, varies

# Variances, where that of the ranks is 1: of each setting's own effect, of their joint effect, and of a trial's own.
_ADDITIVE, _JOINT, _OWN = 1.0, 0.4, 0.07
_ADDITIVE_SCALE, _JOINT_SCALE = 0.5, 1.5  # where a setting's whole range is 1
_LUCK, _LUCK_SEEDS = 0.3, 3  # the variance between a trial's seeds, as if known from that many before the search
_THRIFT = 0.25  # under a time limit, what it takes off a rank to cost e times as much
_COST_NOISE = 0.02  # the variance of the logarithm of a run's CPU time
_MOST_TRIALS = 200  # in the model, whose cost grows with their cube


class Belief(NamedTuple):
    """Of a configuration's mean rank: a standard deviation to either side, and `high` less a charge for its cost."""

    low: float
    high: float
    promise: float


class Surrogate:
    def __init__(self, space: Space, is_timed: bool) -> None:
        """`is_timed`: a dearer configuration must promise more, since it leaves time for fewer others."""
        self.space = {name: values for name, values in space.items() if varies(values)}
        self._thrift = _THRIFT * is_timed
        self._is_ordered = np.array([_is_ordered(values) for values in self.space.values()], bool)
        self._levels = {name: _levels(own) for name, own in self.space.items() if not isinstance(own, Range)}
        self._places: dict[Trial, list[float]] = {}

    def of_trials(self, trials: Collection[Trial]) -> dict[Trial, Belief]:
        """Of those in the model that have results."""
        if not (known := _modelled(trials)):
            return {}
        return {trial: belief for trial, belief in zip(known, self._beliefs(known), strict=True) if trial.results}

    def of_points(self, trials: Collection[Trial], points: Sequence[Point]) -> list[Belief]:
        """Of points that were not tried. Some trial must have results."""
        return self._beliefs(_modelled(trials), np.array([self.place(point) for point in points]))

    def place(self, point: Point) -> list[float]:
        """From 0 to 1 along each setting. A value outside the space, as the recipe's may be, lies near it."""
        return [self._along(name, point[name]) for name in self.space]

    def _along(self, name: str, value: Any) -> float:
        values = self.space[name]
        if not isinstance(values, Range):
            return self._levels[name].get(identity(value), 0.5)
        if not isinstance(value, int | float):
            return 0.5
        low, at, high = values.low, min(max(value, values.low), values.high), values.high
        return math.log(at / low) / math.log(high / low) if values.log else (at - low) / (high - low)

    def _beliefs(self, known: list[Trial], untried: np.ndarray | None = None) -> list[Belief]:
        for trial in known:
            if trial not in self._places:
                self._places[trial] = self.place(trial.values_of(self.space))
        places, ranks = np.array([self._places[trial] for trial in known]), _ranks(known)
        seeds, means = np.array([len(own) for own in ranks]), np.array([statistics.fmean(own) for own in ranks])
        squares = sum((rank - mean) ** 2 for own, mean in zip(ranks, means.tolist(), strict=True) for rank in own)
        luck = (_LUCK_SEEDS * _LUCK + squares) / (_LUCK_SEEDS + (seeds - 1).sum())
        among = self._covariance(places, places) + _OWN * np.eye(len(known))
        across = among if untried is None else self._covariance(places, untried)
        weights = np.linalg.solve(among + np.diag(luck / seeds), across)
        mean = means.mean() + (means - means.mean()) @ weights
        deviation = np.sqrt(np.maximum(0, among[0, 0] - (across * weights).sum(axis=0)))
        promise = mean + deviation
        if self._thrift and (timed := [place for place, trial in enumerate(known) if trial.cpu_seconds]):
            costs = np.log([known[place].cpu_seconds for place in timed])
            noisy = among[np.ix_(timed, timed)] + _COST_NOISE * np.eye(len(timed))
            promise = promise - self._thrift * np.linalg.solve(noisy, costs - costs.mean()) @ across[timed]
        return [Belief(*row) for row in np.stack([mean - deviation, mean + deviation, promise], axis=1).tolist()]

    def _covariance(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """A sum of squared exponentials, one for each setting, and a Matérn 5/2 over all."""
        gaps = left[:, None] - right[None]
        squares = np.where(self._is_ordered, gaps**2, gaps != 0)
        additive = np.exp(-squares / (2 * _ADDITIVE_SCALE**2)).sum(axis=2) / max(1, len(self.space))
        distance = np.sqrt(5 * squares.sum(axis=2)) / _JOINT_SCALE
        return _ADDITIVE * additive + _JOINT * (1 + distance + distance**2 / 3) * np.exp(-distance)


def _is_ordered(values: Dimension) -> bool:
    return isinstance(values, Range) or all(isinstance(value, int | float) for value in values)


def _levels(values: list[Any]) -> dict[str, float]:
    values = sorted(values) if _is_ordered(values) else values
    return {identity(value): place / (len(values) - 1) for place, value in enumerate(values)}


def _outcomes(trial: Trial) -> list[tuple[float, ...]]:
    """What its runs rank by: finished ones first, then a pruned trial by its rung and score, and then a lost one."""
    if results := trial.results:
        return [(2, score) for score in results]
    if rung := trial.pruned_at:
        return [(1, *rung)]
    return [(0,)] if trial.tier == Tier.LOST else []


def _modelled(trials: Collection[Trial]) -> list[Trial]:
    """Those with an outcome. Of too many, the best and the newest."""
    known = [trial for trial in trials if _outcomes(trial)]
    if len(known) <= _MOST_TRIALS:
        return known
    return list(dict.fromkeys([*ranking.by_search(known)[: _MOST_TRIALS // 2], *reversed(known)]))[:_MOST_TRIALS]


def _ranks(trials: list[Trial]) -> list[list[float]]:
    """Of each trial's runs, with mean 0 and, but for ties, variance 1."""
    outcomes = [_outcomes(trial) for trial in trials]
    pool = sorted(outcome for own in outcomes for outcome in own)
    return [[math.sqrt(12) * (quantile(pool, outcome) - 0.5) for outcome in own] for own in outcomes]


def quantile(pool: Sequence[Any], value: Any) -> float:
    """Of a value in a sorted pool. Ties share the middle of their places."""
    return (bisect.bisect_left(pool, value) + bisect.bisect_right(pool, value)) / 2 / max(1, len(pool))
