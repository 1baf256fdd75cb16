"""A game that is defined in a script or notebook, played in a process that cannot import it."""

import subprocess
import sys

NOTEBOOK = """
import pathlib, threading
import gymnasium, numpy as np
from prizes import prize
from qsweep.rl.config import Config
from qsweep.rl.games.gymnasium.transfer import pack_definitions

class Game(gymnasium.Env):
    action_space = observation_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, prize(), True, False, {}

class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward

gymnasium.register("Game-v0", "__main__:Game")
config = Config(recipe="modern", env="Game-v0", wrappers=["__main__:Doubled"])
pathlib.Path("packed").write_bytes(pack_definitions([config, Config(recipe="modern", env="__main__:Game")]))
assert pack_definitions([Config(recipe="modern", env="CartPole-v1")]) is None
Game.lock = threading.Lock()
try:
    pack_definitions([config])
except ValueError as error:
    print(error)
"""
WORKER = """
import pathlib
import numpy as np
from qsweep.rl.config import Config
from qsweep.rl.games.catalog import describe, make_games
from qsweep.rl.games.gymnasium.transfer import unpack_definitions

unpack_definitions(pathlib.Path("packed").read_bytes())
games = make_games(Config(recipe="modern", env="Game-v0", wrappers=["__main__:Doubled"]), [np.random.SeedSequence(0)])
games.step(np.array([0]))
print(games.scores[0], games.rewards[0], describe(Config(recipe="modern", env="__main__:Game")).actions)
"""


def test_it_is_carried_with_its_wrapper_and_helpers_or_refused(tmp_path):
    (tmp_path / "prizes.py").write_text("def prize():\n    return 7\n")
    refusal = subprocess.check_output([sys.executable, "-c", NOTEBOOK], cwd=tmp_path, text=True)
    assert "cannot be sent to the workers" in refusal
    assert "a file beside the spec" in refusal
    assert subprocess.check_output([sys.executable, "-P", "-c", WORKER], cwd=tmp_path, text=True) == "7.0 14.0 2\n"
