"""`gymnasium.make`, with errors that tell the user what to do."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import gymnasium
from gymnasium import spaces

from qsweep.rl.config import Config

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
if sys.platform == "linux" and not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # or SDL complains on stderr as it looks for a screen


@contextmanager
def blaming(env: str, action: str) -> Iterator[None]:
    """A game is its author's code, and may raise anything."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"{env} failed to {action}: {type(error).__name__}: {error}") from error


def make_env(config: Config, **kwargs: Any) -> gymnasium.Env:
    """The game of `config`, which has discrete actions. `kwargs` are defaults for its `env_kwargs`."""
    module, _, name = config.env.rpartition(":")
    if config.is_atari:
        _register_atari(config.env)
    elif module:
        _import_game(module, config.env)
    if name not in gymnasium.registry:
        raise ValueError(_unknown(module, name))
    with blaming(config.env, "start"), warnings.catch_warnings(action="ignore"):
        options: dict[str, Any] = {"disable_env_checker": True} | kwargs | config.env_kwargs
        env = gymnasium.make(name, **options)
    if not isinstance(env.action_space, spaces.Discrete):
        env.close()
        raise ValueError(
            f"{config.env} has actions {env.action_space}, and Q-learning needs one Discrete set. Register a version"
            " inside gymnasium.wrappers.DiscretizeAction or TransformAction, and name it as module:id"
        )
    return env


def _register_atari(env: str) -> None:
    try:
        import ale_py
    except ImportError as error:
        raise ValueError(f"{env} needs the `atari` extra. Install it with: pip install ale-py") from error
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def _import_game(module: str, env: str) -> None:
    try:
        import_module(module)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            remedy = f"Put {module.replace('.', '/')}.py beside the spec, or install its package"
            raise ValueError(f"{env}: there is no module {module}. {remedy}") from error
        raise ValueError(f"{env}: importing {module} failed: {type(error).__name__}: {error}") from error


def _unknown(module: str, name: str) -> str:
    known = {env.lower(): env for env in gymnasium.registry}
    versions = [env for env in known if env.rpartition("-v")[0] == name.lower()]
    near = versions[-1:] or get_close_matches(name.lower(), known, 1, 0.7)
    guess = f" Did you mean {known[near[0]]}?" if near else ""
    if module:
        return f"{module} registers no game {name}.{guess} It must call gymnasium.register when imported"
    return f"unknown game {name}.{guess} Atari ids look like ALE/Pong-v5, and a game of your own is named as module:id"
