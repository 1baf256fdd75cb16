import io

import cv2
import gymnasium
import numpy as np
import pytest

from qsweep.rl.config import Config
from qsweep.rl.games.catalog import describe, make_games, to_frame
from qsweep.rl.learner import Learner

pytest.importorskip("ale_py")


def config_of(game="Breakout", **settings):
    return Config(recipe="paper", env=f"ALE/{game}-v5", **{"frame_skip": 4} | settings)


def games_of(game="Breakout", seed=0, **settings):
    return make_games(config_of(game, **settings), [np.random.SeedSequence(seed)])


def random_actions(games, count):
    return np.random.default_rng(0).integers(games.actions, size=(count, 1))


def test_the_2013_protocol_is_ales_game_scaled_and_cropped():
    games = games_of()
    reference = gymnasium.make("ALE/Breakout-v5", repeat_action_probability=0.0, obs_type="grayscale")
    reference.reset()
    score = 0
    for action in random_actions(games, 1000):
        games.step(action)
        screen, reward, terminal, _, _ = reference.step(action[0])
        expected = cv2.resize(screen, (84, 110), interpolation=cv2.INTER_LINEAR)[18:102]
        assert np.abs(games.observations[0].astype(int) - expected).max() <= 1
        assert (games.rewards[0], games.terminal[0], games.over[0]) == (reward, terminal, terminal)
        score += reward
        if terminal:
            break
    assert terminal
    assert score > 0
    assert np.abs(to_frame(config_of(), games.picture(0)).astype(int) - games.observations[0]).max() <= 1


def test_the_2015_protocol_pools_two_frames_and_ends_the_bootstrap_with_each_life():
    games = games_of(atari_protocol=2015)
    reference = gymnasium.make("BreakoutNoFrameskip-v4", obs_type="grayscale")
    reference.reset()
    for _ in range(np.random.default_rng(np.random.SeedSequence(0)).integers(1, 31)):
        reference.step(0)
    lives_left = []
    for action in random_actions(games, 1000):
        games.step(action)
        steps = [reference.step(action[0]) for _ in range(4)]
        expected = cv2.resize(np.maximum(steps[2][0], steps[3][0]), (84, 84), interpolation=cv2.INTER_AREA)
        assert np.abs(games.observations[0].astype(int) - expected).max() <= 1
        if games.terminal[0]:
            lives_left.append(steps[3][4]["lives"])
        if games.over[0]:
            break
    assert lives_left == [4, 3, 2, 1, 0]


def test_sticky_actions_repeat_the_last_one_at_the_stated_rate():
    games, repeats = games_of("Pong", sticky_actions=0.25, frame_skip=1), 0
    for _ in range(1000):
        held = games.state()["held"][0]
        games.step(np.array([2 if held == 3 else 3]))
        repeats += games.state()["held"][0] == held
    assert repeats == pytest.approx(250, abs=45)


@pytest.mark.parametrize(("game", "protocol", "frame_skip"), [("Seaquest", 2015, 1), ("Breakout", 2013, 4)])
def test_a_restored_game_goes_on_exactly_with_sticky_actions(game, protocol, frame_skip):
    settings = {"atari_protocol": protocol, "frame_skip": frame_skip, "sticky_actions": 0.25, "max_episode_steps": 300}
    games, other = games_of(game, 0, **settings), games_of(game, 1, **settings)
    actions = random_actions(games, 220)

    def play(games):
        frames = []
        for action in actions:
            games.step(action)
            frames.append(games.observations.copy())
            if games.over[0]:
                assert (games.steps[0], games.terminal[0]) == (300, False)
                games.reset(0)
        return frames

    play(games)
    assert other.restore(games.state())
    np.testing.assert_array_equal(play(other), play(games))


def test_the_action_set_is_minimal_unless_asked_and_the_state_is_the_ram():
    assert describe(config_of())[:3] == (4, (84, 84), np.uint8)
    every = config_of(env_kwargs={"full_action_space": True}, observation="state")
    assert describe(every)[:3] == (18, (128,), np.float32)


def test_a_restored_seed_learns_exactly_as_it_does_beside_another():
    network = dict(channels="16-32", kernels="8-4", strides="4-2", head_layers=128)
    config = Config(env="ALE/Breakout-v5", steps=100, batch_size=8, eval_every=0, **network)
    both, paused, restored = (Learner(config, seeds, None) for seeds in ([0, 1], [1], [1]))
    paused.advance(70)
    paused.save(file := io.BytesIO())
    restored.load(io.BytesIO(file.getvalue()))
    for run in (both, restored):
        run.advance(100)
    assert restored.policy(0) == both.policy(1) != paused.policy(0)
