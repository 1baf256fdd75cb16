"""The compiled games, against gymnasium's physics and gymnasium's renderer with Pillow."""

import json
import warnings

import gymnasium
import numpy as np
import pytest
from PIL import Image

from qsweep.rl.config import Config
from qsweep.rl.games.catalog import describe, make_games
from qsweep.rl.games.settings import COMPILED_GAMES

pytestmark = pytest.mark.parametrize("env", COMPILED_GAMES)

# Every state that an episode can reach, and a little more.
RANGES = {
    "CartPole-v0": np.array([(-2.5, 2.5), (-3, 3), (-0.28, 0.28), (-3, 3)]),
    "Acrobot-v1": np.pi * np.array([(-1, 1), (-1, 1), (-4, 4), (-9, 9)]),
    "MountainCar-v0": np.array([(-1.2, 0.6), (-0.07, 0.07)]),
}
# Mean return and its standard error, measured on gymnasium's dynamics without a time limit, by frame skip.
RANDOM_POLICY = {
    "CartPole-v0": {2: (18.64, 0.05), 3: (16.52, 0.04), 4: (15.43, 0.04)},
    "Acrobot-v1": {2: (-1036, 10), 3: (-746, 7), 4: (-605, 6)},
    "MountainCar-v0": {2: (-7486, 105), 3: (-3923, 51), 4: (-2666, 35)},
}


def games_of(env, seeds=(0,), reference=False, draw=True, **settings):
    return make_games(
        Config(recipe="paper", env=env, **settings),
        [np.random.SeedSequence(s) for s in seeds],
        compiled=not reference,
        draw=draw,
    )


def gymnasiums(env):
    with warnings.catch_warnings(action="ignore"):
        return gymnasium.make(env, render_mode="rgb_array").unwrapped


def play(games, actions):
    """Everything that the games show, step by step, for (steps, n) actions."""
    seen = []
    for row in actions:
        games.step(row)
        arrays = (games.observations, games.rewards, games.terminal, games.over, games.steps)
        seen.append(np.column_stack([array.reshape(len(row), -1) for array in arrays]))
        for i in np.flatnonzero(games.over):
            games.reset(i)
    return np.array(seen)


def test_each_step_agrees_with_gymnasium_over_the_whole_range(env):
    games, reference = games_of(env, observation="state", frame_skip=1), gymnasiums(env)
    stream, endings = np.random.default_rng(0), 0
    for _ in range(2000):
        games.states[0] = stream.uniform(*RANGES[env].T)
        reference.reset()
        reference.state = games.states[0].copy()
        action = stream.integers(games.actions, size=1)
        games.step(action)
        observation, reward, terminal, _, _ = reference.step(int(action[0]))
        assert np.abs(games.states[0] - reference.state).max() < 1e-9
        assert np.abs(games.observations[0] - observation).max() < 1e-5
        assert (games.rewards[0], games.terminal[0], games.over[0]) == (reward, terminal, terminal)
        endings += terminal
    assert 20 < endings < 1500


def test_a_seed_gives_the_episodes_that_it_gives_in_gymnasium(env):
    ours, reference = (
        games_of(env, (3, 4), reference, observation="state", max_episode_steps=250) for reference in (False, True)
    )
    actions = np.random.default_rng(0).integers(ours.actions, size=(200, 2))
    np.testing.assert_allclose(play(ours, actions), play(reference, actions), atol=1e-5)


def test_difference_images_match_gymnasium_and_pillow(env):
    games, reference = games_of(env), gymnasiums(env)
    stream = np.random.default_rng(0)
    low, high = RANGES[env].T

    def both_frames():
        reference.state = games.states[0].copy()
        theirs = Image.fromarray(reference.render()).convert("L").resize((80, 80), Image.Resampling.BICUBIC)
        return np.array([games.observations[0].ravel(), np.ravel(theirs)], float)

    # The first coordinate sweeps its range, and lingers where a shape leaves the screen.
    shares = np.concatenate([np.linspace(0, 1, 100), np.linspace(0, 0.07, 25), np.linspace(0.93, 1, 25)])
    correlations, identical = [], 0
    for share in shares:
        games.states[0] = stream.uniform(low, high)
        games.states[0, 0] = low[0] + share * (high[0] - low[0])
        games.observe(0)
        before = both_frames()
        games.step(stream.integers(games.actions, size=1))
        after = both_frames()
        assert np.abs(after[0] - after[1]).max() <= 1
        identical += (after[0] == after[1]).all()
        if (after - before).any():
            correlations.append(np.corrcoef(after - before)[0, 1])
    assert len(correlations) > 130
    assert identical > 0.9 * len(shares)
    assert min(correlations) >= 0.995


@pytest.mark.parametrize("frame_skip", [2, 3, 4])
def test_a_random_policy_scores_as_on_gymnasium(env, frame_skip):
    count = 8000 if env == "CartPole-v0" else 500
    games = games_of(env, range(100), draw=False, frame_skip=frame_skip, max_episode_steps=10**9)
    stream, returns = np.random.default_rng(0), np.zeros((count // 100, 100))
    for episode in returns:
        playing = np.ones(100, bool)
        while playing.any():
            games.step(np.where(playing, stream.integers(games.actions, size=100), -1))
            episode += games.rewards
            playing &= ~games.over
        for i in range(100):
            games.reset(i)
    mean, error = RANDOM_POLICY[env][frame_skip]
    assert abs(returns.mean() - mean) < 3 * np.hypot(error, returns.std() / np.sqrt(count))


def test_a_cut_ends_the_episode_but_is_not_terminal(env):
    games = games_of(env, max_episode_steps=4)
    games.step(np.array([0]))
    assert (abs(games.rewards[0]), games.over[0]) == (3, False)
    games.step(np.array([1]))
    assert (abs(games.rewards[0]), games.steps[0], games.over[0], games.terminal[0]) == (1, 4, True, False)


def test_a_game_does_not_depend_on_its_neighbours(env):
    alone, stacked = games_of(env, [7], max_episode_steps=60), games_of(env, [1, 7, 2], max_episode_steps=60)
    actions = np.random.default_rng(0).integers(-1, alone.actions, size=(100, 3))
    np.testing.assert_array_equal(play(alone, actions[:, [1]])[:, 0], play(stacked, actions)[:, 1])


def test_a_negative_action_leaves_the_game_alone(env):
    games = games_of(env, (0, 1))
    games.step(np.array([0, 0]))
    frames, states = games.observations.copy(), games.states.copy()
    games.step(np.array([-1, 0]))
    assert (games.states == states).all(axis=1).tolist() == [True, False]
    assert (games.observations[0] == frames[0]).all()
    assert (games.rewards[0], games.steps.tolist()) == (0, [3, 6])


def test_restored_games_go_on_exactly(env):
    games, others = games_of(env, (0, 1), max_episode_steps=60), games_of(env, (8, 9), max_episode_steps=60)
    actions = np.random.default_rng(0).integers(games.actions, size=(50, 2))
    play(games, actions)
    saved = json.loads(json.dumps(games.state(), default=np.ndarray.tolist))
    assert others.restore(saved)
    np.testing.assert_array_equal(others.observations, games.observations)
    np.testing.assert_array_equal(play(others, actions), play(games, actions))


@pytest.mark.parametrize("observation", ["pixels", "state"])
def test_the_description_is_gymnasiums(env, observation):
    reference = games_of(env, reference=True, observation=observation)
    assert describe(Config(recipe="paper", env=env, observation=observation))[:3] == (
        reference.actions,
        reference.observations.shape[1:],
        reference.observations.dtype,
    )
