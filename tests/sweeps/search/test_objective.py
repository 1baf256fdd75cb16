import numpy as np
import pytest

from qsweep.sweeps.search.objective import Logs, mean_over_seeds, score
from qsweep.sweeps.spec.measures import MEASURES

EPISODES = np.array([[1, 10, 10], [2, 20, 20], [3, 30, 30], [8, 100, 100], [9, 2, 40]], float)
TESTS = np.array([[3, 50, 10], [6, 70, 10], [9, 5, 10]], float)


@pytest.mark.parametrize(
    ("measure", "whole", "at_three"),
    [("second-half", 44, 25), ("auc", 57.4, 1400 / 60), ("evaluation", 5, 50), ("best-evaluation", 70, 50)],
)
def test_each_measure(measure, whole, at_three):
    assert score(measure, Logs(EPISODES, TESTS)) == pytest.approx(whole)
    assert score(measure, Logs(EPISODES, TESTS), until=3) == pytest.approx(at_three)
    assert score(measure, Logs(EPISODES, TESTS), until=0) is None


@pytest.mark.parametrize("measure", MEASURES)
def test_a_random_player_scores_all_its_episodes(measure):
    assert score(measure, Logs(EPISODES), learns=False) == pytest.approx(32.4)


@pytest.mark.parametrize(
    ("running", "until", "expected"),
    [
        ([[12, 500, 201]], np.inf, (100 + 2 + 500) / 3),
        ([[12, 500, 200]], np.inf, 44),  # it is not most of the run
        ([[7, 500, 201]], np.inf, 44),  # it has ended since
        ([[7, 500, 61], [12, 0, 1]], 7, (30 + 500) / 2),
        ([[0.5, -4, 4]], 0.5, -4),
    ],
)
def test_an_unfinished_episode_counts_where_it_is_most_of_the_run(running, until, expected):
    assert score("second-half", Logs(EPISODES, TESTS, np.array(running)), until) == pytest.approx(expected)


def test_a_mean_needs_every_seed():
    assert [mean_over_seeds(scores) for scores in ([1, 2], [1, None], [])] == [1.5, None, None]
