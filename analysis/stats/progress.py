"""The learning curves of compared methods, on one axis."""

from typing import NamedTuple

import numpy as np

from qsweep.analysis.caveats import DATA_RATIO
from qsweep.analysis.runs import Kind, Run, readable_logs
from qsweep.analysis.stats.comparison import Comparison
from qsweep.analysis.stats.methods import Method
from qsweep.sweeps.search.state import Tier
from qsweep.sweeps.spec.measures import TESTED

POINTS = 25
_FEWEST_TESTS, _MOST_TESTS = 3, 100


class Progress(NamedTuple):
    kind: Kind
    unit: str
    positions: dict[str, np.ndarray]
    """For each game, evenly spaced up to its longest run."""
    scores: dict[tuple[Method, str], np.ndarray]
    """(runs, positions), and NaN where a run has no score yet or has ended."""

    @property
    def has_one_budget(self) -> bool:
        ends = [own[-1] for own in self.positions.values()]
        return max(ends) <= DATA_RATIO * min(ends)


def progress(comparison: Comparison, methods: list[Method]) -> Progress:
    """From test phases if these give the score and every run has a few, and otherwise from training episodes."""
    study = comparison.study
    groups = {
        (method, game): comparison.selections[game][method].runs for game in comparison.games for method in methods
    }
    runs = [run for own in groups.values() for run in own]
    unit = "steps" if all(run.steps is not None for run in runs) else study.unit
    kind: Kind = "episodes"
    points = POINTS
    if study.measure in TESTED and not study.window:
        tests = dict(zip(runs, map(len, readable_logs(runs, "evaluations")), strict=True))
        if all(tests[run] >= _FEWEST_TESTS or run.tier for run in runs) or any(run.is_own_trainer for run in runs):
            # Points between the test phases would cut their peaks off.
            kind, points = "evaluations", min(max(_FEWEST_TESTS, *tests.values()), _MOST_TESTS)
    reached = {run: (run.steps or 0) if unit == "steps" else run.position for run in runs}
    ends = {game: max(reached[run] for method in methods for run in groups[method, game]) for game in comparison.games}
    positions = {game: np.linspace(0, end or 1, points + 1)[1:] for game, end in ends.items()}
    logs = readable_logs(runs, kind, "steps" if unit == "steps" else None)
    scores = {
        (method, game): np.array(
            [_curve(run, next(logs), kind, positions[game], reached[run], comparison.floors[game]) for run in own]
        )
        for (method, game), own in groups.items()
    }
    return Progress(kind, unit, positions, scores)


def _curve(run: Run, log: np.ndarray, kind: Kind, positions: np.ndarray, end: int, floor: float) -> np.ndarray:
    """Episodes are averaged over the stretch before each position. A lost run stays at `floor` from where it ended."""
    x, y = log[np.isfinite(log[:, :2]).all(axis=1), :2].T
    if not len(x):
        return np.full(len(positions), floor if run.tier == Tier.LOST else np.nan)
    if kind == "episodes":
        stretches, places, counts = np.unique(
            np.searchsorted(positions[:-1], x), return_inverse=True, return_counts=True
        )
        curve = np.interp(positions, positions[stretches], np.bincount(places, y) / counts)
    else:
        curve = np.interp(positions, x, y, left=np.nan)
    return np.where(positions > end + positions[0] / 2, floor if run.tier == Tier.LOST else np.nan, curve)
