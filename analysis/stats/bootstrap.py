"""Aggregates over games with stratified bootstrap intervals, after Agarwal et al. (2021).

A resample draws each game's runs anew, with replacement. It is held as a weight for each run, so that scores are sorted
once and every aggregate is a product of matrices. Each game has the same weight, however many runs it has.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qsweep.analysis.stats.inference import LEVEL

RESAMPLES = 10_000


class Estimate(NamedTuple):
    value: float
    low: float | None
    high: float | None


def resample(sizes: Sequence[int], count: int, rng: np.random.Generator) -> np.ndarray:
    """(1 + count, runs) weights, for games with `sizes` runs each. The first row is the sample itself."""
    blocks = []
    for size in sizes:
        draws = np.vstack([np.arange(size), rng.integers(size, size=(count, size))])
        counts = np.bincount((draws + size * np.arange(count + 1)[:, None]).ravel(), minlength=draws.size)
        blocks.append(counts.reshape(draws.shape) / (size * len(sizes)))
    return np.hstack(blocks)


def iqm(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The mean of the middle half. As in scipy's `trim_mean`, the quarter at each end is rounded down to whole runs."""
    order, cut = np.argsort(scores), len(scores) // 4 / len(scores)
    edges = np.clip(weights[:, order].cumsum(axis=1), cut, 1 - cut)
    return np.diff(edges, prepend=cut) @ scores[order] / (1 - 2 * cut)


def profile(scores: np.ndarray, weights: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """(rows of weights, thresholds): the share of runs that score above each threshold."""
    return weights @ (scores[:, None] > thresholds)


def improvement(
    ours: Sequence[np.ndarray], our_weights: np.ndarray, theirs: Sequence[np.ndarray], their_weights: np.ndarray
) -> np.ndarray:
    """The chance that one of our runs beats one of theirs on a game drawn at random. A tie counts half."""
    total = np.zeros(len(our_weights))
    for a, own, b, other in zip(
        ours, _by_game(our_weights, ours), theirs, _by_game(their_weights, theirs), strict=True
    ):
        total += np.sum(own @ ((1 + np.sign(a[:, None] - b)) / 2) * other, axis=1)
    return np.clip(total * len(ours), 0, 1)


def _by_game(weights: np.ndarray, scores: Sequence[np.ndarray]) -> list[np.ndarray]:
    return np.split(weights, np.cumsum([len(own) for own in scores])[:-1], axis=1)


def percentiles(values: np.ndarray) -> np.ndarray:
    """The value on the sample and the ends of its percentile interval, given a row for each row of weights."""
    return np.array([values[0], *np.quantile(values[1:], [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)])
