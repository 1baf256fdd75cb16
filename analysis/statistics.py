"""What can be said of a few seeds' scores."""

from collections.abc import Sequence

import numpy as np

LEVEL = 0.95


def interval(scores: np.ndarray) -> tuple[float, float] | tuple[None, None]:
    """Student's interval for the mean. A bootstrap of three seeds would cover the truth far less often."""
    if len(scores) < 2:
        return None, None
    from scipy.special import stdtrit  # a third of a table's time, which one by run need not pay

    half = stdtrit(len(scores) - 1, (1 + LEVEL) / 2) * scores.std(ddof=1) / len(scores) ** 0.5
    return float(scores.mean() - half), float(scores.mean() + half)


def iqm(scores: np.ndarray) -> float:
    """The mean of the middle half. A score that straddles a quartile counts in part, so three seeds are trimmed too."""
    edges = np.clip(np.linspace(0, 1, len(scores) + 1), 0.25, 0.75)
    return float(np.sort(scores) @ np.diff(edges) * 2)


def p_value(a: np.ndarray, b: np.ndarray) -> float | None:
    """Welch's two-sided test of equal means. A single score borrows the other side's variance."""
    spread = [side for side in (a, b) if len(side) > 1]
    if not spread:
        return None
    if len(spread) == 1:
        variance, freedom = spread[0].var(ddof=1) * (1 / len(a) + 1 / len(b)), len(spread[0]) - 1.0
    else:
        va, vb = a.var(ddof=1) / len(a), b.var(ddof=1) / len(b)
        variance = va + vb
        freedom = variance**2 / (va**2 / (len(a) - 1) + vb**2 / (len(b) - 1)) if variance else 1.0
    from scipy.special import stdtr

    gap = abs(a.mean() - b.mean())
    return float(2 * stdtr(freedom, -gap / variance**0.5)) if variance else float(gap == 0)


def ties(first: np.ndarray, others: Sequence[np.ndarray]) -> list[bool | None]:
    """For each of `others`, whether it cannot be told from `first`; None where there is no test.

    The first is the luckiest of many, so plain tests would tell too many apart. Benjamini and Hochberg's
    correction is strict when few rows differ, and costs little when many do.
    """
    tests = [p_value(first, other) for other in others]
    ordered = np.sort([p for p in tests if p is not None])
    passed = ordered[ordered <= (1 - LEVEL) * np.arange(1, len(ordered) + 1) / len(ordered)]
    return [None if p is None else bool(p > passed.max(initial=-1.0)) for p in tests]


def rank_correlation(pairs: Sequence[tuple[float, float]]) -> float | None:
    """Spearman's, with tied values sharing their mean rank. Importing scipy.stats for it would cost a second."""
    sides = np.array(pairs).reshape(-1, 2).T
    if len(pairs) < 3 or not np.ptp(sides, axis=1).all():
        return None
    ranks = [sum(np.searchsorted(np.sort(side), side, end) for end in ("left", "right")) for side in sides]
    return float(np.corrcoef(ranks)[0, 1])
