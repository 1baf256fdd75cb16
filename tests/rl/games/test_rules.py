"""The rules that each recipe gives a game, and the games of other packages."""

from importlib.util import find_spec

import gymnasium
import numpy as np
import pytest

from qsweep.rl.config import Config
from qsweep.rl.games.catalog import basis_settings, describe, is_compiled, make_games


def modern(env, **settings):
    return Config(recipe="modern", env=env, **settings)


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize("env", ["CartPole-v0", "CartPole-v1", "Acrobot-v1", "MountainCar-v0"])
def test_a_compiled_game_is_gymnasiums_to_its_time_limit(env):
    config, seed = modern(env), np.random.SeedSequence(3)
    assert is_compiled(config)
    games, reference = make_games(config, [seed]), gymnasium.make(env)
    reference.np_random = np.random.default_rng(seed)
    observation, _ = reference.reset()
    while not games.over[0]:
        np.testing.assert_allclose(games.observations[0], observation, atol=1e-4)
        action = int(observation @ (0.1, 0.5, 10, 2) > 0) if env.startswith("CartPole") else 1
        games.step(np.array([action]))
        observation, reward, terminal, cut, _ = reference.step(action)
        assert (games.scores[0], games.terminal[0], games.over[0]) == (reward, terminal, terminal or cut)
    assert games.steps[0] == reference.spec.max_episode_steps


@pytest.mark.parametrize(
    ("env", "settings", "steps"),
    [
        ("Taxi-v4", {}, 200),
        ("Taxi-v4", {"max_episode_steps": 300}, 300),
        ("Taxi-v4", {"max_episode_steps": 300, "wrappers": ["RecordEpisodeStatistics"]}, 300),
        ("Taxi-v4", {"env_kwargs": {"max_episode_steps": 30}}, 30),
        ("MountainCar-v0", {"env_kwargs": {"max_episode_steps": 300}}, 300),
        ("MountainCar-v0", {"env_kwargs": {"goal_velocity": 0.01}}, 200),
        ("CliffWalking-v1", {}, 10_000),
    ],
)
def test_an_episode_is_cut_at_the_users_limit_or_else_the_games(env, settings, steps):
    games = make_games(modern(env, **settings), [np.random.SeedSequence(0)])
    while not games.over[0]:
        games.step(np.array([0]))
    assert (games.steps[0], games.info.limit, games.terminal[0]) == (steps, steps, False)


def test_paper_keeps_its_own_rules():
    assert not is_compiled(Config(recipe="paper", env="CartPole-v1"))
    assert describe(Config(recipe="paper", env="MountainCar-v0")).limit == 10_000
    assert not describe(Config(recipe="paper", env="Taxi-v4", observation="state")).masked
    assert describe(modern("Taxi-v4")).masked


@pytest.mark.parametrize(("env", "sticky"), [("ale_py:Pong-v4", 0), ("ALE/Pong-v5", 0.25)])
def test_an_atari_id_is_played_as_atari(env, sticky):
    config = modern(env)
    assert [config.settings[name] for name in ("atari_protocol", "frame_skip", "sticky_actions")] == ["2015", 4, sticky]
    assert describe(config)[:2] == (6, (84, 84))


def test_an_atari_id_that_cannot_be_told_from_its_name_is_refused():
    with pytest.raises(ValueError, match="Name it ALE/Pong-v5, or ale_py:Pong-v4"):
        describe(modern("Pong-v4"))


@pytest.mark.parametrize(
    ("typed", "spelt"),
    [
        ("mine:Shaped", ["mine:Shaped"]),
        ([{"mine.wrap.Shaped": {}}, {"gymnasium.wrappers.ClipReward": None}], ["mine.wrap:Shaped", "ClipReward"]),
        ({"mine:Shaped": {"b": 1, "a": 2}}, [{"mine:Shaped": {"a": 2, "b": 1}}]),
        ("none", []),
    ],
)
def test_wrappers_have_one_spelling(typed, spelt):
    config = Config(recipe="paper", wrappers=typed)
    assert str(config.settings["wrappers"]) == str(spelt)
    assert Config.from_settings(config.settings).wrappers == config.wrappers
    assert (basis_settings(config) == basis_settings(Config(recipe="paper"))) == (not spelt)


@pytest.mark.parametrize("wrappers", [[3], [{"mine:Shaped": 3}], ["mine.py:Shaped()"]], ids=str)
def test_wrappers_of_another_form_are_refused(wrappers):
    with pytest.raises(ValueError, match=r"a name or \{name: \{keyword: value\}\}"):
        Config(recipe="paper", wrappers=wrappers)


@pytest.mark.parametrize(
    ("package", "env", "settings", "shape"),
    [
        ("Box2D", "LunarLander-v3", {}, (8,)),
        ("minatar", "MinAtar/Breakout-v1", {}, (4, 10, 10)),
        ("minigrid", "MiniGrid-Empty-5x5-v0", {}, (7, 7, 7)),
        ("highway_env", "highway-fast-v0", {"model": "DQN-GS"}, (80, 80)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_games_of_other_packages_need_only_their_id(package, env, settings, shape):
    if not find_spec(package):
        pytest.skip(f"{package} is not installed")
    assert describe(modern(env, **settings)).shape == shape
