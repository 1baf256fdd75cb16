"""The settings of the game and of what the agent sees of it."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field, JsonValue, field_validator

from qsweep.rl.settings import MOST, Condition, Settings
from qsweep.rl.spelling import Real, Whole, fold, one_of

COMPILED_GAMES = ("CartPole-v0", "Acrobot-v1", "MountainCar-v0")
_GAME_SPELLINGS = {fold(spelling): game for game in COMPILED_GAMES for spelling in (game, game.split("-")[0])}


class GameSettings(Settings):
    env: str = Field(default="CartPole-v0", min_length=1, max_length=200)
    """A compiled game, an Atari game (`ALE/Breakout-v5`), or any gymnasium id or `module:id`."""
    env_kwargs: dict[str, JsonValue] = Field(default={})
    """Keyword arguments for `gymnasium.make`."""
    observation: Annotated[str, one_of("pixels", "frames", "state")] = "pixels"
    """`pixels`: the frame minus the one before. `frames`: the frame itself. `state`: the game's own vector."""
    history: Whole = Field(default=1, ge=1, le=64)
    """Observations stacked into one state."""
    frame_skip: Whole = Field(default=3, ge=1, le=1000)
    """Steps of the game for each action. If unset: 3 in the compiled games, 4 in Atari, 1 in any other."""
    max_episode_steps: Whole = Field(default=10_000, ge=1, le=MOST)
    """Steps of the game after which an episode is cut (108,000 in Atari if unset). Learning bootstraps through it."""
    clip_rewards: bool = False
    """Learn from rewards clipped to ±1. Scores are never clipped."""
    atari_protocol: Annotated[str, one_of("2013", "2015")] = "2013"
    """`2013`: scale, then crop. `2015`: maximum of two frames, no-op starts, and a lost life ends the bootstrap."""
    sticky_actions: Real = Field(default=0.0, ge=0, lt=1)
    """The chance that an Atari game repeats the previous action."""

    @field_validator("env")
    @classmethod
    def _spell_game(cls, env: str) -> str:
        return _GAME_SPELLINGS.get(fold(env), env.strip())

    @property
    def is_atari(self) -> bool:
        return bool(re.match(r"(ale_py:)?(ALE/|\w+NoFrameskip-v)", self.env))

    @property
    def frame_side(self) -> int:
        return 84 if self.is_atari else 80

    def _derived_defaults(self) -> dict[str, Any]:
        defaults = super()._derived_defaults()
        if self.is_atari:
            return defaults | {"frame_skip": 4, "max_episode_steps": 108_000}
        return defaults if self.env in COMPILED_GAMES else defaults | {"frame_skip": 1}

    def _conditions(self) -> Iterator[Condition]:
        yield from super()._conditions()
        yield Condition("observation history clip_rewards", self.kind.learns, "to a model that learns")
        yield Condition("atari_protocol sticky_actions", self.is_atari, "to Atari games")

    def _contradictions(self) -> Iterator[str]:
        yield from super()._contradictions()
        if self.kind.input == "state" and self.observation != "state":
            yield f"model {self.model} needs observation: state. From pixels, use {self.model}-PCA or {self.model}-GS"
