"""The aggregates against scipy's, and how often their intervals hold the truth. With `-s`, the drill prints that."""

import numpy as np
import pytest
from scipy import stats

from qsweep.analysis.stats.bootstrap import improvement, iqm, percentiles, profile, resample


@pytest.mark.parametrize(("games", "seeds"), [(1, 3), (3, 3), (5, 2), (26, 10)])
def test_the_estimates_are_scipys(games, seeds):
    rng = np.random.default_rng(0)
    ours, theirs = rng.normal(size=(2, games, seeds)).round(1)  # with ties
    weights = resample([seeds] * games, 1, rng)
    assert iqm(ours.ravel(), weights)[0] == pytest.approx(stats.trim_mean(ours, 0.25, axis=None))
    assert profile(ours.ravel(), weights, np.array([0.0]))[0] == pytest.approx(np.mean(ours > 0))
    wins = stats.mannwhitneyu(ours, theirs, axis=1).statistic
    assert improvement(ours, weights, theirs, weights)[0] == pytest.approx(wins.mean() / seeds**2)


def test_the_interval_is_scipys_for_games_resampled_apart():
    rng = np.random.default_rng(0)
    scores = rng.lognormal(np.arange(4)[:, None] / 2, 0.5, (4, 6))
    expected = stats.bootstrap(
        scores,
        lambda *games, axis: stats.trim_mean(np.concatenate(games, axis), 0.25, axis),
        method="percentile",
        rng=1,
    ).confidence_interval
    _, low, high = percentiles(iqm(scores.ravel(), resample([6] * 4, 10_000, rng)))
    assert (low, high) == pytest.approx(tuple(expected), abs=0.04 * (high - low))


def test_a_game_with_more_seeds_weighs_no_more():
    scores, weights = np.array([0.0] * 2 + [1.0] * 10), resample([2, 10], 1, np.random.default_rng(0))
    assert (weights @ scores)[0] == iqm(scores, weights)[0] == pytest.approx(0.5)


def coverage(games, seeds, studies):
    """Of the IQM, the mean and the improvement. One run in seven fails, and a game's others are normal."""
    rng = np.random.default_rng(0)
    centres = np.linspace(0.3, 0.9, games)[:, None]

    def draw(count, gain):
        return np.where(rng.random((games, count)) < 1 / 7, 0.1, 1) * rng.normal(centres + gain, 0.15, (games, count))

    ours, theirs = draw(200_000, 0.1), draw(200_000, 0)
    truths = np.array([stats.trim_mean(ours, 0.25, axis=None), ours.mean(), np.mean(ours > theirs)])
    held = []
    for _ in range(studies):
        ours, theirs = draw(seeds, 0.1), draw(seeds, 0)
        own, other = (resample([seeds] * games, 1000, rng) for _ in range(2))
        values = [iqm(ours.ravel(), own), own @ ours.ravel(), improvement(ours, own, theirs, other)]
        _, low, high = percentiles(np.column_stack(values))
        held.append((low <= truths) & (truths <= high))
    return np.mean(held, axis=0)


@pytest.mark.drill
@pytest.mark.parametrize("games", [4, 26])
def test_coverage(games):
    few, enough = coverage(games, 3, 1000), coverage(games, 10, 1000)
    print(f"\n{games} games; IQM, mean, improvement: {few} with 3 seeds, and {enough} with 10")
    assert few.max() < 0.95 - 3 * 0.007, "three seeds need no footnote"  # three standard errors short
    assert enough.min() > 0.9
