"""What can be said of a few seeds' scores."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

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


def p_value(a: np.ndarray, b: np.ndarray, leverage: float = 0.0) -> float | None:
    """Welch's two-sided test of equal means. A single score borrows the other side's variance.

    Where the seeds' effects were taken out, `leverage` is the weight that each score had in its seed's effect: 1/k for
    k configurations. That shrank the variances and made them alike. With two configurations this is the paired t test.
    """
    spread = [side for side in (a, b) if len(side) > 1]
    if not spread:
        return None
    if len(spread) == 1:
        variance, freedom = spread[0].var(ddof=1) * (1 / len(a) + 1 / len(b)), len(spread[0]) - 1.0
    else:
        va, vb = a.var(ddof=1) / len(a), b.var(ddof=1) / len(b)
        variance = va + vb
        freedom = variance**2 / (va**2 / (len(a) - 1) + vb**2 / (len(b) - 1)) if variance else 1.0
    variance, freedom = variance / (1 - leverage), freedom / (1 + (leverage / (1 - leverage)) ** 2)
    from scipy.special import stdtr

    gap = 0.0 if math.isclose(a.mean(), b.mean()) else abs(a.mean() - b.mean())
    return float(2 * stdtr(freedom, -gap / variance**0.5)) if variance else float(gap == 0)


def without_seed_effects(rows: Sequence[Mapping[Hashable, float]]) -> list[tuple[np.ndarray, float]] | None:
    """Each configuration's scores less what their seeds add to all, with their leverage. A row has its scores by seed.

    None unless a two-way analysis of variance finds that seeds differ: taking out effects that are only noise would
    cost power. A seed that only one configuration ran is left out.
    """
    uses = Counter(seed for row in rows for seed in row)
    shared = [seed for seed, count in uses.items() if count > 1]
    scores = np.array([[row.get(seed, np.nan) for seed in shared] for row in rows])
    ran = ~np.isnan(scores)
    if len(shared) < 2 or not ran.any(axis=1).all():
        return None
    centred = np.nan_to_num(scores - np.nanmean(scores, axis=1, keepdims=True))
    information = np.diag(ran.sum(axis=0)) - ran.T @ (ran / ran.sum(axis=1, keepdims=True))
    effects, _, rank, _ = np.linalg.lstsq(information, centred.sum(axis=0), 1e-9)
    explained, freedom = effects @ centred.sum(axis=0), ran.sum() - len(rows) - rank
    if rank < len(shared) - 1 or freedom < 1:
        return None
    from scipy.special import fdtri

    if explained / rank <= fdtri(rank, freedom, LEVEL) * (np.sum(centred**2) - explained) / freedom:
        return None
    leverages = ran @ (1 / ran.sum(axis=0)) / ran.sum(axis=1)
    return [(row[own], leverage) for row, own, leverage in zip(scores - effects, ran, leverages, strict=True)]


def p_values(rows: Sequence[Mapping[Hashable, float]]) -> list[float | None]:
    """Of each row of scores by seed but the first, against the first."""
    (first, own), *others = without_seed_effects(rows) or [(np.array(list(row.values())), 0.0) for row in rows]
    return [p_value(first, other, (own + leverage) / 2) for other, leverage in others]


def ties(rows: Sequence[Mapping[Hashable, float]]) -> list[bool | None]:
    """For each row of scores by seed but the first, whether it cannot be told from the first; None if there is no test.

    The first is the luckiest of many, so plain tests would tell too many apart. Benjamini and Hochberg's
    correction is strict when few rows differ, and costs little when many do.
    """
    tests = p_values(rows)
    # As scipy.stats.false_discovery_control decides. Importing that would double the time of a small table.
    ordered = np.sort([p for p in tests if p is not None])
    passed = ordered[ordered <= (1 - LEVEL) * np.arange(1, len(ordered) + 1) / len(ordered)]
    return [None if p is None else bool(p > passed.max(initial=-1.0)) for p in tests]


def rank_correlation(pairs: Sequence[tuple[float, float]]) -> float | None:
    """Spearman's, where it is defined."""
    from scipy.stats import spearmanr

    sides = np.array(pairs).reshape(-1, 2).T
    if len(pairs) < 3 or not np.ptp(sides, axis=1).all():
        return None
    return float(spearmanr(*sides).statistic)
