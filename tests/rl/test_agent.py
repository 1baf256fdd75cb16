"""Updates of networks that are nothing but a bias for each action, so that each can be worked out on paper."""

import math

import numpy as np
import pytest
import torch

from qsweep.rl.agents.agent import make_agent
from qsweep.rl.agents.autograd import TorchAgent
from qsweep.rl.agents.compiled import CompiledAgent
from qsweep.rl.agents.optimizers import Optimizer
from qsweep.rl.config import Config
from qsweep.rl.learner import Learner
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.parameters import views
from qsweep.rl.replay.batches import Batch, States
from qsweep.rl.replay.formats import row_format

FIRST, SECOND = [1.0, 5.0, 2.0], [1000.0, 30.0, -400.0]
BLANK = States(np.zeros((1, 2, 1), np.float32), np.zeros((1, 1, 1), np.int64))
# Action 2 brought a reward of 1, and the next state counts by half.
BATCH = Batch(BLANK, BLANK, np.array([[[2]]]), np.array([1, 0.5, 1], np.float32).reshape(3, 1, 1, 1))
HEADS, TAILS = np.array([0.9]), np.array([0.1])


def build(kind=make_agent, shape=(1,), **settings):
    config = Config(**dict(recipe="paper", observation="state", layers=[], batch_size=1) | settings)
    architecture = Architecture(config, shape, 3, row_format(config))
    agent = kind(architecture, [np.random.default_rng(0)])
    return agent, views(architecture, agent.weights[:, 0])


@pytest.fixture(params=[CompiledAgent, TorchAgent])
def make(request):
    def make(**settings):
        agent, tensors = build(request.param, **settings)
        tensors["head.bias"][:, :, 0] = torch.tensor([FIRST, SECOND][: len(agent.weights)])
        return agent, tensors

    return make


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
def test_each_kind_of_learning_takes_its_own_target(make, settings, coin, error):
    assert make(**settings)[0].learn(BATCH, 0.1, coin).item() == error


@pytest.mark.parametrize(("model", "value"), [("DQN", 2), ("DDQN", -400)])
def test_the_target_takes_only_a_legal_action(make, model, value):
    masks = np.array([True, False, True]).reshape(1, 3, 1)
    batch = Batch(BLANK, BLANK, BATCH.actions, BATCH.returns, np.ones_like(masks), masks)
    assert make(model=model)[0].learn(batch, 0.1, HEADS).item() == 2 - (1 + value / 2)


def test_twins_act_on_their_mean_and_a_target_network_does_not_act(make):
    assert make(model="DDQN")[0].values(BLANK).ravel().tolist() == [500.5, 17.5, -199]
    assert make(model="DDQN", double="target")[0].values(BLANK).ravel().tolist() == FIRST


def test_only_the_twin_that_the_coin_picks_learns(make):
    agent, tensors = make(model="DDQN", weight_decay=0)
    agent.learn(BATCH, 0.1, TAILS)
    assert sorted(tensors["head.bias"][:, :, 0].tolist()) == [FIRST, pytest.approx([1000, 30, -399])]


@pytest.mark.parametrize("settings", [{"model": "DQN"}, {"model": "DDQN"}, {"model": "DDQN", "double": "target"}])
def test_every_model_gets_the_weight_decay_that_is_asked(make, settings):
    agent, tensors = make(weight_decay=0.1, optimizer="RMSProp-Sprague", **settings)
    tensors["head.weight"].fill_(0.01)  # its input is zero, so only decay moves it
    agent.learn(BATCH, 0.001, HEADS)
    g = 0.1 * 0.01
    assert tensors["head.weight"][0, 0].item() == pytest.approx(0.01 - 0.001 * g / (0.01 * g**2 + 1e-6) ** 0.5)


def test_the_2015_rmsprop_is_centred(make):
    agent, tensors = make(model="DQN", weight_decay=0, optimizer="RMSProp-2015", rms_decay=0.5)
    agent.learn(BATCH, 0.1, HEADS)  # the gradient is -1
    assert tensors["head.bias"][0, 2].item() == pytest.approx(2 + 0.1 / (0.5 - 0.25 + 0.01) ** 0.5)


