"""Observations, actions and masks of every shape, through a game that gives what it is told to."""

import json
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from qsweep.rl.config import Config
from qsweep.rl.games.catalog import describe, make_games
from qsweep.rl.games.translation import Translation

UNIT, TWO = spaces.Box(0, 1, (1,)), spaces.Discrete(2)


class Scripted(gymnasium.Env):
    def __init__(self, space, actions, observe, mask):
        self.observation_space, self.action_space, self.observe, self.mask = space, actions, observe, mask
        self.taken = []

    def reset(self, seed=None, options=None):
        self.observation_space.seed(seed)
        self.t = 0
        return self.show()

    def show(self):
        self.shown = self.observe() if self.observe else self.observation_space.sample()
        mask = self.mask(self.t) if self.mask else None
        return self.shown, {} if mask is None else {"action_mask": mask}

    def step(self, action):
        assert action in self.action_space
        self.taken.append(action)
        self.t += 1
        observation, info = self.show()
        return observation, np.ones(1), False, False, info


@pytest.fixture
def scripted(monkeypatch):
    def make(space=UNIT, actions=TWO, observe=None, mask=None, **settings):
        env = Scripted(space, actions, observe, mask)
        monkeypatch.setitem(gymnasium.registry, "Scripted-v0", EnvSpec("Scripted-v0", lambda: env))
        config = Config(**{"recipe": "modern", "env": "Scripted-v0"} | settings)
        return make_games(config, [np.random.SeedSequence(0)]), env

    return make


def saved_translation(games):
    return Translation(json.loads(json.dumps(games.info.translation)))


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-5, 5, (2, 3), np.float64),
        spaces.Box(0, 1, ()),
        spaces.Discrete(5, start=-2),
        spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, 1], [-1, 0]]),
        spaces.MultiBinary((2, 2)),
        spaces.Tuple([spaces.Discrete(3), spaces.Dict(b=UNIT, a=spaces.MultiDiscrete([2, 2]))]),
    ],
    ids=lambda space: type(space).__name__,
)
def test_a_state_is_what_gymnasium_flattens(scripted, space):
    games, env = scripted(space)
    for _ in range(5):
        games.step(np.array([0]))
        flat = spaces.flatten(space, env.shown).astype(np.float32)
        np.testing.assert_array_equal(games.observations[0], flat)
        np.testing.assert_array_equal(saved_translation(games).observation(env.shown), flat)
    codes = {spaces.Discrete: 1, spaces.MultiDiscrete: 4}.get(type(space), 0)
    assert (games.info.one_hot, games.info.image) == (codes, None)


def test_text_is_left_out_unless_the_recipe_is_paper(scripted):
    space = spaces.Dict(lamp=TWO, word=spaces.Text(3))
    assert scripted(space)[0].info.shape == (2,)
    assert scripted(space, recipe="paper", observation="state")[0].info.shape == (5,)


@pytest.mark.parametrize(
    ("space", "axes", "shape", "dtype"),
    [
        (spaces.Box(0, 255, (40, 30, 3), np.uint8), (2, 0, 1), (3, 40, 30), np.uint8),
        (spaces.Box(0, 255, (3, 40, 30), np.uint8), (0, 1, 2), (3, 40, 30), np.uint8),
        (spaces.Box(0, 255, (40, 30), np.uint8), (0, 1), (1, 40, 30), np.uint8),
        (spaces.Box(0, 255, (4, 20, 20, 3), np.uint8), (0, 3, 1, 2), (12, 20, 20), np.uint8),
        (spaces.Box(0, 1, (10, 10, 10), bool), (2, 0, 1), (10, 10, 10), np.uint8),
        (spaces.Box(0, 1, (8, 8, 12), np.int8), (2, 0, 1), (12, 8, 8), np.float32),
        (spaces.Box(0, 1, (12, 8, 8)), (0, 1, 2), (12, 8, 8), np.float32),
        (spaces.Box(0, 255, (20, 20, 1)), (2, 0, 1), (1, 20, 20), np.float32),
    ],
    ids=lambda value: str(getattr(value, "shape", ""))[:20],
)
def test_an_image_has_its_channels_first_and_runs_from_0_to_1(scripted, space, axes, shape, dtype):
    games, env = scripted(space)
    assert (games.info.image, games.info.shape, games.info.dtype) == (shape, shape, dtype)
    expected = env.shown.transpose(axes).reshape(shape) / float(space.high.max())
    np.testing.assert_allclose(games.observations[0] / (255 if dtype == np.uint8 else 1), expected, atol=1e-6)
    np.testing.assert_array_equal(saved_translation(games).observation(env.shown), games.observations[0])
    assert games.picture(0).shape == (*shape[1:], 3)


