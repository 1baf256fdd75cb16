import numpy as np
import pytest

from qsweep.rl import td

# One state, three actions. The networks disagree so widely that each mix-up gives another number.
ONLINE = np.array([[[1.0], [5.0], [2.0]]])
OTHER = np.array([[[1000.0], [30.0], [-400.0]]])
REWARD, DISCOUNT = np.array([[[1.0]]]), np.array([[[0.5]]])


@pytest.mark.parametrize(
    ("choosing", "valuing", "expected"),
    [(ONLINE, ONLINE, 3.5), (OTHER, OTHER, 501), (ONLINE, OTHER, 16), (OTHER, ONLINE, 1.5)],
    ids=["DQN", "DQN with a target network", "double", "double, the other twin"],
)
def test_target(choosing, valuing, expected):
    assert td.target(REWARD, DISCOUNT, choosing, valuing, np.arange(3)[:, None]).item() == expected


def test_huber_is_quadratic_below_one_and_linear_above():
    loss, slope = td.huber(np.array([-10, -0.5, 0, 1, 3]))
    assert loss.tolist() == [9.5, 0.125, 0, 0.5, 2.5]
    assert slope.tolist() == [-1, -0.5, 0, 1, 1]
