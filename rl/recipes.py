"""The recipes, each of which chooses the settings that a user leaves unset.

`paper` is the fields' declared defaults. `modern` lays its own over them, and gives way to whatever the user set. The
rules of the games also follow the recipe, in `rl/games/settings.py`.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from qsweep.rl.games.settings import GameSettings
from qsweep.rl.models import MODELS

if TYPE_CHECKING:
    from qsweep.rl.config import Config

DEFAULT = "modern"
_REPLAY_BYTES = 1 << 30  # of observations, for each seed


class Recipe(NamedTuple):
    objective: str  # what a sweep ranks by, unless its spec says otherwise
    defaults: Callable[[Config], dict[str, Any]]


def _modern(config: Config) -> dict[str, Any]:
    if not config.kind.learns:
        return {}
    typed = {name: getattr(config, name) for name in config.model_fields_set}
    chosen = _input(config, typed) | typed
    for choose in (_learning, _budget, _network, _schedules, _tests):
        chosen = choose(config, chosen) | chosen
    return chosen


def _own_image(config: Config, typed: dict[str, Any]) -> tuple[int, ...] | None:
    """The shape of the game's observation, if that is an image. The game is made to find out."""
    from qsweep.rl.games.catalog import describe

    game = {name: value for name, value in typed.items() if name in GameSettings.model_fields}
    return describe(config.from_settings(game | {"model": "Random"})).image


def _input(config: Config, typed: dict[str, Any]) -> dict[str, Any]:
    """The model and what it sees: the game's own observation, unless the model needs an image and that is none."""
    observation, model = typed.get("observation"), typed.get("model")
    takes = MODELS[model].input if model else None
    if observation == "state" and takes not in (None, "state"):
        raise ValueError(f"model {model} learns from images, so it cannot go with observation: state. Use DQN or DDQN")
    if observation is None:
        if takes == "state":
            observation = "state"
        elif config.is_atari:
            observation = "frames"
        elif _own_image(config, typed):
            observation = "image"
        else:
            observation = "frames" if model else "state"
    model = model or ("DDQN" if observation == "state" else "DDQN-GS")
    chosen: dict[str, Any] = {"model": model, "observation": observation}
    if observation in ("frames", "pixels"):
        chosen["history"] = 4 if config.is_atari else 3  # one frame does not show motion
        if config.has_compiled_form:
            chosen["frame_skip"] = 3  # in one step, they move less than a pixel
    return chosen


def _learning(config: Config, chosen: dict[str, Any]) -> dict[str, Any]:
    learning = {
        "optimizer": "RMSProp" if "rms_decay" in chosen else "Adam",
        "lr": 0.002,
        "weight_decay": 0.0,
        "grad_clip": 0.0,
        "batch_size": 64,
        "update_every": 2,
        "double": "target",
        "huber_delta": 10.0,
        "n_step": 5,
        "n_step_cut": True,
        "epsilon_hold": 100,
        "scale_observations": True,
        "scale_rewards": not chosen.get("clip_rewards", config.is_atari),
    }
    if MODELS[chosen["model"]].convolves:
        learning |= {"lr": 0.001, "batch_size": 32, "update_every": 4}
    if config.is_atari:
        learning |= {"lr": 0.00025, "batch_size": 32, "update_every": 4, "huber_delta": 1.0}
    if chosen.get("updates_per_action", 1) > 1:
        learning["update_every"] = 1
    return learning


def _network(config: Config, chosen: dict[str, Any]) -> dict[str, Any]:
    network: dict[str, Any] = {"dueling": True, "pool": 1, "head_layers": (128,)}
    if MODELS[chosen["model"]].input != "mini":
        network |= dict.fromkeys(("channels", "kernels", "strides"), "auto")
    if not MODELS[chosen["model"]].convolves:
        network["layer_norm"] = True
    if chosen["observation"] == "image":  # it is standardised already
        network["batch_norm"] = False
    if config.is_atari:
        network |= {"dueling": False, "batch_norm": False, "head_layers": (512,)}
        if not chosen.keys() & {"channels", "kernels", "strides"}:
            network |= {"channels": (32, 64, 64), "kernels": (8, 4, 3), "strides": (4, 2, 1)}
    if MODELS[chosen["model"]].uses_pca:
        enough = max(100, min(2000, _steps(chosen) // 10), 2 * (chosen.get("pca_components") or 0))
        states = chosen.get("pca_states", enough)
        network |= {"pca_states": states, "pca_whiten": 0.5}
        if "pca_variance" not in chosen:
            network["pca_components"] = min(256 if config.is_atari else 48, states - 1)
    return network


def _budget(config: Config, chosen: dict[str, Any]) -> dict[str, Any]:
    if "updates" in chosen and not chosen.get("steps"):
        return {}
    return {"steps": 1_000_000 if config.is_atari else 100_000}


def _steps(chosen: dict[str, Any]) -> int:
    """About how many actions the run takes."""
    return chosen.get("steps") or -(-chosen["updates"] * chosen["update_every"] // chosen.get("updates_per_action", 1))


def _schedules(config: Config, chosen: dict[str, Any]) -> dict[str, Any]:
    """Exploration, replay, the target network and the learning rate, in proportion to the budget."""
    steps = _steps(chosen)
    updates = max(1, steps * chosen.get("updates_per_action", 1) // chosen["update_every"])
    least = max(chosen["batch_size"], 2 * (chosen.get("history", 1) + chosen["n_step"] + 1))
    exponential = chosen.get("epsilon_schedule") == "exponential"
    return {
        "replay_size": max(least, min(max(steps, 1000), _replay_limit(config, chosen))),
        "learning_starts": min(steps // 100, 20_000),
        "target_update": 1 if config.tau < 1 else max(1, min(updates // 20, 1000 if config.is_atari else 100)),
        "epsilon_schedule": "linear",
        "epsilon_end": min(0.01, config.epsilon_start),
        "epsilon_decay": max(1.0, steps / (20 if exponential else 5)),
        "lr_anneal": "exponential" if chosen.keys() & {"lr_decay", "lr_end"} else "linear",
        "lr_decay": updates / 3,
        "lr_end": 0.0,
    }


def _replay_limit(config: Config, chosen: dict[str, Any]) -> int:
    """A million observations, or as many images as fit in `_REPLAY_BYTES`."""
    if chosen["observation"] == "state" or MODELS[chosen["model"]].input in ("components", "mini"):
        return 1_000_000
    size = config.frame_side**2
    if chosen["observation"] == "image" and (shape := _own_image(config, chosen)):
        size = 4 * shape[0] * shape[1] * shape[2]
    return min(1_000_000, _REPLAY_BYTES // size)


def _tests(config: Config, chosen: dict[str, Any]) -> dict[str, Any]:
    """Ten test phases, or fewer in a short run, which together take about a fifth as many actions as training does."""
    budget = chosen.get("steps") or chosen.get("updates", 1)
    phases = min(10, -(-_steps(chosen) // 500))
    tests: dict[str, Any] = {"eval_every": -(-budget // phases), "eval_epsilon": 0.05 if config.is_atari else 0.0}
    if not chosen.keys() & {"eval_episodes", "eval_actions"}:
        tests |= {"eval_episodes": 100, "eval_max_actions": max(100, _steps(chosen) // 100)}
    return tests


RECIPES = {"modern": Recipe("evaluation", _modern), "paper": Recipe("second-half", lambda config: {})}