def test_adams_epsilon_is_added_to_the_root(make):
    agent, tensors = make(model="DQN", weight_decay=0, optimizer="Adam", adam_eps=3)
    agent.learn(BATCH, 0.1, HEADS)
    assert tensors["head.bias"][0, 2].item() == pytest.approx(2 + 0.1 / (1 + 3))


def test_a_soft_target_moves_part_of_the_way_after_every_update(make):
    agent, tensors = make(model="DDQN", tau=0.25)
    assert (agent.config.target_update, agent.config.double) == (1, "target")
    agent.update_target()
    assert tensors["head.bias"][:, :, 0].tolist() == [FIRST, [750.25, 23.75, -299.5]]


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
def test_each_seeds_gradient_is_clipped_by_its_own_norm(as_on_a_gpu):
    config = Config(recipe="paper", optimizer="Adam", adam_eps=1, max_grad_norm=2.5, grad_clip=0, weight_decay=0)
    weights, gradients = torch.zeros(2, 2), torch.tensor([[3.0, -4.0], [1.0, 1.0]])
    optimizer = Optimizer(config, weights, gradients, 1)
    optimizer.graphed(optimizer.plan(1.0, [0, 0])) if as_on_a_gpu else optimizer.step(1.0, [0, 0])
    # The first row is halved. Adam's first step is then g / (|g| + 1).
    np.testing.assert_allclose(weights, [[-1.5 / 2.5, 2 / 3], [-1 / 2, -1 / 2]], rtol=1e-4)


@pytest.mark.parametrize("optimizer", ["RMSProp", "Adam", "RMSProp-Sprague", "RMSProp-2015"])
def test_the_gpus_optimizer_is_the_compiled_one(optimizer):
    config, gradients = Config(recipe="paper", optimizer=optimizer), torch.zeros(2, 5)
    compiled, plain = (Optimizer(config, torch.ones(2, 7), gradients, 2) for _ in range(2))
    for i, twins in enumerate([[0, 1], [0, 0], [1, 1]]):
        gradients.copy_(torch.tensor(np.random.default_rng(i).normal(size=(2, 5))))
        compiled.step(0.01, twins)
        plain.graphed(plain.plan(0.01, twins))
    assert (compiled.weights[:, :5] != 1).all()
    torch.testing.assert_close(plain.weights, compiled.weights)


def hidden_layer(kind=make_agent, **settings):
    """The outputs of a hidden layer whose three sums are -2, 0 and 5, with any gain 2 and any shift 1."""
    agent, tensors = build(kind, model="DQN", layers=3, **settings)
    tensors["dense0.bias"][0, 0], tensors["head.weight"][0] = torch.tensor([-2.0, 0, 5]), torch.eye(3)
    tensors["head.bias"].zero_()
    if agent.config.layer_norm:
        tensors["dense0.norm"][0] = torch.tensor([[2.0], [1.0]])
    return agent.values(BLANK).ravel().tolist()


@pytest.mark.parametrize("kind", [CompiledAgent, TorchAgent])
def test_layer_norm_comes_before_the_activation(kind):
    deviation = math.sqrt((9 + 1 + 16) / 3)  # about the mean of 1
    expected = [0.1 * (1 - 6 / deviation), 1 - 2 / deviation, 1 + 8 / deviation]
    assert hidden_layer(kind, layer_norm=True, leak=0.1) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("activation", "formula"),
    [
        ("leaky_relu", lambda x: max(x, 0.001 * x)),
        ("relu", lambda x: max(x, 0)),
        ("tanh", math.tanh),
        ("elu", lambda x: x if x > 0 else math.expm1(x)),
        ("gelu", lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2),
        ("silu", lambda x: x / (1 + math.exp(-x))),
    ],
)
def test_each_activation(activation, formula):
    assert hidden_layer(activation=activation) == pytest.approx([formula(x) for x in (-2, 0, 5)], rel=1e-4)


