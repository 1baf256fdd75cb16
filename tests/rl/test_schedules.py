import math

import pytest

from qsweep.rl.config import Config
from qsweep.rl.schedules import Schedules


def test_epsilon():
    assert [Schedules(Config(recipe="paper")).epsilon(n) for n in (0, 200, 10**6)] == pytest.approx(
        [1, 0.05 + 0.95 / math.e, 0.05]
    )
    linear = Config(recipe="paper", epsilon_schedule="linear", epsilon_decay=1000, epsilon_end=0.1)
    assert [Schedules(linear).epsilon(n) for n in (0, 500, 1000, 5000)] == pytest.approx([1, 0.55, 0.1, 0.1])


@pytest.mark.parametrize(
    ("settings", "rates"),
    [
        ({"lr": 0.01}, [0.01, 0.01 / math.e, 0.0005]),
        ({"lr": 0.0001}, [0.0001] * 3),
        ({"lr": 0.01, "lr_anneal": False}, [0.01] * 3),
        ({"lr": 0.01, "lr_anneal": "linear"}, [0.01, 0.009, 0]),
    ],
)
def test_learning_rate(settings, rates):
    schedules = Schedules(Config(recipe="paper", **settings))
    assert [schedules.learning_rate(n) for n in (0, 10_000, 100_000)] == pytest.approx(rates)


def test_beta_rises_to_one():
    schedules = Schedules(Config(recipe="paper", priority=0.6))
    assert [schedules.priority_beta(n) for n in (0, 50_000, 100_000)] == pytest.approx([0.4, 0.7, 1])
