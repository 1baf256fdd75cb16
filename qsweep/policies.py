"""Saved policies: choosing one from a sweep, scoring it, filming it and exporting it."""

import itertools
import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qsweep.analysis.output import write_output
from qsweep.analysis.results import Results, load
from qsweep.analysis.stats.inference import interval
from qsweep.analysis.tables.formats import Column, Row, Table
from qsweep.rl.games.catalog import describe, is_compiled
from qsweep.rl.imports import import_attribute
from qsweep.sweeps.spec.user_code import modules_named, use_code
from qsweep.sweeps.store.locations import open_storage
from qsweep.sweeps.store.records import from_json, is_trial

if TYPE_CHECKING:
    from qsweep.rl.policy import Policy

# Training's test phases are seeded by the run's seed. These episodes are new to every run, and so to its ranking.
_FIRST_SEED = 1_000_000
_SCORES = ("mean", "ci_low", "ci_high", "std", "max", "min")


class Saved(NamedTuple):
    name: str
    policy: Policy
    directory: str | None  # the sweep that it lies in

    def find_game(self, folder: Path) -> None:
        """Let the game and its wrappers be imported from `folder`. Raises ValueError unless the policy can play it."""
        config = self.policy.config
        wrappers = [name for name, _ in config.wrapper_keywords if ":" in name]
        names = [name for name in (config.env, *wrappers) if ":" in name and not config.is_atari]
        _find_code(names, folder, self.directory)
        for name in wrappers:
            _check_wrapper(name, folder)
        describe(config)


def _module(name: str) -> str:
    return name.partition(":")[0].partition(".")[0]


def _find_code(names: list[str], folder: Path, sweep: str | None) -> None:
    use_code(folder, modules_named(names), Path(sweep) if sweep else None)
    for name in names:
        if _module(name) not in sys.modules and find_spec(_module(name)) is None:
            raise ValueError(f"{name!r} needs the module {_module(name)!r}. Name its folder with --code or --games")


def _check_wrapper(name: str, folder: Path) -> None:
    """A policy names the wrapper and its arguments, so it must not be free to name any installed function."""
    from gymnasium import Wrapper

    if PathFinder.find_spec(_module(name), [str(folder)]) is None:
        wrapper = import_attribute(name)
        if not (isinstance(wrapper, type) and issubclass(wrapper, Wrapper)):
            raise ValueError(
                f"the wrapper {name} is no gymnasium.Wrapper. If you trust it, name its folder with --code"
            )


def saved_policies(
    source: str | os.PathLike[str] | Results, where: Mapping[str, Any], code: Path | None = None
) -> list[Saved]:
    """The policy that `source` names, or for each environment the best run of its best finished configuration.

    A user's network is imported only if `where` names it, from the folder `code` or from `sys.path`.
    """
    named = where.get("network") or []
    networks = [name for name in ([named] if isinstance(named, str) else named) if ":" in str(name)]
    if not isinstance(source, Results):
        if re.search(r"(\.pt|(^|/)trials/[^/]+/seed-\d+/?)$", location := os.fspath(source)):
            if where.keys() - {"network"} or len(networks) > 1:
                raise ValueError(f"{location} is one run, so there is nothing to choose from")
            return [_read(*_one_run(location), networks[0] if networks else None, code)]
        source = load(source)
    found = []
    for run in source.best(where).values():
        network = next((name for name in networks if name == run.settings.get("network")), None)
        found.append(_read(run.sweep.storage.location, f"{run.name}/policy.pt", True, network, code))
    if not found:
        raise ValueError("there is no policy yet: no configuration that learns has finished all its seeds")
    return found


def _one_run(location: str) -> tuple[str, str, bool]:
    """The policy's folder or sweep directory, its name there, and whether that is a sweep directory."""
    file = location if location.endswith(".pt") else f"{location.rstrip('/')}/policy.pt"
    file = file if "://" in file else str(Path(file).expanduser().absolute())
    sweep, trials, rest = file.rpartition("/trials/")
    if trials and re.fullmatch(r"[^/]+/seed-\d+/[^/]+", rest):
        return sweep, f"trials/{rest}", True
    folder, _, name = file.rpartition("/")
    return folder or "/", name, False


