"""From a configuration to its games. Importing this loads no game library."""

import json
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from typing import Any

import numpy as np

from qsweep.rl.config import Config
from qsweep.rl.games.interface import GameInfo, Games
from qsweep.rl.games.settings import GameSettings

_ACTIONS_AND_STATE_SIZE = {"CartPole-v0": (2, 4), "CartPole-v1": (2, 4), "Acrobot-v1": (3, 6), "MountainCar-v0": (3, 2)}
_BASIS_SETTINGS = (
    "env env_kwargs observation frame_skip max_episode_steps atari_protocol sticky_actions"
    " pca_states pca_variance pca_components"
)


def is_compiled(config: GameSettings) -> bool:
    """Keyword arguments and wrappers change a game in ways that only gymnasium's own code knows."""
    return config.has_compiled_form and not (config.env_kwargs or config.wrappers or config.observation == "image")


def make_games(
    config: GameSettings,
    seeds: Sequence[np.random.SeedSequence],
    *,
    compiled: bool = True,
    draw: bool = True,
    pictures: bool = False,
) -> Games:
    """One game for each seed, already reset.

    Without `compiled`, a compiled game is played in gymnasium's own code. `pictures` makes `Games.picture` work where
    the agent sees no frames, which slows some games down.
    """
    if is_compiled(config) and compiled:
        from qsweep.rl.games.classic.games import CompiledGames

        return CompiledGames(config, describe(config), seeds, draw)
    if config.is_atari:
        from qsweep.rl.games.atari.games import AtariGames

        return AtariGames(config, seeds, draw)
    from qsweep.rl.games.gymnasium.check import check
    from qsweep.rl.games.gymnasium.games import GymnasiumGames

    return GymnasiumGames(config, check(config), seeds, draw, pictures)


def describe(config: GameSettings) -> GameInfo:
    """The game's actions and observations. Raises ValueError, with the remedy, if it cannot be played."""
    if is_compiled(config):
        return GameInfo.of(config, *_ACTIONS_AND_STATE_SIZE[config.env])
    if config.is_atari:
        return GameInfo.of(config, *_atari_sizes(config.env, json.dumps(config.env_kwargs, sort_keys=True)))
    from qsweep.rl.games.gymnasium.check import check

    return check(config).info


@cache
def _atari_sizes(env: str, kwargs: str) -> tuple[int, int]:
    """Actions, and bytes of RAM. Starting an emulator is slow, and a grid asks for each of its configurations."""
    config = GameSettings(recipe="modern", env=env, env_kwargs=json.loads(kwargs), observation="state")
    with closing(make_games(config, [np.random.SeedSequence(0)])) as games:
        return games.actions, games.info.shape[0]


def to_frame(config: GameSettings, picture: np.ndarray) -> np.ndarray:
    """The grey frame that the games make of an RGB picture."""
    from qsweep.rl.games.frames import grey, shrink

    if not config.is_atari:
        return shrink(picture, config.frame_side)
    from qsweep.rl.games.atari.screen import resizer

    frame = np.empty((config.frame_side, config.frame_side), np.uint8)
    resizer(config.atari_protocol, *picture.shape[:2])(np.array(grey(picture)), frame)
    return frame


def sample_gap(config: Config, count: int) -> int:
    """The mean number of random actions to play between `count` sampled states.

    Neighbouring states are alike, and a basis fitted on a few episodes misses much of the others. So the gap is as wide
    as the game's speed allows. A game in Python may be very slow, so there the gaps add up to a twentieth of the run.
    """
    if is_compiled(config):
        return min(200, 1_000_000 // count)
    if config.is_atari:
        return min(8, 8000 // count)
    return min(100, (100_000 if config.recipe == "paper" else min(100_000, config.total_steps // 20)) // count)


def basis_settings(config: Config) -> dict[str, Any] | None:
    """What determines the PCA basis, or None for a model that has none."""
    if not config.kind.uses_pca:
        return None
    settings = {name: config.settings[name] for name in _BASIS_SETTINGS.split()}
    # A stored basis is found by these, so newer settings join them only when they are on.
    settings |= {name: config.settings[name] for name in ("wrappers", "action_masks") if config.settings[name]}
    if config.recipe != "paper":
        settings |= {"recipe": config.recipe, "gap": sample_gap(config, config.pca_states)}
    return settings
