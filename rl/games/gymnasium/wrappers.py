"""The setting `wrappers`. They change what the agent sees and learns from, and never what it scores."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from qsweep.rl.games.settings import GameSettings
from qsweep.rl.imports import blaming, import_attribute
from qsweep.rl.spelling import suggestion


def as_number(reward: Any) -> float:
    try:
        return float(reward)
    except TypeError:
        return float(np.asarray(reward).item())  # an array of one number


class Scorer(gymnasium.Wrapper):
    """Lies under the user's wrappers, and adds up the game's own reward."""

    score = 0.0

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.score += as_number(result[1])
        return result


def find_wrapper(name: str) -> Callable[..., gymnasium.Env]:
    if ":" in name:
        return import_attribute(name)
    if name not in gymnasium.wrappers.__all__:
        raise ValueError(
            f"gymnasium has no wrapper {name}.{suggestion(name, gymnasium.wrappers.__all__)} Name your own as"
            " module:Class"
        )
    with blaming(f"the wrapper {name} failed to load"):
        return getattr(gymnasium.wrappers, name)


def wrap(env: gymnasium.Env, config: GameSettings) -> gymnasium.Env:
    """The first wrapper is the innermost."""
    for name, keywords in config.wrapper_keywords:
        wrapper = find_wrapper(name)
        with blaming(f"the wrapper {name} failed to start"):
            env = wrapper(env, **keywords)
        if not isinstance(env, gymnasium.Env):
            raise ValueError(f"the wrapper {name} gave {env!r:.60}. Derive it from gymnasium.Wrapper")
    return env
