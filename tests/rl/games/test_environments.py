"""Games of gymnasium's and of a user's own, and the refusals."""

import subprocess
import sys
import textwrap

import gymnasium
import numpy as np
import pytest

from qsweep.rl.config import Config
from qsweep.rl.games.catalog import basis_settings, describe, make_games

CORRIDOR = """
import gymnasium
import numpy as np
from gymnasium import spaces

class Corridor(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self, length=8, render_mode=None, fault=None):
        self.length, self.render_mode, self.fault = length, render_mode, fault
        self.action_space = spaces.Discrete(3, start=-1)
        self.observation_space = spaces.Dict(cell=spaces.Discrete(length), wind=spaces.Box(0, 1, (1,)))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return self.observe(), {}

    def step(self, action):
        self.cell = max(0, self.cell + action)
        result = self.observe(), 1, self.cell == self.length - 1, False, {}
        return result[:4] if self.fault == "old" else result

    def observe(self):
        stream = np.random.default_rng() if self.fault == "unseeded" else self.np_random
        return {"cell": self.cell, "wind": stream.random(1, np.float32)}

    def render(self):
        picture = np.zeros((20, 10 * self.length, 3), np.uint8)
        picture[:, 10 * self.cell : 10 * self.cell + 10] = 255
        return {"blank": None, "floats": picture / 255, "grey": picture[..., 0]}.get(self.fault, picture)

class Blind(Corridor):
    metadata = {}

    def __init__(self):
        super().__init__()

gymnasium.register("Corridor-v0", Corridor, max_episode_steps=12)
gymnasium.register("Blind-v0", Blind)
"""


@pytest.fixture(scope="module", autouse=True)
def own_games(tmp_path_factory):
    folder = tmp_path_factory.mktemp("games")
    (folder / "test_corridor.py").write_text(CORRIDOR)
    (folder / "test_needy.py").write_text("import a_package_that_is_absent")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield
    sys.modules.pop("test_corridor", None)
    for name in ("Corridor-v0", "Blind-v0"):
        gymnasium.registry.pop(name, None)


def games_of(env="test_corridor:Corridor-v0", seed=0, **settings):
    return make_games(Config(recipe="paper", env=env, **{"frame_skip": 1} | settings), [np.random.SeedSequence(seed)])


def play_out(games, policy):
    while not games.over[0]:
        games.step(np.array([policy(games.observations[0])]))
    return games.steps[0], games.terminal[0]


def test_a_state_is_flattened_and_actions_count_from_zero():
    games = games_of(observation="state", env_kwargs={"length": 4}, frame_skip=2)
    games.step(np.array([2]))
    assert games.observations[0, :4].tolist() == [0, 0, 1, 0]
    assert (games.observations.shape, games.rewards[0], games.over[0]) == ((1, 5), 2, False)
    games.step(np.array([2]))
    assert (games.rewards[0], games.terminal[0], games.over[0]) == (1, True, True)


@pytest.mark.parametrize("fault", [None, "grey", "floats"])
def test_pixels_come_from_the_renderer(fault):
    games = games_of(env_kwargs={"fault": fault})
    games.step(np.array([2]))
    assert np.flatnonzero(games.observations[0, 40] > 127).tolist() == list(range(10, 20))
    assert games.picture(0).shape == (20, 80, 3)


def balance(state):
    return int(state @ (0.1, 0.5, 10, 2) > 0)


@pytest.mark.parametrize(
    ("env", "settings", "steps"),
    [
        ("CartPole-v1", {}, 500),
        ("CartPole-v1", {"max_episode_steps": 70}, 70),
        ("CartPole-v1", {"max_episode_steps": 700, "env_kwargs": {"max_episode_steps": -1}}, 700),
        ("CartPole-v0", {"max_episode_steps": 700}, 700),
        ("CartPole-v0", {"max_episode_steps": 700, "env_kwargs": {"sutton_barto_reward": True}}, 700),
    ],
)
def test_only_the_three_games_lose_their_time_limit(env, settings, steps):
    assert play_out(games_of(env, observation="state", **settings), balance) == (steps, False)


