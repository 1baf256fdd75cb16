import numpy as np
import pytest

from qsweep.sweeps.search.objective import MEASURES, mean_over_seeds, score

EPISODES = np.array([[1, 10, 10], [2, 20, 20], [3, 30, 30], [8, 100, 100], [9, 2, 40]], float)
TESTS = np.array([[3, 50, 10], [6, 70, 10], [9, 5, 10]], float)


@pytest.mark.parametrize(
    ("measure", "whole", "at_three"),
    [("second-half", 44, 25), ("auc", 57.4, 1400 / 60), ("evaluation", 5, 50), ("best-evaluation", 70, 50)],
)
def test_each_measure(measure, whole, at_three):
    assert score(measure, EPISODES, TESTS) == pytest.approx(whole)
    assert score(measure, EPISODES, TESTS, until=3) == pytest.approx(at_three)
    assert score(measure, EPISODES, TESTS, until=0) is None


@pytest.mark.parametrize("measure", MEASURES)
def test_a_random_player_scores_all_its_episodes(measure):
    assert score(measure, EPISODES, TESTS[:0], learns=False) == pytest.approx(32.4)


def test_a_mean_needs_every_seed():
    assert [mean_over_seeds(scores) for scores in ([1, 2], [1, None], [])] == [1.5, None, None]
