"""A run's score, from its logs. The workers, ASHA and the analysis all use this."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from qsweep.sweeps.spec.measures import MEASURES

NO_LOG = np.empty((0, 3))


class Logs(NamedTuple):
    """Each is (n, 3), and its first column is the position in the run, ascending."""

    episodes: np.ndarray = NO_LOG  # position, return, length
    evaluations: np.ndarray = NO_LOG  # position, mean return, episodes
    running: np.ndarray = NO_LOG  # position, and the return and length of the episode that was running there

    def counted(self, until: float = math.inf) -> Logs:
        """What counts at position `until`.

        An agent that has stopped losing ends no more episodes, and would be scored on its early failures. So an
        unfinished episode that is longer than all others together counts, with its return so far.
        """
        episodes, evaluations, running = (log[: np.searchsorted(log[:, 0], until, side="right")] for log in self)
        still_running = len(running) and not (len(episodes) and episodes[-1, 0] > running[-1, 0])
        if still_running and running[-1, 2] > episodes[:, 2].sum():
            episodes = np.concatenate([episodes, running[-1:]])
        return Logs(episodes, evaluations)

    def next_test(self, position: float) -> float:
        """The position of the first test phase at or past `position`, or if there is none, `position` itself.

        A user's trainer reports when it likes, so that is the report by which it is judged at `position`.
        """
        later = self.evaluations[np.searchsorted(self.evaluations[:, 0], position) :]
        return float(later[0, 0]) if len(later) else position


def second_half(returns: np.ndarray) -> np.ndarray:
    return returns[len(returns) // 2 :]


def score(measure: str, logs: Logs, until: float = math.inf, learns: bool = True) -> float | None:
    """One run's score as it stood at position `until`, or None if nothing had been measured by then.

    A player that does not learn has no curve, so under every measure it scores the mean of all its episodes.
    """
    episodes, evaluations, _ = logs.counted(until)
    _, returns, lengths = episodes.T
    if not learns:
        return _mean(returns)
    if measure == "second-half":
        return _mean(second_half(returns))
    if measure == "auc":
        return _mean(returns, lengths)
    if measure == "evaluation":
        return _mean(evaluations[-1:, 1])
    if measure == "best-evaluation":
        return _mean(np.sort(evaluations[:, 1])[-1:])
    raise ValueError(f"unknown objective {measure!r}; choose from {', '.join(MEASURES)}")


def mean_over_seeds(scores: Iterable[float | None]) -> float | None:
    """None unless every seed has a score, so that a configuration cannot gain by losing one."""
    scores = list(scores)
    known = [score for score in scores if score is not None]
    return math.fsum(known) / len(known) if known and len(known) == len(scores) else None


def _mean(values: np.ndarray, weights: np.ndarray | None = None) -> float | None:
    if not len(values):
        return None
    mean = float(values.mean() if weights is None else np.average(values, weights=weights))
    return mean if math.isfinite(mean) else None