def test_a_table_of_features_is_no_image(scripted):
    assert scripted(spaces.Box(-np.inf, np.inf, (5, 5)))[0].info.image is None


def test_small_parts_beside_an_image_become_planes_or_are_named(scripted):
    def beside(side):
        return scripted(spaces.Dict(view=spaces.Box(0, 255, (side, side, 3), np.uint8), way=spaces.Discrete(4)))

    games, env = beside(7)
    np.testing.assert_array_equal(games.observations[0, 3:], np.eye(4)[env.shown["way"]].repeat(49).reshape(4, 7, 7))
    np.testing.assert_allclose(games.observations[0, 1], env.shown["view"][..., 1] / 255, atol=1e-6)
    games, _ = beside(84)
    assert games.info.shape == (3, 84, 84)
    assert "observation['way']" in games.info.remarks[0]


@pytest.mark.parametrize(
    ("actions", "count"),
    [
        (spaces.Discrete(3, start=5), 3),
        (spaces.MultiDiscrete([3, 2], start=[-1, 1]), 6),
        (spaces.MultiBinary(3), 8),
        (spaces.Tuple([TWO, spaces.Discrete(3)]), 6),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_number_is_a_different_action_of_the_games(scripted, actions, count):
    games, env = scripted(actions=actions)
    env.taken.clear()
    for action in range(games.actions):
        games.step(np.array([action]))
        np.testing.assert_array_equal(saved_translation(games).action(action), env.taken[-1])
    assert len(np.unique(env.taken, axis=0)) == games.actions == count


@pytest.mark.parametrize(
    "mask", [[1, 0, 1, 0, 1], (np.int8([1, 0, 1]), np.int8([0, 1])), [[0, 1], [0, 0], [0, 1]]], ids=str
)
def test_a_composite_action_is_masked_by_entry_or_by_combination(scripted, mask):
    games, _ = scripted(actions=spaces.MultiDiscrete([3, 2]), mask=lambda t: mask)
    legal = [saved_translation(games).action(action).tolist() for action in games.masks[0].nonzero()[0]]
    assert legal == [[0, 1], [2, 1]]


def test_a_skipped_frame_never_repeats_an_action_that_has_become_illegal(scripted):
    games, _ = scripted(mask=lambda t: [t < 2, 1], frame_skip=4)
    games.step(np.array([0]))
    assert (games.steps[0], games.rewards[0], games.masks.tolist()) == (2, 2, [[False, True]])


def test_a_mask_that_comes_too_late_is_not_ignored(scripted):
    games, _ = scripted(mask=lambda t: [0, 1] if t == 100 else None)
    with pytest.raises(ValueError, match="first action mask at step 100"):
        for _ in range(100):
            games.step(np.array([0]))


@pytest.mark.parametrize(
    ("game", "message"),
    [
        ({"actions": spaces.MultiBinary(11)}, "2,048 different actions, and the limit is 1,024"),
        ({"actions": spaces.Dict(a=TWO)}, "can be counted.*ActionWrapper"),
        ({"space": spaces.Discrete(10**9)}, "1,000,000,000 numbers"),
        ({"space": spaces.Sequence(TWO)}, "no numbers of a fixed shape"),
        ({"space": spaces.Box(0, 1, (3,)), "observe": lambda: np.zeros(1)}, r"has shape \(1,\), and .* \(3,\)"),
        ({"space": spaces.Discrete(3), "observe": lambda: -1}, "holds -1, and .* from 0 to 2"),
        ({"space": spaces.Dict(a=TWO), "observe": lambda: {"b": 0}}, r"there is no observation\['a'\]"),
        ({"observe": lambda: None}, "observation is None"),
        ({"mask": lambda t: [1, 1, 1]}, "mask has length 3. It needs 2"),
        ({"mask": lambda t: [0, -np.inf]}, "must hold 1 for a legal action"),
        ({"mask": lambda t: [t < 3, 0]}, "no legal action at step 3"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_what_cannot_be_played_is_refused(scripted, game, message):
    with pytest.raises(ValueError, match=message):
        scripted(**game)


def test_the_remedy_for_continuous_actions_works():
    config = Config(recipe="modern", env="Pendulum-v1", wrappers=[{"DiscretizeAction": {"bins": 5}}])
    assert describe(config).actions == 5


def test_a_translation_needs_no_gymnasium():
    script = "import sys, qsweep.rl.games.translation; sys.exit('gymnasium' in sys.modules)"
    subprocess.run([sys.executable, "-P", "-c", script], check=True)
