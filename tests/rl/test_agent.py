"""Updates of networks that are nothing but a bias for each action, so that each can be worked out on paper."""

import numpy as np
import pytest
import torch

from qsweep.rl.agents.agent import make_agent
from qsweep.rl.config import Config
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.parameters import views
from qsweep.rl.replay.formats import row_format
from qsweep.rl.replay.ring import Batch, States

FIRST, SECOND = [1.0, 5.0, 2.0], [1000.0, 30.0, -400.0]
BLANK = States(np.zeros((1, 2, 1), np.float32), np.zeros((1, 1, 1), np.int64))
# Action 2 brought a reward of 1, and the next state counts by half.
BATCH = Batch(BLANK, BLANK, np.array([[[2]]]), np.array([1, 0.5, 1], np.float32).reshape(3, 1, 1, 1))
HEADS, TAILS = np.array([0.9]), np.array([0.1])


def make(**settings):
    config = Config(recipe="paper", observation="state", layers=[], batch_size=1, **settings)
    architecture = Architecture(config, (1,), 3, row_format(config))
    agent = make_agent(architecture, [np.random.default_rng(0)])
    tensors = views(architecture, agent.weights[:, 0])
    tensors["head.bias"][:, :, 0] = torch.tensor([FIRST, SECOND][: len(agent.weights)])
    return agent, tensors, agent.values


@pytest.mark.parametrize(
    ("settings", "coin", "error"),
    [
        ({"model": "DQN"}, HEADS, 2 - (1 + 5 / 2)),
        ({"model": "DQN", "target_update": 10}, HEADS, 2 - (1 + 1000 / 2)),
        ({"model": "DDQN", "double": "target"}, HEADS, 2 - (1 + 30 / 2)),
        ({"model": "DDQN", "double": "target"}, TAILS, 2 - (1 + 30 / 2)),
        ({"model": "DDQN", "double": "twin"}, HEADS, 2 - (1 + 30 / 2)),
        ({"model": "DDQN", "double": "twin"}, TAILS, -400 - (1 + 1 / 2)),
    ],
)
def test_each_kind_of_learning_takes_its_own_target(settings, coin, error):
    agent, _, _ = make(**settings)
    assert agent.learn(BATCH, 0.1, coin).item() == error


def test_twins_act_on_their_mean_and_a_target_network_does_not_act():
    assert make(model="DDQN")[2](BLANK).ravel().tolist() == [500.5, 17.5, -199]
    assert make(model="DDQN", double="target")[2](BLANK).ravel().tolist() == FIRST


def test_only_the_twin_that_the_coin_picks_learns():
    agent, tensors, _ = make(model="DDQN", weight_decay=0)
    agent.learn(BATCH, 0.1, TAILS)
    assert sorted(tensors["head.bias"][:, :, 0].tolist()) == [FIRST, pytest.approx([1000, 30, -399])]


@pytest.mark.parametrize("settings", [{"model": "DQN"}, {"model": "DDQN"}, {"model": "DDQN", "double": "target"}])
def test_every_model_gets_the_weight_decay_that_is_asked(settings):
    agent, tensors, _ = make(weight_decay=0.1, optimizer="RMSProp-Sprague", **settings)
    tensors["head.weight"].fill_(0.01)  # its input is zero, so only decay moves it
    agent.learn(BATCH, 0.001, HEADS)
    g = 0.1 * 0.01
    assert tensors["head.weight"][0, 0].item() == pytest.approx(0.01 - 0.001 * g / (0.01 * g**2 + 1e-6) ** 0.5)


def test_the_2015_rmsprop_is_centred():
    agent, tensors, _ = make(model="DQN", weight_decay=0, optimizer="RMSProp-2015", rms_decay=0.5)
    agent.learn(BATCH, 0.1, HEADS)  # the gradient is -1
    assert tensors["head.bias"][0, 2].item() == pytest.approx(2 + 0.1 / (0.5 - 0.25 + 0.01) ** 0.5)


def test_spragues_initial_weights():
    config = Config(recipe="paper", model="DQN-GS", init="sprague", head_layers=256)
    architecture = Architecture(config, (80, 80), 4, row_format(config))
    tensors = views(architecture, make_agent(architecture, [np.random.default_rng(0)]).weights[0])
    assert tensors["dense0.weight"].std().item() == pytest.approx(0.01, rel=0.03)
    assert all((tensor == 0.1).all() for name, tensor in tensors.items() if name.endswith("bias"))
