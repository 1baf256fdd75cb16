"""How much each setting matters to a forest of trees, judged on trials that the forest has not seen."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import GroupKFold

from qsweep.analysis.stats.inference import LEVEL

FOLDS = 5
LEAST_SHARE = 0.02
"""Of the variance. A smaller effect is not called clear, however sure it is."""
_JOINT_PART = 0.25
"""Two settings act together if this part of the lesser one's share is joint. Trees make a little of that up."""
_TREES = 40
_KEPT = 0.6
_SHUFFLED_ROWS = 1000
_CURVE_ROWS = 60
_MOST_PAIRED = 6


class Effect(NamedTuple):
    share: float
    """Half the rise in the squared error when the setting is shuffled, over the variance. Interactions count."""
    low: float
    high: float
    p_value: float
    is_clear: bool


class _Fold(NamedTuple):
    forest: Any
    columns: np.ndarray
    held_out: np.ndarray

    def predict(self, places: np.ndarray) -> np.ndarray:
        return self.forest.predict(places[:, self.columns])


class Forest:
    """`places` has a row for each trial and a column for each setting. Trials of one group are copies."""

    def __init__(self, places: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> None:
        self._places, self._scores, self._groups = places, scores, groups
        self._rng = np.random.default_rng(0)
        splits = GroupKFold(FOLDS, shuffle=True, random_state=0).split(places, groups=groups)
        self._folds = [_Fold(*_fit(places[seen], scores[seen]), held_out) for seen, held_out in splits]
        self._errors = (self._held_out(places[None])[0] - scores) ** 2
        self.r2 = float(1 - self._errors.mean() / scores.var())
        """The share of the variance of held-out trials that it predicts."""
        self.predicts = self._test((scores - scores.mean()) ** 2 - self._errors)[-1] < 1 - LEVEL
        """Whether that is clearly above none."""
        rises = [self._test(self._rise(column) / 2) for column in range(places.shape[1])]
        corrected = stats.false_discovery_control([p for *_, p in rises], method="by")
        self.effects = [
            Effect(share, low, high, p, bool(self.predicts and p < 1 - LEVEL and share >= LEAST_SHARE))
            for (share, low, high, _), p in zip(rises, corrected.tolist(), strict=True)
        ]

    def curve(self, column: int, values: np.ndarray) -> np.ndarray:
        """Partial dependence: the mean prediction with one setting at each of `values`, and the others as tried."""
        rows = self._places[np.linspace(0, len(self._places) - 1, min(len(self._places), _CURVE_ROWS)).astype(int)]
        places = np.repeat(rows[None], len(values), axis=0)
        places[:, :, column] = values[:, None]
        flat = places.reshape(-1, rows.shape[1])
        return np.mean([fold.predict(flat).reshape(len(values), -1).mean(axis=1) for fold in self._folds], axis=0)

    def interactions(self) -> dict[tuple[int, int], float]:
        """For pairs of clear settings, the share of the variance that they explain only together (Liu and Owen)."""
        clear = [column for column, effect in enumerate(self.effects) if effect.is_clear]
        clear = sorted(clear, key=lambda column: -self.effects[column].share)[:_MOST_PAIRED]
        found = {}
        for pair in itertools.combinations(clear, 2):
            first, second = (self._shuffled(column) for column in pair)
            both = first.copy()
            both[:, :, pair[1]] = second[:, :, pair[1]]
            plain, a, b, ab = map(self._held_out, (self._places[None], first, second, both))
            share = float(np.mean((plain - a - b + ab) ** 2) / 4 / self._scores.var())
            if share >= max(LEAST_SHARE, _JOINT_PART * self.effects[pair[1]].share):
                found[pair] = share
        return found

    def _held_out(self, places: np.ndarray) -> np.ndarray:
        """(repeats, trials) predictions, each by the forest that did not see that trial."""
        predicted = np.empty(places.shape[:2])
        for fold in self._folds:
            own = places[:, fold.held_out].reshape(-1, places.shape[2])
            predicted[:, fold.held_out] = fold.predict(own).reshape(len(places), -1)
        return predicted

    def _shuffled(self, column: int) -> np.ndarray:
        repeats = math.ceil(_SHUFFLED_ROWS / len(self._places))
        places = np.repeat(self._places[None], repeats, axis=0)
        places[:, :, column] = self._rng.permuted(places[:, :, column], axis=1)
        return places

    def _rise(self, column: int) -> np.ndarray:
        if not any(column in fold.columns for fold in self._folds):
            return np.zeros(len(self._scores))
        return np.mean((self._held_out(self._shuffled(column)) - self._scores) ** 2, axis=0) - self._errors

    def _test(self, gains: np.ndarray) -> tuple[float, float, float, float]:
        """Their mean as a share of the variance, its interval, and the p-value of its being above zero."""
        gains = np.bincount(self._groups, gains) / np.bincount(self._groups) / self._scores.var()
        if np.ptp(gains) < 1e-9:
            return (mean := round(float(gains.mean()), 9)), mean, mean, float(mean <= 0)
        low, high = stats.ttest_1samp(gains, 0).confidence_interval(LEVEL)
        p = stats.ttest_1samp(gains, 0, alternative="greater").pvalue
        return float(gains.mean()), float(low), float(high), float(p)


def _fit(places: np.ndarray, scores: np.ndarray) -> tuple[Any, np.ndarray]:
    """A forest, and the columns that it reads.

    Idle settings draw splits away from the others, and hide an interaction altogether. So the least used are dropped
    in steps, and the step with the best out-of-bag score is kept.
    """
    columns, fits = np.arange(places.shape[1]), []
    while True:
        forest = ExtraTreesRegressor(_TREES, bootstrap=True, oob_score=True, random_state=0)
        fits.append((forest.fit(places[:, columns], scores), columns))
        if len(columns) <= 2:
            return max(fits, key=lambda fit: fit[0].oob_score_)
        columns = columns[np.argsort(-forest.feature_importances_)[: round(_KEPT * len(columns))]]
