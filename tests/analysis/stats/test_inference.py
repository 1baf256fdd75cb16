import numpy as np
import pytest
from scipy import stats

from qsweep.analysis.stats.inference import interval, iqm, p_value, rank_correlation, ties, without_seed_effects


@pytest.mark.parametrize("seeds", [3, 10])
def test_intervals_cover_the_truth_95_times_in_100(seeds):
    intervals = np.array([interval(scores) for scores in np.random.default_rng(0).normal(70, 9, (4000, seeds))])
    assert np.mean((intervals[:, 0] < 70) & (intervals[:, 1] > 70)) == pytest.approx(0.95, abs=0.012)


def test_one_seed_gives_no_interval_and_no_test():
    assert interval(np.array([1.0])) == (None, None)
    assert ties([{0: 9.0}, {0: 1.0}]) == [None]


def test_the_formulas_agree_with_scipy():
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 1, 8), rng.normal(1, 3, 8).round()
    assert iqm(a) == pytest.approx(stats.trim_mean(a, 0.25))
    assert p_value(a, b[:3]) == pytest.approx(stats.ttest_ind(a, b[:3], equal_var=False).pvalue)
    assert p_value(a, b[:1]) == pytest.approx(stats.ttest_ind(a, b[:1]).pvalue)
    assert rank_correlation(list(zip(a, b, strict=True))) == pytest.approx(stats.spearmanr(a, b).statistic)


def test_the_correction_for_many_rows_agrees_with_scipy():
    rows = np.random.default_rng(0).normal(np.linspace(4, 0, 30), 1, (4, 30)).T
    tests = stats.ttest_ind(rows[:1], rows[1:], axis=1, equal_var=False).pvalue
    expected = (stats.false_discovery_control(tests) > 0.05).tolist()
    assert ties([{(place, seed): x for seed, x in enumerate(row)} for place, row in enumerate(rows)]) == expected
    assert expected != (tests > 0.05).tolist()


def test_two_configurations_whose_seeds_differ_get_the_paired_test():
    rows = np.array([[10.0, 21, 33, 39], [9, 19, 30, 38]])
    (a, leverage), (b, _) = without_seed_effects([dict(enumerate(row)) for row in rows])
    assert p_value(a, b, leverage) == pytest.approx(stats.ttest_rel(*rows).pvalue)
    assert without_seed_effects([dict(enumerate(rows[0])), dict(enumerate(rows[1, ::-1]))]) is None


def test_the_iqm_of_three_seeds_discounts_the_outer_two():
    assert iqm(np.array([0.0, 6, 60])) == pytest.approx(14)


def test_seeds_that_all_agree_are_told_apart_only_if_they_differ():
    assert ties([dict.fromkeys(range(3), score) for score in (500.0, 500.0, 9.0)]) == [True, False]


def test_the_luckiest_of_equal_configurations_is_seldom_told_from_the_others():
    rng = np.random.default_rng(0)
    marks = []
    for _ in range(100):
        rows = sorted(rng.normal(size=(30, 3)), key=lambda scores: -scores.mean())
        marks += ties([dict(enumerate(row)) for row in rows])
    assert np.mean(marks) > 0.95
