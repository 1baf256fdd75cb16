import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from qsweep.rl.games.settings import COMPILED_GAMES


def make(game, **kwargs):
    return gymnasium.make(f"qsweep.rl.games.registered:qsweep/{game}", **kwargs)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observation", ["frames", "pixels", "state"])
@pytest.mark.parametrize("game", COMPILED_GAMES)
def test_passes_gymnasiums_checker(game, observation):
    env = make(game, observation=observation, render_mode="rgb_array")
    check_env(env.unwrapped)
    assert env.observation_space.contains(env.reset(seed=0)[0])


def test_pixels_are_the_signed_change_of_frames():
    frames, pixels = make("Acrobot-v1"), make("Acrobot-v1", observation="pixels")
    first, _ = frames.reset(seed=1)
    assert not pixels.reset(seed=1)[0].any()
    change = (frames.step(0)[0].astype(int) - first) / 255
    assert change.min() < 0 < change.max()
    np.testing.assert_allclose(pixels.step(0)[0], change, atol=1e-6)


def test_a_seed_starts_where_gymnasiums_does():
    ours, theirs = make("MountainCar-v0", observation="state", frame_skip=1), gymnasium.make("MountainCar-v0")
    np.testing.assert_array_equal(ours.reset(seed=5)[0], theirs.reset(seed=5)[0])
    np.testing.assert_allclose(ours.step(2)[0], theirs.step(2)[0])


def test_an_action_out_of_range_is_refused():
    env = make("CartPole-v0")
    env.reset()
    with pytest.raises(ValueError, match="not in Discrete"):
        env.step(2)
