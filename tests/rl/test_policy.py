"""A policy's batches, its torch module and its ONNX model, held to the actions that it takes one at a time."""

import functools
import itertools
import sys

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch

from qsweep.rl.config import Config
from qsweep.rl.export import to_onnx
from qsweep.rl.games.catalog import make_games
from qsweep.rl.learner import Learner
from qsweep.rl.policy import Policy
from qsweep.rl.sampling import fit_basis

SMALL = dict(batch_size=16, updates=60, eval_every=0)
PCA = dict(pca_states=100, pca_components=12)


class Dials(gymnasium.Env):
    """An image or a dict to observe, two dials to set, and a mask that forbids some of their positions."""

    action_space = gymnasium.spaces.MultiDiscrete([2, 3], start=[0, 5])

    def __init__(self, camera, render_mode=None):
        spaces = gymnasium.spaces
        self.observation_space = spaces.Box(0, 255, (9, 14, 3), np.uint8)
        if not camera:
            self.observation_space = spaces.Dict(lamp=spaces.Discrete(3), speed=spaces.Box(50, 90, (2,)))

    def observe(self):
        self.mask = np.array([1, 1, *self.np_random.permutation([0, 1, 1])], np.int8)
        return self.observation_space.sample(), {"action_mask": self.mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observe()

    def step(self, action):
        assert self.mask[action[1] - 3]
        observation, info = self.observe()
        return observation, 40.0 * action[0], False, False, info


gymnasium.register("PolicyDials-v0", Dials, max_episode_steps=20)


@functools.cache
def trained(**settings):
    if "camera" in settings:
        settings |= {"env": "PolicyDials-v0", "env_kwargs": {"camera": settings.pop("camera")}}
    config = Config(**SMALL | settings)
    learner = Learner(config, [0], fit_basis(config) if config.kind.uses_pca else None)
    learner.advance(config.budget)
    return Policy.from_bytes(learner.policy(0), config.network)


def played(policy, count):
    """States of a game that is played at random, and the action that `act` takes in each, with its Q-values."""
    games, random = make_games(policy.config, [np.random.SeedSequence(5)]), np.random.default_rng(0)
    states, actions, values, window = [], [], [], []
    policy.reset()
    for _ in range(count):
        seen = games.observations[0].copy()
        window = [*(window or [seen] * policy.window)[1:], seen]
        states.append(window if policy.window > 1 else seen)
        actions.append(policy.act(seen))
        values.append(policy.values(policy.observer.current()).ravel() * policy.scaling.reward)
        games.step(random.integers(games.actions, size=1))
        if games.over[0]:
            games.reset(0)
            policy.reset()
            window = []
    return np.array(states), np.array(actions), np.array(values)


def in_onnx(policy, **inputs):
    session = onnxruntime.InferenceSession(to_onnx(policy.module(), policy.masked, {}))
    return session.run(["actions", "q_values"], inputs)


def assert_close(values, expected, tolerance=1e-4):
    np.testing.assert_allclose(values, expected, atol=tolerance * np.abs(expected[np.isfinite(expected)]).max())


@pytest.mark.parametrize(
    "settings",
    [
        dict(recipe="paper", observation="state", scale_observations=True, scale_rewards=True, layer_norm=True),
        dict(recipe="paper", model="DDQN-PCA", history=2, pca_whiten=0.5, **PCA),
        dict(recipe="paper", model="DQN-GS", updates=200),
    ],
    ids=["MLP", "PCA", "CNN"],
)
def test_onnx_runtime_picks_the_policys_own_action(settings):
    policy = trained(**settings)
    states, actions, values = played(policy, 1000)
    exported_actions, exported_values = in_onnx(policy, states=states)
    assert len(set(actions)) > 1
    assert exported_actions.tolist() == actions.tolist() == policy.act_batch(states).tolist()
    assert_close(exported_values, values)


@pytest.mark.parametrize(
    "settings",
    [
        dict(recipe="paper", model="DQCNN-PCA", **PCA),
        dict(recipe="paper", model="DDQCNN-PCA-Mini", observation="frames", **PCA),
        dict(recipe="modern", model="DQN-GS", env="CartPole-v1", updates=5),
        dict(recipe="modern", env="CartPole-v1", history=3, noisy=True, quantiles=5, activation="tanh"),
    ],
    ids=["rebuilt", "mini", "stacked frames", "noisy quantiles"],
)
def test_a_batch_and_the_module_give_the_values_of_single_steps(settings):
    policy = trained(**settings)
    states, _, values = played(policy, 40)
    tolerance = 1e-2 if policy.config.kind.input == "rebuilt" else 1e-4  # a pixel may round to the next byte
    assert_close(policy.q_values(states), values, tolerance)
    assert_close(policy.module()(torch.from_numpy(states)).detach().numpy(), values, tolerance)


@pytest.mark.parametrize(
    "settings", [dict(camera=False), dict(camera=True), dict(camera=True, model="DQN-PCA", **PCA)], ids=str
)
def test_a_policy_speaks_the_games_own_language(settings):
    policy, env = trained(recipe="modern", **settings), Dials(settings["camera"])
    observation, info = env.reset(seed=1)
    with pytest.raises(ValueError, match="needs the game's action mask"):
        policy.act(observation)
    seen = []
    for _ in range(50):
        seen.append((observation, info["action_mask"], action := policy.act(observation, info["action_mask"])))
        assert action in env.action_space
        observation, *_, info = env.step(action)  # which fails on an illegal action
    observations, masks, actions = zip(*seen, strict=True)
    assert policy.act_batch(observations, masks).tolist() == np.array(actions).tolist()

    values, legal = policy.q_values(observations, masks), np.array(list(map(policy.translation.mask, masks)))
    assert (np.isfinite(values) == legal).all()
    states = np.array(list(map(policy.to_array, observations)))
    assert_close(policy.module()(torch.tensor(states), torch.tensor(legal)).detach().numpy(), values)
    if not settings["camera"]:
        assert in_onnx(policy, states=states, masks=legal)[0].tolist() == np.array(actions).tolist()


class Counting(torch.nn.Linear):
    def __init__(self, shape, actions, params):
        super().__init__(shape[0], actions)

    def forward(self, states):
        return super().forward(states.view(len(states), -1))


def test_a_network_that_fixes_the_size_of_its_batch_is_not_exported(monkeypatch):
    monkeypatch.setitem(sys.modules, "counting", sys.modules[__name__])
    with pytest.raises(ValueError, match=r"not len\(x\)"):
        to_onnx(trained(recipe="modern", env="CartPole-v1", network="counting:Counting").module(), False, {})


def test_a_module_is_a_copy_and_states_of_the_wrong_shape_are_refused():
    policy = trained(recipe="modern", env="Acrobot-v1", layer_norm=True)
    before = policy.q_values([np.ones(6)])
    for parameter in itertools.chain(policy.module().parameters(), policy.module().buffers()):
        parameter.data.zero_()
    assert_close(policy.module()(torch.ones(1, 6)).detach().numpy(), before)
    with pytest.raises(ValueError, match=r"shape \(6,\)"):
        policy.module()(torch.ones(1, 5))
    with pytest.raises(ValueError, match="6 numbers"):
        policy.q_values(np.ones(6))