def test_noise_explores_and_is_learnt_but_is_not_tested():
    agent, tensors = build(shape=(4,), model="DQN", noisy=True, weight_decay=0)
    states = States(np.ones((1, 2, 4), np.float32), BLANK.slots)
    assert (tensors["head.weight_sigma"] == 0.5 / math.sqrt(4)).all()
    mean = (tensors["head.weight"].sum(2) + tensors["head.bias"][..., 0]).ravel().tolist()
    assert len({agent.explore(states).tobytes() for _ in range(3)}) == 3
    assert agent.values(states).ravel().tolist() == pytest.approx(mean)
    agent.learn(BATCH.of(states, states), 0.1, HEADS)
    assert (tensors["head.weight_sigma"][0] != 0.25).all(1).tolist() == [False, False, True]


def test_quantiles_have_a_dueling_head_and_act_on_their_mean():
    agent, tensors = build(model="DQN", quantiles=2, dueling=True)
    tensors["head.bias"][0, :, 0] = torch.tensor([0.0, 0, 3, 0, 0, 9, 10, 20])  # three advantages, then the value
    assert agent.modules[0][0].quantiles(torch.zeros(1, 1))[0].tolist() == [[9, 17], [12, 17], [9, 26]]
    assert agent.values(BLANK).ravel().tolist() == [13, 14.5, 17.5]


def test_spragues_initial_weights():
    _, tensors = build(shape=(80, 80), model="DQN-GS", observation="pixels", init="sprague", head_layers=256)
    assert tensors["dense0.weight"].std().item() == pytest.approx(0.01, rel=0.03)
    assert all((tensor == 0.1).all() for name, tensor in tensors.items() if name.endswith("bias"))


def test_a_checkpoint_moves_between_the_paths():
    """The torch path is the one that a GPU takes."""
    config = Config(recipe="paper", model="DDQN-GS", batch_size=8, optimizer="Adam", lr=1e-4)
    (learner := Learner(config, range(2), None)).advance(3)
    plain, compiled = (
        kind(learner.architecture, np.random.default_rng(0).spawn(2)) for kind in (TorchAgent, CompiledAgent)
    )
    plain.restore(learner.agent.state())
    expected = learner.values(learner.samples)
    np.testing.assert_allclose(plain.values(learner.samples), expected, atol=1e-5)
    compiled.restore(plain.state())
    np.testing.assert_array_equal(compiled.values(learner.samples), expected)
    assert torch.equal(compiled.optimizer.moments, learner.agent.optimizer.moments)


@pytest.mark.parametrize(
    ("size", "expected"),
    [((10, 10), [(16, 3, 1)]), ((2, 30), [(16, 2, 1)]), ((84, 84), [(16, 8, 4), (32, 4, 2)])],
)
def test_automatic_convolutions_suit_the_image(size, expected):
    config = Config(recipe="paper", model="DQN-GS", channels="auto", kernels="auto", strides="auto", pool=1)
    assert config.convolutions(*size) == expected


@pytest.mark.parametrize(
    ("settings", "path"),
    [
        (dict(layer_norm=True, tau=0.1, activation="relu", max_grad_norm=1), "compiled kernels"),
        (dict(noisy=True, activation="elu"), "plain torch, for noisy and activation"),
        (dict(loss="mine:loss"), "plain torch, for loss"),
    ],
)
def test_the_path_is_known_from_the_settings(settings, path):
    assert Config(recipe="paper", **settings).path == path


@pytest.mark.drill
@pytest.mark.parametrize(
    "settings",
    [
        dict(tau=0.01),
        dict(layer_norm=True),
        dict(activation="tanh"),
        dict(adam_eps=1.5e-4),
        dict(max_grad_norm=1),
        dict(munchausen=True),
        dict(quantiles=32),
        dict(noisy=True),
    ],
    ids=str,
)
def test_each_setting_learns_cartpole(settings):
    config = Config(recipe="modern", env="CartPole-v1", steps=30_000, eval_every=30_000, eval_episodes=10, **settings)
    scores = [log.evaluations[-1].mean for log in Learner(config, range(2), None).advance(config.budget)]
    print(settings, scores)
    assert np.mean(scores) > 300  # random play scores 22, and the most is 500
