"""One copy of a gymnasium game, as the user's settings make it."""

from typing import Any

import gymnasium
import numpy as np

from qsweep.rl.games.frames import as_rgb
from qsweep.rl.games.gymnasium.generators import GlobalGenerators
from qsweep.rl.games.gymnasium.registry import make_env
from qsweep.rl.games.gymnasium.spaces import MASK_KEYS, flattens_text
from qsweep.rl.games.gymnasium.wrappers import Scorer, wrap
from qsweep.rl.games.settings import GameSettings
from qsweep.rl.imports import blame, blaming

_RESET_FORM = "gymnasium's form is `def reset(self, seed=None, options=None)`, which returns `observation, info`"
STEP_FORM = "gymnasium's step returns `observation, reward, terminated, truncated, info`"


class Environment:
    """What the game draws from the global generators while it is made depends on `seed` alone."""

    def __init__(self, config: GameSettings, limit: int, seed: int, *, render: bool, uses_random: bool) -> None:
        self.name = config.env
        self.generators = GlobalGenerators(uses_random=True)
        options = {"render_mode": "rgb_array"} if render else {}
        self.scorer: Scorer | None = None
        with self.generators:
            self.generators.seed(seed)
            # The caller counts the steps, which is faster. But wrappers may look for gymnasium's time limit.
            self.env = make_env(config, max_episode_steps=limit if config.wrappers else -1, **options)
            if config.wrappers:
                self.scorer = Scorer(self.env)
                self.env = wrap(self.scorer, config)
            elif type(self.env) is gymnasium.wrappers.OrderEnforcing:
                self.env = self.env.env
        if config.recipe == "paper" and config.observation == "state" and flattens_text(self.env):
            self.env = gymnasium.wrappers.FlattenObservation(self.env)
        self.generators.uses_random = uses_random
        self.mask_method = self.env.get_wrapper_attr("action_masks") if self._has("action_masks") else None

    def _has(self, method: str) -> bool:
        return self.env.has_wrapper_attr(method) and callable(self.env.get_wrapper_attr(method))

    def reset(self, seed: int | None) -> tuple[Any, dict[str, Any]]:
        try:
            result = self.env.reset(seed=seed)
        except (Exception, SystemExit) as error:
            hint = f". {_RESET_FORM}" if isinstance(error, TypeError) and "reset()" in str(error) else ""
            raise ValueError(f"{blame(error, f'{self.name} failed to reset')}{hint}") from error
        if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], dict)):
            raise ValueError(f"{self.name}: reset() returned {result!r:.80}. {_RESET_FORM}, where info is a dict")
        return result[0], result[1]

    def mask(self, observation: Any, info: Any, key: str | None) -> Any:
        """The game's own mask, or None if it gives none. `key` is where an observation holds it."""
        if self.mask_method:
            try:
                return self.mask_method()
            except (Exception, SystemExit) as error:
                raise blame(error, f"{self.name} failed in action_masks()") from error
        if key:
            return observation.get(key) if isinstance(observation, dict) else None
        return info.get(MASK_KEYS[0], info.get(MASK_KEYS[1])) if isinstance(info, dict) else None

    def render(self) -> np.ndarray:
        """(height, width, 3) bytes."""
        with blaming(f"{self.name} failed to render"):
            picture = np.asarray(self.env.render())
        try:
            return as_rgb(picture)
        except ValueError as error:
            raise ValueError(f"{self.name}: render() gave {error}. Mend it, or use observation: state") from None

    def close(self) -> None:
        with blaming(f"{self.name} failed to close"):
            self.env.close()
