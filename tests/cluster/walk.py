"""A user's own game. It crawls while the file `brake` exists, so a trial can be caught running at little cost."""

import time
import traceback
from pathlib import Path

import gymnasium
import numpy as np


class Walk(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-10, 10, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, brake, render_mode=None):
        self.brake = Path(brake)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1)
        return np.array([self.place], np.float32), {}

    def step(self, action):
        # Only in training, and not while a run samples its first states.
        if self.brake.exists() and any(frame.f_code.co_name == "advance" for frame, _ in traceback.walk_stack(None)):
            time.sleep(0.03)
        self.place += action - 0.5 + self.np_random.normal(0, 0.3)
        return np.array([self.place], np.float32), 1.0, abs(self.place) > 2, False, {}


gymnasium.register("Walk-v0", Walk, max_episode_steps=30)
