"""The compiled games as ordinary gymnasium environments. Importing this module registers them under `qsweep/`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from qsweep.rl.config import Config
from qsweep.rl.games.catalog import describe
from qsweep.rl.games.classic.games import CompiledGames
from qsweep.rl.games.settings import COMPILED_GAMES
from qsweep.rl.streams import Uniforms

_LARGEST = np.finfo(np.float32).max
_STATE_BOUNDS = {
    "CartPole-v0": ([-4.8, -_LARGEST, -0.42, -_LARGEST], [4.8, _LARGEST, 0.42, _LARGEST]),
    "Acrobot-v1": ([-1, -1, -1, -1, -4 * np.pi, -9 * np.pi], [1, 1, 1, 1, 4 * np.pi, 9 * np.pi]),
    "MountainCar-v0": ([-1.2, -0.07], [0.6, 0.07]),
}


class CompiledEnv(gymnasium.Env):
    """`frames`: (80, 80, 1) bytes. `pixels`: the frame minus the one before, in -1..1. `state`: gymnasium's vector."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(
        self, game: str, observation: str = "frames", frame_skip: int = 3, render_mode: str | None = None
    ) -> None:
        # Time limits are the business of gymnasium's wrapper.
        settings = {"env": game, "observation": observation, "frame_skip": frame_skip, "max_episode_steps": 10**10}
        config = Config.from_settings(settings)
        info = describe(config)
        self._games = CompiledGames(config, info, [np.random.SeedSequence(0)], draw=True)
        self._kind = config.observation
        self._action = np.zeros(1, np.int64)
        self._seen = self._games.observations[0]
        self._previous = np.zeros_like(self._seen)
        self.render_mode = render_mode
        self.action_space = spaces.Discrete(info.actions)
        if self._kind == "state":
            self.observation_space = spaces.Box(*np.array(_STATE_BOUNDS[config.env], np.float32))
        elif self._kind == "frames":
            self.observation_space = spaces.Box(0, 255, (*info.shape, 1), np.uint8)
        else:
            self.observation_space = spaces.Box(-1, 1, (*info.shape, 1), np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._games.uniforms = Uniforms([self.np_random])
        self._games.reset(0)
        self._previous[...] = self._seen
        return self._observation(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        if not 0 <= action < self._games.actions:
            raise ValueError(f"action {action!r} is not in {self.action_space}")
        self._action[0] = action
        self._previous[...] = self._seen
        self._games.step(self._action)
        return self._observation(), float(self._games.rewards[0]), bool(self._games.terminal[0]), False, {}

    def _observation(self) -> np.ndarray:
        if self._kind == "pixels":
            return (np.subtract(self._seen, self._previous, dtype=np.float32) / 255)[..., None]
        return self._seen.copy() if self._kind == "state" else self._seen[..., None].copy()

    def render(self) -> Any:
        return self._games.picture(0) if self.render_mode == "rgb_array" else None


for _game in COMPILED_GAMES:
    # 3,334 actions are the 10,000 steps of a sweep's episode, at the default frame skip.
    gymnasium.register(f"qsweep/{_game}", f"{__name__}:CompiledEnv", max_episode_steps=3334, kwargs={"game": _game})