def _read(location: str, name: str, in_sweep: bool, network: str | None, code: Path | None) -> Saved:
    if (content := open_storage(location).find(name)) is None:
        trial = from_json(open_storage(location).find(f"{name.rpartition('/seed-')[0]}/trial.json")) if in_sweep else {}
        if is_trial(trial) and (trainer := trial["settings"].get("trainer")):
            raise ValueError(
                f"{name.removesuffix('/policy.pt')} was trained by {trainer}, so it has no policy. qsweep keeps only"
                " the numbers that a trainer reports: save the model in your function"
            )
        raise ValueError(f"{location} has no {name}. A run keeps a policy only once it has finished")
    from qsweep.rl.policy import Policy

    sweep = location if in_sweep else None
    if network and code:
        _find_code([network], code, sweep)
    try:
        return Saved(name.removesuffix("/policy.pt"), Policy.from_bytes(content, network), sweep)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def score_table(policies: Sequence[Saved], episodes: int, epsilon: float | None, seed: int, stock: bool) -> Table:
    """With `stock`, a compiled game has a second row, played in gymnasium's own code from the same starts."""

    def row(saved: Saved, compiled: bool) -> Row:
        config = saved.policy.config
        chance = config.eval_epsilon if epsilon is None else epsilon
        returns = np.array([total for total, _ in saved.policy.play(episodes, chance, _FIRST_SEED + seed, compiled)])
        scores = (returns.mean(), *interval(returns), returns.std(), returns.max(), returns.min())
        return {
            "env": config.env,
            "game": "compiled" if compiled else "ALE" if config.is_atari else "gymnasium",
            **{name: score if score is None else float(score) for name, score in zip(_SCORES, scores, strict=True)},
            "episodes": episodes,
            "epsilon": chance,
            "policy": saved.name,
        }

    rows = [
        row(saved, compiled)
        for saved in policies
        for compiled in ([True, False][: 1 + stock] if is_compiled(saved.policy.config) else [False])
    ]
    columns = [Column(name, "score" if name in _SCORES else "plain") for name in rows[0]]
    return Table(columns, rows, ["The interval is over this one policy's episodes, not over seeds."])


def write_gif(policy: Policy, out: Path, most_frames: int, epsilon: float | None, seed: int, stock: bool) -> None:
    """One episode, a picture for each action."""
    from PIL import Image

    config = policy.config
    pictures = policy.pictures(config.eval_epsilon if epsilon is None else epsilon, _FIRST_SEED + seed, not stock)
    first, *others = (
        Image.fromarray(picture).quantize(method=Image.Quantize.FASTOCTREE)
        for picture in itertools.islice(pictures, most_frames)
    )
    milliseconds = max(40, 20 * config.frame_skip)  # 50 steps a second, which is CartPole's real time
    first.save(file := BytesIO(), "GIF", save_all=True, append_images=others, duration=milliseconds, loop=0)
    write_output(out, file.getvalue())


def write_onnx(policy: Policy, out: Path) -> str:
    """Returns a sentence that says what the model takes and gives."""
    from qsweep.rl.export import to_onnx

    config, module, actions = policy.config, policy.module(), policy.architecture.actions
    metadata = {"env": config.env, "observation": config.observation, "frame_skip": str(config.frame_skip)}
    if policy.translation:
        metadata["translation"] = json.dumps(policy.translation.description)
    write_output(out, to_onnx(module, policy.masked, metadata))
    states = f"states (batch, {', '.join(map(str, module.example.shape[1:]))}) of {policy.dtype}"
    masks = f" and masks (batch, {actions}) of bool" if policy.masked else ""
    return f"It takes {states}{masks}, and gives actions and q_values (batch, {actions})."
