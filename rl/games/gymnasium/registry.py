"""Finding a game in gymnasium's registry and making it, with errors that tell the user what to do."""

import os
import re
import sys
import warnings
from difflib import get_close_matches
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec as find_module
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from qsweep.rl.games.settings import GameSettings
from qsweep.rl.imports import blaming, import_user_module

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
if sys.platform == "linux" and not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
    # SDL would complain as it looks for a screen. Under its other driver for this, `dummy`, some games draw nothing.
    os.environ.setdefault("SDL_VIDEODRIVER", "offscreen")

# Packages whose ids need no `module:` before them, and how those ids start.
_PACKAGES = {
    "minatar": "MinAtar/",
    "minigrid": "MiniGrid-|BabyAI-",
    "highway_env": "(highway|merge|roundabout|intersection|two-way|u-turn|exit|parking|racetrack)-",
}


def find_spec(config: GameSettings) -> EnvSpec:
    """The game's entry in the registry, after importing whatever registers it. `module:Class` needs none."""
    module, _, name = config.env.rpartition(":")
    if config.is_atari:
        _register_atari(config.env)
    elif module:
        maker = getattr(import_user_module(module, config.env), name, None)
        if callable(maker) and name not in gymnasium.registry:
            return _unregistered(name, maker)
    if name not in gymnasium.registry:
        _register_packages(name)
    if name not in gymnasium.registry and not module and find_module("ale_py"):
        _register_atari(name)  # for the messages below
    if name not in gymnasium.registry:
        raise ValueError(_unknown(module, name))
    spec = gymnasium.registry[name]
    if str(spec.entry_point).startswith("ale_py") and not (config.is_atari or module):
        raise ValueError(f"{name} is an Atari game. Name it ALE/{name.rpartition('-v')[0]}-v5, or ale_py:{name}")
    return spec


def make_env(config: GameSettings, **options: Any) -> gymnasium.Env:
    """The game without the user's wrappers. `options` win over its `env_kwargs`."""
    spec = find_spec(config)
    with blaming(f"{config.env} failed to start"), warnings.catch_warnings(action="ignore"):
        keywords: dict[str, Any] = {"disable_env_checker": True} | config.env_kwargs | options
        return gymnasium.make(spec, **keywords)


@cache
def _unregistered(name: str, maker: Any) -> EnvSpec:
    return EnvSpec(name, maker)


def _register_atari(env: str) -> None:
    try:
        import ale_py
    except ImportError as error:
        raise ValueError(f"{env} needs the `atari` extra. Install it with: pip install ale-py") from error
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def _register_packages(name: str) -> None:
    for module, start in _PACKAGES.items():
        if re.match(start, name):
            if not find_module(module):
                raise ValueError(f"{name} needs a package. Install it with: pip install {module.replace('_', '-')}")
            import_user_module(module, name)
    # gymnasium no longer loads these plugins, and MinAtar, for one, registers its games in no other way.
    for plugin in entry_points(group="gymnasium.envs", name=name.partition("/")[0]):
        with blaming(f"{plugin.value} failed to register {name}"), warnings.catch_warnings(action="ignore"):
            plugin.load()()


def _unknown(module: str, name: str) -> str:
    known = {env.lower(): env for env in gymnasium.registry}
    versions = [env for env in known if env.rpartition("-v")[0] == re.sub(r"-v\d+$", "", name.lower())]
    near = versions[-1:] or get_close_matches(name.lower(), known, 1, 0.7)
    guess = f" Did you mean {known[near[0]]}?" if near else ""
    if module:
        return f"{module} registers no game {name}.{guess} Call gymnasium.register in it, or name the game's class"
    return (
        f"unknown game {name}.{guess} Atari ids look like ALE/Pong-v5, and a game of your own or of a package is named"
        " as module:id"
    )
