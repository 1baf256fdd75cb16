"""Which settings matter, whatever the shape of their effect: a peak, a cliff, or one that depends on another."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qsweep.analysis.runs import Run, Scale
from qsweep.analysis.stats.comparable import comparable_scores
from qsweep.analysis.stats.copies import originals
from qsweep.analysis.study import Study
from qsweep.analysis.values import is_number, levels, show
from qsweep.sweeps.wording import counted

if TYPE_CHECKING:
    from qsweep.analysis.stats.forest import Effect

FEWEST_TRIALS = 15
_POINTS = 20
_GOOD = 0.2
"""Values are good if they are within this share of a curve's range from its top."""


class Curve(NamedTuple):
    """The predicted score at each value of a setting, averaged over the other settings."""

    values: list[Any]
    scores: np.ndarray
    is_sampled: bool

    @property
    def best(self) -> str:
        """The good values: for a number, the unbroken stretch around the top."""
        good = self.scores >= self.scores.max() - _GOOD * np.ptp(self.scores)
        if not self.is_sampled:
            return " or ".join(show(value) for value, is_good in zip(self.values, good, strict=True) if is_good)
        stretch = np.cumsum(~good)
        inside = np.flatnonzero(good & (stretch == stretch[self.scores.argmax()]))
        return " to ".join(dict.fromkeys(_rounded(self.values[place], self.values) for place in inside[[0, -1]]))


@dataclass
class Importance:
    """With no `effects` there was no fit, and `remarks` say why."""

    trials: int
    budget: int | None
    remarks: list[str]
    r2: float = 0.0
    predicts: bool = False
    effects: dict[str, Effect] = field(default_factory=dict)
    """The largest first."""
    curves: dict[str, Curve] = field(default_factory=dict)
    interactions: dict[tuple[str, str], float] = field(default_factory=dict)

    def partners(self, name: str) -> list[str]:
        return [other for pair in self.interactions if name in pair for other in pair if other != name]

    def best(self, name: str) -> str | None:
        """None unless the setting clearly matters, and by itself: a curve averages an interaction away."""
        if not self.effects[name].is_clear:
            return None
        joint = sum(share for pair, share in self.interactions.items() if name in pair)
        return self.curves[name].best if joint < self.effects[name].share / 2 else None

    @property
    def quality(self) -> str:
        if not self.predicts:
            return f"The model does not predict held-out trials clearly better than their mean (R² {self.r2:z.2f})."
        return f"The model predicts {self.r2:.0%} of the variance of held-out trials."


def importance(study: Study, env: str) -> Importance:
    """Each configuration enters once, as its mean over seeds."""
    scores, _, budget, remarks = comparable_scores(study, study.by_env[env])
    by_point = defaultdict(list)
    for run in scores:
        by_point[tuple(study.varied(run).values())].append(run)
    trials = list(by_point.values())
    values = {name: [study.setting(own[0], name) for own in trials] for name in study.factors}
    values = {name: own for name, own in values.items() if len(set(own)) > 1}
    means = np.array([np.mean([scores[run] for run in own]) for own in trials])
    groups = _groups(trials)
    result = Importance(len(trials), budget, remarks)
    if (distinct := len(set(groups))) < FEWEST_TRIALS:
        few = f"it takes {FEWEST_TRIALS} distinct configurations, not {distinct:,}"
        result.remarks.insert(0, f"No fit: to hold some out, {few}. For a small grid, use qsweep glm.")
    elif not np.ptp(means):
        result.remarks.insert(0, f"No fit: every score is {show(float(means[0]))}.")
    else:
        _fit(result, values, study.scales, means, groups)
        if copies := len(trials) - distinct:
            result.remarks.append(f"Held out together with their originals: {counted(copies, 'copied configuration')}.")
    return result


def _groups(trials: Sequence[list[Run]]) -> np.ndarray:
    original = originals([run for own in trials for run in own])
    numbers: dict[frozenset[Run], int] = {}
    return np.array([numbers.setdefault(frozenset(original[run] for run in own), len(numbers)) for own in trials], int)


def _fit(
    result: Importance, values: dict[str, list[Any]], scales: dict[str, Scale], means: np.ndarray, groups: np.ndarray
) -> None:
    from qsweep.analysis.stats.forest import Forest  # scikit-learn takes a second to load

    names = list(values)
    axes = [_axis(values[name], scales.get(name)) for name in names]
    forest = Forest(np.column_stack([axis.places for axis in axes]), means, groups)
    result.r2, result.predicts = forest.r2, forest.predicts
    result.effects = dict(sorted(zip(names, forest.effects, strict=True), key=lambda item: -item[1].share))
    for column, (name, axis) in enumerate(zip(names, axes, strict=True)):
        result.curves[name] = Curve(axis.values, forest.curve(column, axis.grid), axis.is_sampled)
    result.interactions = {(names[a], names[b]): share for (a, b), share in forest.interactions().items()}


class _Axis(NamedTuple):
    places: np.ndarray
    """Of the trials, as numbers for the forest."""
    grid: np.ndarray
    values: list[Any]
    """What the places of the grid stand for."""
    is_sampled: bool


def _axis(values: list[Any], scale: Scale | None) -> _Axis:
    def is_inside(value: Any) -> bool:
        return scale is not None and is_number(value) and (value > 0 or not scale.log)

    if scale is None or len({value for value in values if is_inside(value)}) < 2:
        order = {level: place for place, level in enumerate(levels(values))}
        return _Axis(np.array([order[value] for value in values]), np.arange(len(order)), list(order), False)
    inside = [scale.place(value) for value in values if is_inside(value)]
    grid = np.linspace(min(inside), max(inside), _POINTS)
    points = [scale.value(place) for place in grid.tolist()]
    if all(isinstance(value, int) for value in values if is_inside(value)):
        points = [round(point) for point in points]
    # Where the setting does not apply, its trials stand well apart from the range.
    return _Axis(np.array([scale.place(v) if is_inside(v) else grid[0] - 1 for v in values]), grid, points, True)


def _rounded(value: float, values: Sequence[float]) -> str:
    """With the fewest digits, from two, that tell a curve's points apart."""
    digits = next((n for n in range(2, 8) if len({f"{own:.{n}g}" for own in values}) == len(set(values))), 8)
    return show(float(f"{value:.{digits}g}"))