def test_keyword_arguments_reach_a_game_that_is_otherwise_compiled():
    games = games_of("CartPole-v0", observation="state", env_kwargs={"sutton_barto_reward": True})
    games.step(np.array([0]))
    assert games.rewards[0] == 0


@pytest.mark.parametrize("steps", [0, 5, 12, 17])
def test_a_seeded_game_is_restored_exactly(steps):
    games, other = games_of(observation="state"), games_of(observation="state", seed=1)

    def play(games, count):
        seen = [games.observations.copy()]
        for step in range(count):
            games.step(np.array([step % 3]))
            if games.over[0]:
                games.reset(0)
            seen.append(games.observations.copy())
        return seen

    play(games, steps)
    assert other.restore(games.state())
    np.testing.assert_array_equal(play(other, 30), play(games, 30))


def test_a_game_that_ignores_its_seed_cannot_be_restored():
    games = games_of(observation="state", env_kwargs={"fault": "unseeded"})
    games.step(np.array([2]))
    assert not games.restore(games.state())


@pytest.mark.parametrize(
    ("env", "kwargs", "message"),
    [
        ("Pendulum-v1", {}, "can be counted.*DiscretizeAction"),
        ("CartPol-v1", {}, "unknown game CartPol-v1. Did you mean CartPole-v1"),
        ("FrozenLake", {}, "Did you mean FrozenLake-v1"),
        ("nowhere:Game-v0", {}, "Put nowhere.py beside the spec"),
        ("test_needy:Game-v0", {}, "importing test_needy failed.*a_package_that_is_absent"),
        ("test_corridor:Coridor-v0", {}, "registers no game.*Did you mean Corridor-v0"),
        ("test_corridor:Blind-v0", {}, "cannot render.*observation: state"),
        ("test_corridor:Corridor-v0", {"fault": "blank"}, "not a picture.*observation: state"),
        ("test_corridor:Corridor-v0", {"fault": "old"}, "terminated, truncated, info"),
        ("test_corridor:Corridor-v0", {"lenght": 3}, "failed to start.*lenght"),
        ("CartPole-v1", {"render_mode": "human"}, "leave render_mode out"),
        ("ALE/Brekout-v5", {}, "Did you mean ALE/Breakout-v5"),
        ("ALE/Pong-v5", {"frameskip": 2}, "Use the settings frame_skip"),
    ],
)
def test_refusals_give_the_remedy(env, kwargs, message):
    with pytest.raises(ValueError, match=message):
        describe(Config(recipe="paper", env=env, env_kwargs=kwargs))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    with pytest.raises(ValueError, match=r"`atari` extra.*pip install ale-py"):
        describe(Config(recipe="paper", env="ALE/Zaxxon-v5"))


@pytest.mark.parametrize("settings", [{"observation": "state"}, {"model": "Random"}])
def test_a_game_need_not_render_if_nobody_looks(settings):
    assert describe(Config(recipe="paper", env="test_corridor:Blind-v0", **settings)).actions == 3


def test_describing_a_compiled_game_loads_no_game_library():
    script = """
        import sys
        from qsweep.rl.config import Config
        from qsweep.rl.games.catalog import describe
        describe(Config(recipe="paper"))
        sys.exit(" ".join({"numba", "gymnasium", "pygame"} & sys.modules.keys()) or 0)
    """
    subprocess.run([sys.executable, "-P", "-c", textwrap.dedent(script)], check=True)


def test_a_basis_depends_on_the_game_and_the_fit_alone():
    plain = basis_settings(Config(recipe="paper"))
    assert basis_settings(Config(recipe="paper", model="DQCNN-PCA-Mini", pca_whiten=1, lr=0.1, history=4)) == plain
    for change in ({"frame_skip": 2}, {"observation": "frames"}, {"pca_components": 9}, {"env": "Acrobot"}):
        assert basis_settings(Config(recipe="paper", **change)) != plain
    assert basis_settings(Config(recipe="paper", model="DQN-GS")) is None
