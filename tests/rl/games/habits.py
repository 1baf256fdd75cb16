"""Small games, each written with one habit of real environments. Their ids are `habits:habits/NAME-v0`."""

import os
import sys

import gymnasium
import numpy as np
from gymnasium import spaces


class Base(gymnasium.Env):
    """Five steps. Action 1 pays 1."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(0, 1, (1,))

    def observe(self):
        return np.float32([0])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.cue = 0, int(self.np_random.integers(2))
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        return self.observe(), float(action), self.t == 5, False, {}


class Cue(Base):
    """One step, which pays 1 for the action that the observation shows."""

    def observe(self):
        return np.float32([self.cue])

    def step(self, action):
        return self.observe(), float(action == self.cue), True, False, {}


class IntSpace(Cue):
    observation_space = spaces.Box(0, 1, (1,), np.int32)

    def observe(self):
        return np.array([0.2 + 0.6 * self.cue])


class Camera(Cue):
    """The observation is a picture, and there is no render()."""

    def __init__(self, floats=False):
        self.floats = floats
        self.observation_space = spaces.Box(0, 1, (1, 36, 36)) if floats else spaces.Box(0, 255, (36, 36, 1), np.uint8)

    def observe(self):
        picture = np.full((36, 36, 1), 90, np.uint8)
        picture[14:20, 4 + 22 * self.cue : 10 + 22 * self.cue] = 255
        return picture.transpose(2, 0, 1) / 255 if self.floats else picture


class Mission(Cue):
    observation_space = spaces.Dict({"lamp": spaces.Discrete(2), "mission": spaces.Space()})

    def observe(self):
        return {"lamp": self.cue, "mission": "press the lit button"}


class Headless(Cue):
    """Like some pygame games, it draws nothing under SDL's dummy driver."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode=None, blank=False):
        self.render_mode, self.blank = render_mode, blank

    def render(self):
        picture = np.zeros((16, 16, 3), np.uint8)
        if os.environ.get("SDL_VIDEODRIVER") != "dummy" and not self.blank:
            picture[:, 8 * self.cue : 8 + 8 * self.cue] = 255
        return picture


class Tally(Base):
    """Counts the steps of all its copies, and notes their render modes."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    steps, modes = 0, frozenset()

    def __init__(self, render_mode=None):
        self.render_mode = render_mode
        Tally.modes |= {render_mode}

    def step(self, action):
        Tally.steps += 1
        return super().step(action)

    def render(self):
        return np.repeat(np.uint8(255) * (np.arange(8) == self.t)[None, :, None], 8, 0)


class BareReset(Base):
    """Half moved from gym: reset() returns no info, and its observation has two numbers."""

    observation_space = spaces.Box(0, 10, (2,))

    def observe(self):
        return np.float32([1, 9 - self.t])

    def reset(self, seed=None, options=None):
        return super().reset(seed=seed)[0]


class Seedless(Base):
    def reset(self):
        return super().reset()


class GlobalRandom(Base):
    """Its rewards come from numpy's global generator."""

    def __init__(self, reseeds=True):
        self.reseeds, self.level = reseeds, np.random.random()

    def reset(self, seed=None, options=None):
        if self.reseeds:
            np.random.seed(seed)
        return super().reset(seed=seed)

    def step(self, action):
        return super().step(action)[0], self.level + np.random.normal(), self.t == 5, False, {}


class HiddenRandom(Base):
    """Its rewards come from `random`, which its module does not import."""

    def step(self, action):
        import random

        return super().step(action)[0], random.random(), self.t == 5, False, {}


class Gaps(Base):
    """A table with a missing value in its row `at`."""

    def __init__(self, at=0, reward=False):
        self.at, self.reward = at, reward

    def observe(self):
        return np.float32([np.nan if self.t == self.at and not self.reward else 0.5])

    def step(self, action):
        observation = super().step(action)[0]
        return observation, np.inf if self.t == self.at and self.reward else 0, False, False, {}


class Quitter(Base):
    def step(self, action):
        if self.t == 40:
            sys.exit(3)
        return super().step(action)[0], 0, False, False, {}


class Dials(Base):
    action_space = spaces.MultiDiscrete([3, 2])

    def step(self, action):
        return self.observe(), float(action[0] == 2 and action[1] == 1), True, False, {}


class Masked(Base):
    """Only the actions in the mask are legal, and the best of them pays 1. `by` is how the mask is given."""

    action_space = spaces.Discrete(4)

    def __init__(self, by="info"):
        self.by = by
        if by == "key":
            self.observation_space = spaces.Dict(cue=self.observation_space, action_mask=spaces.MultiBinary(4))
        if by == "method":
            self.action_masks = lambda: [bool(flag) for flag in self.mask]

    def observe(self):
        self.mask = np.int8([1, 1, self.cue, 0]) * (self.t == 0)
        return {"cue": np.float32([0]), "action_mask": self.mask} if self.by == "key" else np.float32([0])

    def info(self):
        return {"action_mask": self.mask} if self.by == "info" else {}

    def reset(self, seed=None, options=None):
        return super().reset(seed=seed)[0], self.info()

    def step(self, action):
        if not self.mask[action]:
            raise ValueError(f"illegal action {action}")
        self.t += 1
        return self.observe(), float(action == 1 + self.cue), True, False, self.info()


class Shaped(gymnasium.RewardWrapper):
    def __init__(self, env, bonus=0.0):
        super().__init__(env)
        self.bonus = bonus

    def reward(self, reward):
        return reward + self.bonus


for game in (Base, *Base.__subclasses__(), *Cue.__subclasses__()):
    gymnasium.register(f"habits/{game.__name__}-v0", game)
