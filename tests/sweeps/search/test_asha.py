import math

from qsweep.sweeps.search.asha import RungScores, replay, rungs


def verdicts(scores, reduction=3):
    rung_scores = RungScores(reduction)
    return [rung_scores.judge(100, [score]).passed for score in scores]


def test_rungs_are_exact_and_below_the_budget():
    assert rungs(1, 3, 244) == [1, 3, 9, 27, 81, 243]
    assert rungs(1000, 3, 9000) == [1000, 3000]
    assert rungs(500, 3, 500) == []


def test_the_first_arrivals_pass_and_then_the_best_third():
    assert verdicts([9, 5, 7, 8, 6, 10, 7.5]) == [True, True, False, True, False, True, False]


def test_a_rung_where_all_tie_cuts_none():
    assert all(verdicts([-200] * 10))


def test_no_score_passes_and_divergence_stops_and_neither_counts():
    assert verdicts([None, -math.inf, math.nan, 2, 1, None, 0]) == [True, False, False, True, True, True, False]


def test_a_trial_with_more_seeds_is_compared_on_those_that_both_have():
    rung_scores = RungScores(2)
    for scores in ([5, 5], [4, 4]):
        rung_scores.judge(100, scores)
    assert rung_scores.judge(100, [6, 6, -30]).passed  # seed 2 is a bad one, which the others never met
    assert not rung_scores.judge(100, [3, 3, 100]).passed


def test_a_replay_stops_each_trial_at_the_rung_that_it_fails():
    curves = {"a": {10: 5, 20: 5}, "b": {10: 6, 20: 4}, "c": {10: 1}}
    history = replay([(name, 40) for name in curves], lambda name, updates: curves[name][updates], 10, 2)
    passed = {name: [rung.passed for rung in reached] for name, reached in history.items()}
    assert passed == {"a": [True, True], "b": [True, False], "c": [False]}
