"""The modern recipe learns, on games as people write them."""

import io

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from qsweep.rl.config import Config
from qsweep.rl.lockstep import start
from qsweep.rl.policy import Policy
from qsweep.rl.sampling import fit_basis
from qsweep.sweeps.search.objective import second_half
from qsweep.sweeps.spec.preset_files import PRESETS
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.spec.space import grid


class Gauge(gymnasium.Env):
    """Say whether a reading is high or low, four times. The reading is `offset` plus or minus `size`."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)

    def __init__(self, offset=0.0, size=1.0, prize=1.0):
        self.offset, self.size, self.prize = offset, size, prize

    def observe(self):
        return np.float32([self.offset + self.size * (2 * self.high - 1)]), {}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.turn, self.high = 0, int(self.np_random.integers(2))
        return self.observe()

    def step(self, action):
        reward = self.prize * (action == self.high)
        self.turn, self.high = self.turn + 1, int(self.np_random.integers(2))
        observation, info = self.observe()
        return observation, reward, self.turn == 4, False, info


class Lamp(Gauge):
    """The reading is which half of a dim image is lit."""

    def __init__(self, dtype, bright):
        super().__init__()
        self.bright, self.observation_space = bright, spaces.Box(0, 255 if dtype == "uint8" else 1e4, (9, 7, 3), dtype)

    def observe(self):
        image = np.zeros((9, 7, 3), self.observation_space.dtype)
        image[5 * self.high :][:4, :, 1] = self.bright
        return image, {}


class Locked(Gauge):
    """Of its four actions, one is never legal and one only at times. Every legal move costs 1, and a wrong one 2."""

    action_space = spaces.Discrete(4)

    def observe(self):
        return super().observe()[0], {"action_mask": np.int8([1, 1, self.high, 0])}

    def step(self, action):
        assert self.observe()[1]["action_mask"][action], "an illegal action"
        observation, reward, *rest = super().step(action)
        return observation, reward - 2, *rest


for game in (Gauge, Lamp, Locked):
    gymnasium.register(f"Learning{game.__name__}-v0", game)


def begin(seeds=(0,), **settings):
    config = Config(recipe="modern", **settings)
    return start(config, seeds, fit_basis(config) if config.kind.uses_pca else None)


def train(**settings):
    run = begin(**settings)
    return run, run.advance(run.config.budget)


def played(run, seed=0):
    return np.mean(Policy.from_bytes(run.policy(seed)).play(10, 0, seed=0), 0)[0]


@pytest.mark.parametrize(("env", "steps", "least"), [("CartPole-v1", 15_000, 150), ("MountainCar-v0", 40_000, -150)])
def test_it_learns_with_no_settings(env, steps, least):
    """Random play scores 22 on CartPole, and never leaves the valley, which is -200."""
    run, logs = train(seeds=[0, 1], env=env, steps=steps)
    assert np.mean([log.evaluations[-1].mean for log in logs]) > least
    assert np.mean([played(run, 0), played(run, 1)]) > least


@pytest.mark.parametrize("units", [{"offset": 5000, "size": 20, "prize": 1e4}, {"size": 1e-5, "prize": 1e-3}], ids=str)
def test_units_are_no_obstacle_and_q_values_are_logged_in_the_games_own(units):
    run, (log,) = train(env="LearningGauge-v0", env_kwargs=units, steps=1500, gamma=0.5)
    prize, last = units["prize"], log.metrics[-1]
    assert log.evaluations[-1].mean == pytest.approx(4 * prize) == played(run)
    assert prize < last.sample_q < last.q_limit == pytest.approx(2 * prize)


@pytest.mark.parametrize(
    ("dtype", "bright", "settings"),
    [
        ("uint8", 3, {}),
        ("float32", 5000, {"history": 2}),
        ("uint8", 255, {"scale_observations": False}),
        ("float32", 5000, {"model": "DDQN-PCA", "pca_states": 50, "pca_variance": 0.99}),
        ("uint8", 200, {"model": "DQCNN-PCA", "pca_states": 50, "pca_variance": 0.99}),
    ],
    ids=str,
)
def test_it_learns_from_the_games_own_image(dtype, bright, settings):
    run, (log,) = train(env="LearningLamp-v0", env_kwargs={"dtype": dtype, "bright": bright}, steps=1200, **settings)
    assert run.config.observation == "image"
    assert log.evaluations[-1].mean == played(run) == 4


def test_masks_are_obeyed_in_every_phase_and_in_the_target():
    run, (log,) = train(env="LearningLocked-v0", steps=3000, gamma=0.5, n_step=1, scale_rewards=False)
    assert log.evaluations[-1].mean == played(run) == -4
    # Three moves in four are not the last. Were an illegal action's untrained value used, this would be nearer zero.
    assert log.metrics[-1].sample_q == pytest.approx(-1 / (1 - 0.5 * 0.75), abs=0.15)
    _, (log,) = train(env="LearningLocked-v0", model="Random", episodes=300)
    assert np.mean([episode.total for episode in log.episodes]) == pytest.approx(4 * (5 / 12 - 2), abs=0.2)


@pytest.mark.parametrize(
    "game", [{"env": "LearningLocked-v0"}, {"env": "LearningLamp-v0", "env_kwargs": {"dtype": "uint8", "bright": 9}}]
)
def test_masks_and_images_resume_exactly_and_alone(game):
    together, restored, file = begin([0, 1], steps=400, **game), begin([0, 1], steps=400, **game), io.BytesIO()
    early = together.advance(201)[1]
    together.save(file)
    restored.load(io.BytesIO(file.getvalue()))
    late, (alone,) = restored.advance(400)[1], begin([1], steps=400, **game).advance(400)
    assert early.episodes + late.episodes == alone.episodes
    assert early.metrics + late.metrics == alone.metrics


# Random play scores 17, -730 and -3,600 by the paper's rules.
TUNED = {"tuned-cartpole": (8000, 80), "tuned-acrobot": (6000, -150), "tuned-mountaincar": (6000, -200)}


@pytest.mark.parametrize("preset", [name for name in PRESETS if name.startswith("tuned-")])
def test_each_tuned_preset_learns_in_a_part_of_its_budget(preset):
    updates, least = TUNED[preset]
    (config,) = grid(load_spec(preset, [f"updates={updates}"]))
    (log,) = start(config, [0], fit_basis(config)).advance(updates)
    assert second_half(np.array([episode.total for episode in log.episodes])).mean() > least
