"""The check of a game before training: it is made, described, and played at random for a few steps."""

import json
import random
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np

from qsweep.rl.games.gymnasium import spaces
from qsweep.rl.games.gymnasium.environment import Environment
from qsweep.rl.games.gymnasium.games import GymnasiumGames, Traits, cannot_render
from qsweep.rl.games.gymnasium.generators import imports_random
from qsweep.rl.games.gymnasium.registry import find_spec
from qsweep.rl.games.gymnasium.wrappers import find_wrapper
from qsweep.rl.games.interface import GameInfo, random_actions
from qsweep.rl.games.settings import GameSettings
from qsweep.rl.games.translation import Description, Translation

_STEPS = 16
_STEPS_FOR_A_CHANGE = 1000
_LONGEST_EPISODE = 10_000  # of a game with no time limit

# Making a game is slow, and a grid asks about the same one for each of its configurations.
_checked: dict[str, tuple[list[Any], Traits]] = {}


def check(config: GameSettings) -> Traits:
    """Raises ValueError, with the remedy, if the game cannot be played."""
    names = {"recipe", "env", "env_kwargs", "wrappers", "observation", "max_episode_steps", "action_masks"}
    key = json.dumps([config.model_dump(mode="json", include=names), config.kind.learns])
    # A notebook may have defined the game or a wrapper anew.
    code = [find_spec(config), *(find_wrapper(name) for name, _ in config.wrapper_keywords)]
    if key not in _checked or any(old is not new for old, new in zip(_checked[key][0], code, strict=True)):
        _checked[key] = code, _play(config, _inspect(config))
    return _checked[key][1]


def _limit(config: GameSettings) -> int | None:
    """Under `paper` the earlier of two limits cuts an episode. Otherwise the setting replaces the registered limit."""
    own: Any = find_spec(config).max_episode_steps
    if config.has_compiled_form or (config.step_limit and config.recipe != "paper"):
        own = None
    own = config.env_kwargs.get("max_episode_steps") or own
    return min((limit for limit in (own, config.step_limit) if limit and limit > 0), default=None)


def _inspect(config: GameSettings) -> Traits:
    """What the game's spaces and first observation say. Masks are assumed until playing shows that there are none."""
    if config.env_kwargs.get("render_mode", "rgb_array") != "rgb_array":
        raise ValueError("leave render_mode out of env_kwargs: it follows from the setting `observation`")
    if not isinstance(config.env_kwargs.get("max_episode_steps"), int | None):
        raise ValueError("max_episode_steps in env_kwargs must be a whole number")
    limit = _limit(config) or _LONGEST_EPISODE
    with closing(Environment(config, limit, 0, render=False, uses_random=True)) as environment:
        env = environment.env
        for name in ("action_space", "observation_space"):
            if not isinstance(getattr(env, name, None), gymnasium.Space):
                raise ValueError(f"{config.env} must set self.{name} to one of gymnasium.spaces")
        with environment.generators:
            example, _ = environment.reset(0)
        renders, uses_random = "rgb_array" in env.metadata.get("render_modes", ()), imports_random(env)
        space, action_space = env.observation_space, env.action_space

    try:
        actions = spaces.describe_actions(action_space)
        image = spaces.describe_image(space, example)
        seen, left_out = _observation(config, space, image)
    except ValueError as error:
        raise ValueError(f"{config.env}: {error}") from None
    if config.draws_frames and not renders:
        other = "image" if image else "state"
        raise ValueError(f"{cannot_render(config.env)}, or learn from its own observations with observation: {other}")

    rest = {"actions": actions, "mask_key": spaces.find_mask_key(space) if config.action_masks else None}
    translation = Translation(seen | rest)
    info = GameInfo.of(config, translation.actions, 0)
    if config.kind.learns and not config.draws_frames:
        info = info._replace(shape=translation.shape, dtype=translation.dtype)
    codes = [len(part.get("counts", ())) for part in seen["parts"]]
    info = info._replace(
        limit=limit,
        image=Translation(image[0] | rest).shape if image else None,
        masked=config.action_masks,
        one_hot=sum(codes) if all(codes) and not seen["image"] else 0,
        translation=translation.description,
        remarks=(f"{config.env}: the network cannot use {', '.join(left_out)}, which is left out.",) * bool(left_out),
    )
    return Traits(info, renders, uses_random)


def _observation(
    config: GameSettings, space: gymnasium.Space, image: tuple[Description, list[str]] | None
) -> tuple[Description, list[str]]:
    if config.draws_frames or not config.kind.learns:
        return {"parts": [], "image": None}, []
    if config.observation == "state":
        return spaces.describe_state(space)
    if not image:
        raise ValueError(f"its observations, {space}, hold no image. Use observation: state, or frames to render it")
    return image


def _play(config: GameSettings, traits: Traits) -> Traits:
    """Every fault that a run can meet is found by the run's own code, so this plays with that code."""
    seeds, stream, before = [np.random.SeedSequence(0)], np.random.default_rng(0), random.getstate()
    with closing(GymnasiumGames(config, traits, seeds, draw=True, pictures=False)) as games:
        first = games.observations.copy()
        changed, ended = config.observation == "state" or not config.kind.learns, False
        for step in range(_STEPS_FOR_A_CHANGE):
            if changed and step >= _STEPS:
                break
            games.step(random_actions(games, stream))
            changed |= not np.array_equal(games.observations, first)
            if games.over[0]:
                games.reset(0)
                changed, ended = changed or not np.array_equal(games.observations, first), True
        if not changed:
            source = "render()" if config.draws_frames else "its observation"
            raise ValueError(
                f"{config.env}: the frames never change in {_STEPS_FOR_A_CHANGE:,} random actions, so nothing can be"
                f" learnt from them. Check that {source} shows the game's state, or use observation: state"
            )
        uses_random = traits.uses_random or random.getstate() != before
        random.setstate(before)
        masked = games.saw_mask
        repeats = uses_random != traits.uses_random or games.restore(games.state())

    remarks = list(traits.info.remarks)
    if not ended and not _limit(config):
        remarks.append(
            f"{config.env} registers no time limit, so an episode that it does not end is cut after"
            f" {_LONGEST_EPISODE:,} steps. The setting max_episode_steps changes that."
        )
    if "NormalizeObservation" in dict(config.wrapper_keywords):
        remarks.append(
            "NormalizeObservation starts its statistics anew in each test phase, and a saved policy lacks them. The"
            " setting scale_observations has neither fault."
        )
    elif not repeats:
        remarks.append(
            f"{config.env} plays differently when an episode is started again from its seed, so a resumed run will"
            " start new episodes. Its runs repeat if reset() calls super().reset(seed=seed) and all chance comes from"
            " self.np_random."
        )
    return Traits(traits.info._replace(masked=masked, remarks=tuple(remarks)), traits.renders, uses_random)
