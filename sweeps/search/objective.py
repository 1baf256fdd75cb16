"""The measures that a run can be scored by. Search, scheduler and analysis all use these."""

import math
from collections.abc import Iterable

import numpy as np

MEASURES = {
    "second-half": "mean return of the second half of the training episodes",
    "auc": "area under the learning curve: mean return, each episode weighted by its length",
    "evaluation": "mean return of the last test phase",
    "best-evaluation": "mean return of the best test phase",
}


def second_half(returns: np.ndarray) -> np.ndarray:
    return returns[len(returns) // 2 :]


def score(
    measure: str, episodes: np.ndarray, evaluations: np.ndarray, until: float = math.inf, learns: bool = True
) -> float | None:
    """One run's score as it stood after `until` updates, or None if nothing had been measured by then.

    `episodes` is (n, 3) and `evaluations` (m, 3), with the columns of their files. A player that does not learn has
    no curve, so under every measure it scores the mean of all its episodes.
    """
    _, returns, lengths = episodes[: np.searchsorted(episodes[:, 0], until, side="right")].T
    if not learns:
        return _mean(returns)
    if measure == "second-half":
        return _mean(second_half(returns))
    if measure == "auc":
        return _mean(returns, lengths)
    tests = evaluations[evaluations[:, 0] <= until, 1]
    if measure == "evaluation":
        return _mean(tests[-1:])
    if measure == "best-evaluation":
        return _mean(np.sort(tests)[-1:])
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
