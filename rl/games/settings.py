"""The settings of the game and of what the agent sees of it."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue, field_validator

from qsweep.rl.settings import MOST, Condition, Settings
from qsweep.rl.spelling import Real, Whole, fold, one_of

COMPILED_GAMES = ("CartPole-v0", "Acrobot-v1", "MountainCar-v0")
"""The games of the paper, in the order in which the compiled code numbers them."""
TIME_LIMITS = {"CartPole-v0": 200, "CartPole-v1": 500, "Acrobot-v1": 500, "MountainCar-v0": 200}
"""gymnasium's, for each id that has a compiled form."""
_GAME_SPELLINGS = {fold(spelling): game for game in COMPILED_GAMES for spelling in (game, game.split("-")[0])}
_ATARI_LIMIT = 108_000
_WRAPPER = re.compile(r"([\w.]+:)?[\w.]+")


def _spell_wrappers(wrappers: Any) -> Any:
    """One spelling for each list: the name alone where there are no keywords, and gymnasium's own names bare."""
    if wrappers is None or (isinstance(wrappers, str) and fold(wrappers) in ("", "none")):
        return ()
    spelt = []
    for entry in wrappers if isinstance(wrappers, list | tuple) else [wrappers]:
        for name, keywords in entry.items() if isinstance(entry, dict) else [(entry, None)]:
            if not (isinstance(name, str) and _WRAPPER.fullmatch(name) and isinstance(keywords, dict | None)):
                raise ValueError(
                    "each must be a name or {name: {keyword: value}}, where a name is module:Class or that of one"
                    f" of gymnasium's wrappers. {entry!r:.80} is not"
                )
            name = re.sub(r"^gymnasium\.wrappers[.:](?=\w+$)", "", name)
            name = name if ":" in name else ":".join(name.rsplit(".", 1))
            spelt.append({name: dict(sorted(keywords.items(), key=str))} if keywords else name)
    return spelt


class GameSettings(Settings):
    env: str = Field(default="CartPole-v0", min_length=1, max_length=200)
    """A compiled game, an Atari game (`ALE/Breakout-v5`), or any gymnasium id or `module:id`."""
    env_kwargs: dict[str, JsonValue] = Field(default={})
    """Keyword arguments for `gymnasium.make`."""
    wrappers: Annotated[tuple[str | dict[str, dict[str, JsonValue]], ...], BeforeValidator(_spell_wrappers)] = ()
    """Each a name, or `{name: {keyword: value}}`. A name is `module:Class`, or that of one of gymnasium's wrappers."""
    observation: Annotated[str, one_of("pixels", "frames", "state", "image")] = "pixels"
    """`state`, `image`: the game's observation, flat or as an image. `frames`: its picture. `pixels`: its change."""
    history: Whole = Field(default=1, ge=1, le=64)
    """Observations stacked into one state."""
    frame_skip: Whole = Field(default=3, ge=1, le=1000)
    """Steps of the game for each action. If unset: 4 in Atari, 3 in the paper's games under `paper`, or else 1."""
    max_episode_steps: Whole = Field(default=10_000, ge=0, le=MOST)
    """Steps of the game after which an episode is cut; 0 for the game's own limit. Learning bootstraps through it."""
    action_masks: bool = False
    """Obey the game's action masks, if it has any."""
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
    def wrapper_keywords(self) -> list[tuple[str, dict[str, Any]]]:
        """Each wrapper's name and keyword arguments."""
        return [(entry, {}) if isinstance(entry, str) else next(iter(entry.items())) for entry in self.wrappers]

    @property
    def draws_frames(self) -> bool:
        return self.kind.learns and self.observation in ("frames", "pixels")

    @property
    def is_atari(self) -> bool:
        if self.recipe != "paper" and self.env.startswith("ale_py:"):
            return True
        return bool(re.match(r"(ale_py:)?(ALE/|\w+NoFrameskip-v)", self.env))

    @property
    def has_compiled_form(self) -> bool:
        return self.env in (COMPILED_GAMES if self.recipe == "paper" else TIME_LIMITS)

    @property
    def step_limit(self) -> int:
        """`max_episode_steps`, with the game's own limit in place of 0 where that is known without the game."""
        if self.max_episode_steps or "max_episode_steps" in self.env_kwargs:
            return self.max_episode_steps
        return _ATARI_LIMIT if self.is_atari else TIME_LIMITS.get(self.env, 0)

    @property
    def frame_side(self) -> int:
        return 84 if self.is_atari else 80

    def _derived_defaults(self) -> dict[str, Any]:
        defaults = super()._derived_defaults()
        if self.is_atari:
            defaults |= {"frame_skip": 4, "max_episode_steps": _ATARI_LIMIT}
        elif self.recipe != "paper" or not self.has_compiled_form:
            defaults |= {"frame_skip": 1}
        if self.recipe == "paper":
            return defaults
        if self.is_atari:
            sticky = 0.0 if self.env.endswith("-v4") else 0.25  # as ALE registers its ids
            return defaults | {"atari_protocol": "2015", "clip_rewards": True, "sticky_actions": sticky}
        limit = 0 if "max_episode_steps" in self.env_kwargs else TIME_LIMITS.get(self.env, 0)
        return defaults | {"max_episode_steps": limit, "action_masks": True}

    def _conditions(self) -> Iterator[Condition]:
        yield from super()._conditions()
        yield Condition("observation history clip_rewards", self.kind.learns, "to a model that learns")
        yield Condition("atari_protocol sticky_actions", self.is_atari, "to Atari games")
        masks = not self.is_atari and (not self.has_compiled_form or bool(self.wrappers))
        yield Condition("action_masks", masks, "to a game that can have masks")

    def _contradictions(self) -> Iterator[str]:
        yield from super()._contradictions()
        if self.is_atari and self.wrappers:
            yield "an Atari game takes no wrappers. Use atari_protocol, frame_skip, history and clip_rewards"
        if self.is_atari and self.observation == "image":
            yield "an Atari game's image is its screen. Use observation: frames"
        if self.kind.input == "state" and self.observation != "state":
            yield f"model {self.model} needs observation: state. From pixels, use {self.model}-PCA or {self.model}-GS"

    def _code(self) -> Iterator[str]:
        yield from super()._code()
        if ":" in self.env and not self.is_atari:
            yield self.env
        yield from (name for name, _ in self.wrapper_keywords if ":" in name)
