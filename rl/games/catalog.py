"""From a configuration to its games. Importing this loads no game library."""

import json
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from typing import Any

import numpy as np

from qsweep.rl.config import Config
from qsweep.rl.games.interface import GameInfo, Games

_ACTIONS_AND_STATE_SIZE = {"CartPole-v0": (2, 4), "CartPole-v1": (2, 4), "Acrobot-v1": (3, 6), "MountainCar-v0": (3, 2)}
_BASIS_SETTINGS = (
    "env env_kwargs observation frame_skip max_episode_steps atari_protocol sticky_actions"
    " pca_states pca_variance pca_components"
)


def is_compiled(config: Config) -> bool:
    """Keyword arguments change a game in ways that only gymnasium's own code knows."""
    return config.has_compiled_form and not config.env_kwargs


def make_games(
    config: Config, seeds: Sequence[np.random.SeedSequence], *, compiled: bool = True, draw: bool = True
) -> Games:
    """One game for each seed, already reset. Without `compiled`, a compiled game is played in gymnasium's own code."""
    if is_compiled(config) and compiled:
        from qsweep.rl.games.classic.games import CompiledGames

        return CompiledGames(config, describe(config), seeds, draw)
    if config.is_atari:
        from qsweep.rl.games.atari.games import AtariGames

        return AtariGames(config, seeds, draw)
    from qsweep.rl.games.gymnasium.games import GymnasiumGames

    return GymnasiumGames(config, seeds, draw)


def describe(config: Config) -> GameInfo:
    """The game's actions and observations. Raises ValueError, with the remedy, if it cannot be played."""
    if is_compiled(config):
        actions, size = _ACTIONS_AND_STATE_SIZE[config.env]
        return GameInfo.of(config, actions, size)
    # Making a game is slow, and a grid asks about the same one for each of its configurations.
    seen = "state" if config.observation == "state" else "pixels" if config.kind.learns else "nothing"
    return _try_out(config.recipe, config.env, json.dumps(config.env_kwargs, sort_keys=True), seen)


@cache
def _try_out(recipe: str, env: str, kwargs: str, seen: str) -> GameInfo:
    from qsweep.rl.games.gymnasium.registry import blaming

    observation = "state" if seen == "state" else None
    config = Config.from_settings(
        {"recipe": recipe, "env": env, "env_kwargs": json.loads(kwargs), "observation": observation}
    )
    # An emulator always draws, and asking it to would load the compiler.
    draw = seen != "nothing" and not config.is_atari
    with closing(make_games(config, [np.random.SeedSequence(0)], draw=draw)) as games:
        with blaming(config.env, "step"):
            games.step(np.zeros(1, np.int64))
        return games.info


def to_frame(config: Config, picture: np.ndarray) -> np.ndarray:
    """The grey frame that the games make of an RGB picture."""
    from qsweep.rl.games.frames import grey, shrink

    if not config.is_atari:
        return shrink(picture, config.frame_side)
    from qsweep.rl.games.atari.screen import resizer

    frame = np.empty((config.frame_side, config.frame_side), np.uint8)
    resizer(config.atari_protocol, *picture.shape[:2])(np.array(grey(picture)), frame)
    return frame


def basis_settings(config: Config) -> dict[str, Any] | None:
    """The settings that determine the PCA basis, or None for a model that has none."""
    return {name: config.settings[name] for name in _BASIS_SETTINGS.split()} if config.kind.uses_pca else None
