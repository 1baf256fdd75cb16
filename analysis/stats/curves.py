"""Learning curves: smoothed for each run, and gathered over seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qsweep.analysis.runs import Kind, Run, readable_logs

ROLLING_SHARE = 0.05


class Band(NamedTuple):
    """The mean and the range of some seeds' curves."""

    positions: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def rolling(values: np.ndarray) -> np.ndarray:
    """The mean of each value and those before it, over 5% of all values."""
    window = max(1, round(ROLLING_SHARE * len(values)))
    totals = np.concatenate([[0], np.cumsum(values)])
    ends = np.arange(1, len(values) + 1)
    starts = np.maximum(ends - window, 0)
    return (totals[ends] - totals[starts]) / (ends - starts)


def band(runs: Sequence[Run], kind: Kind, column: int = 1, points: int = 200) -> Band | None:
    """Test phases are means already, and are not smoothed. The band ends with its shortest run: none drops out."""
    curves, ends = [], []
    for run, log in zip(runs, readable_logs(runs, kind), strict=True):
        if len(log := log[np.isfinite(log[:, column])]):
            curves.append((log[:, 0], log[:, column] if kind == "evaluations" else rolling(log[:, column])))
            ends.append(log[-1, 0] if len(runs) == 1 else max(log[-1, 0], run.position))
    if not curves:
        return None
    positions = np.unique(np.concatenate([x for x, _ in curves]))
    positions = positions[positions <= min(ends)]
    if len(positions) > points:
        positions = np.linspace(positions[0], positions[-1], points)
    values = np.array([np.interp(positions, x, y) for x, y in curves])
    return Band(positions, values.mean(axis=0), values.min(axis=0), values.max(axis=0))
