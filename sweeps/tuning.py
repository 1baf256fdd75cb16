"""`qsweep tune`: the spec for a game, from its name and a time limit. It then runs as any other sweep does."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from qsweep.rl.config import Config
from qsweep.sweeps.driver import destination
from qsweep.sweeps.driver.timing import least_seconds, time_steps, usable_cores
from qsweep.sweeps.search.trial import Trial
from qsweep.sweeps.spec.durations import written_duration
from qsweep.sweeps.spec.overrides import overridden
from qsweep.sweeps.spec.schema import Spec, load_spec
from qsweep.sweeps.spec.snapshot import Snapshot
from qsweep.sweeps.spec.space import completed, probes
from qsweep.sweeps.spec.tune_space import tune_space
from qsweep.sweeps.spec.user_code import use_code
from qsweep.sweeps.spec.variants import varies
from qsweep.sweeps.store.directory import Directory
from qsweep.sweeps.worker.user_setup import UserSetup

TIME = "5m"
_RUNS = 150  # untuned ones that the time should hold, for each game. Those that are drawn cost about 1.4 times as much
_FEWEST_RUNS = 50  # sooner than train for less than `_USEFUL_STEPS`
_USEFUL_STEPS = 20_000
_FEWEST_STEPS = 1000
_MOST_BUDGETS = 10  # times the recipe's
_TESTS = 1.2  # a run's steps with its test phases, for each step of training


class Tuning(NamedTuple):
    written: dict[str, Any]  # the spec, as its file would be
    out: str | None
    is_timed: bool
    note: str  # on the budget, for the user

    @property
    def spec(self) -> Spec:
        return load_spec(self.written)


def plan_tuning(
    envs: str,
    overrides: Sequence[str] = (),
    time: str | None = None,
    *,
    shared: bool = False,
    out: str | None = None,
    here: bool = True,
    same_code: bool = False,
) -> Tuning:
    """`envs` is a game's name, or several with commas between them."""
    written = _typed(envs, overrides, time, shared)
    typed = load_spec(written)
    use_code(typed.code_folder, typed.modules)
    (snapshot := Snapshot.take(typed.code_folder, typed.all_settings)).install()
    written.setdefault("name", _name(typed))
    if {"steps", "updates"} & {*typed.base, *typed.swept} or any(typed.trainers):
        return Tuning(_with_space(written), out, False, "")
    for place in [out] if out else _places(written["name"]):
        if held := _held(written, place, same_code, must_fit=not out):
            return held
    configs = [_untuned(typed, env) for env in typed.envs]
    setup = UserSetup.of(typed.code_folder, typed.modules, probes(typed), snapshot)
    timing = time_steps(configs, setup, 1)
    costs = [_TESTS * cost.wall for cost in timing.costs]
    steps = _budget(typed, costs, timing.start, max(config.total_steps for config in configs), here)
    note = f"Each run has {steps:,} steps, which take about {steps * max(costs):.2g} s here. To choose, add steps=N."
    return Tuning(_with_space(written, steps), out, True, note)


def _typed(envs: str, overrides: Sequence[str], time: str | None, shared: bool) -> dict[str, Any]:
    """The spec without the shipped space."""
    if "=" in envs:
        raise ValueError(f"name the game first, as in: qsweep tune CartPole-v1 {envs}")
    written = {
        "search": {"method": "gp"},
        "scheduler": {"method": "race", "shared": True} if shared else {"method": "race"},
        "confirm": {"top": 1, "seeds": 10, "untuned": True},
        "time": TIME,
    }
    for override in overrides:
        if "=" not in override:
            raise ValueError(f"{override!r} is not KEY=VALUE. For several games, write them as {envs},{override}")
    return overridden(written, [f"env={envs}", *overrides, *([f"time={time}"] if time else [])], Spec.model_fields)


def _name(typed: Spec) -> str:
    """A budget that was typed is a part of it, so that a search whose budget is left open never goes on with that."""
    budget = [f"{typed.base[unit]}-{unit}" for unit in ("steps", "updates") if typed.base.get(unit)]
    return "-".join(["tune", re.sub(r"[^\w.+-]", "_", "+".join(typed.envs))[:50], *budget])


def _untuned(spec: Spec, env: str) -> Config:
    return spec.config(completed(spec, {}, env, spec.variants_of(env)[0]))


def _with_space(written: dict[str, Any], steps: int | None = None) -> dict[str, Any]:
    """The user's settings stay as they are, and values that contradict them are not added."""
    base = written.get("base", {}) | ({"steps": steps} if steps else {})
    typed = load_spec(written | {"base": base})
    env = typed.envs[0]
    origin, space = completed(typed, {}, env, typed.variants_of(env)[0]), dict[str, Any]()
    for name, values in tune_space(typed.config(origin)).items():
        if name not in typed.base and not all(name in own for own in typed.spaces.values()):
            if isinstance(values, dict):
                space[name] = values
            elif len(kept := [value for value in values if Trial.at(typed, origin | {name: value})]) > 1:
                space[name] = kept
    if not (space or any(varies(own) for name, own in typed.space.items() if name != "env") or typed.variants):
        raise ValueError("there is nothing to tune. Give a setting a range, as in 'params.lr={loguniform: [1e-4, 1]}'")
    ordered = {"name": written["name"], "base": base, "space": written.get("space", {}) | space}
    return ordered | {key: value for key, value in written.items() if key not in ordered}


def _places(name: str) -> Iterator[str]:
    """The folders that `destination.choose` would look at, and that exist."""
    return map(str, itertools.takewhile(Path.exists, destination.places(name)))


def _held(written: dict[str, Any], place: str, same_code: bool, must_fit: bool) -> Tuning | None:
    """The same search with the budget that it has in a directory, since a second timing may suggest another."""
    directory = Directory(place)
    try:
        if not isinstance(steps := directory.manifest()["spec"].get("base", {}).get("steps"), int):
            return None
    except ValueError:
        return None
    tuning = Tuning(_with_space(written, steps), place, False, f"Each run has {steps:,} steps, as before.")
    try:
        destination.check(tuning.spec, directory, same_code)
    except destination.Occupied:
        if must_fit:
            return None
    return tuning


def _budget(spec: Spec, costs: list[float], start: float, usual: int, here: bool) -> int:
    """The steps of a run, given the seconds that a step takes in each game, and that the sweep takes to `start`."""
    if not spec.time:
        return usual
    seconds = max(0, spec.time - start) * usable_cores(spec) / (sum(costs) * len(spec.spaces))
    steps = min(_MOST_BUDGETS * usual, max(seconds / _RUNS, min(_USEFUL_STEPS, seconds / _FEWEST_RUNS)))
    if steps < _FEWEST_STEPS:
        runs = [cost * _FEWEST_STEPS for cost in costs]
        if here or start + least_seconds(spec, runs, None, here) > spec.time:
            least = start + _FEWEST_RUNS * sum(runs) * len(spec.spaces) / usable_cores(spec)
            raise ValueError(
                f"{written_duration(spec.time)} is too little time to tune {', '.join(spec.envs)}, where a step takes "
                f"{1000 * max(costs):.2g} ms here. Even {_FEWEST_RUNS} runs of {_FEWEST_STEPS:,} steps need "
                f"--time {written_duration(1.2 * least)}"
            )
        return _FEWEST_STEPS
    scale = 10 ** (len(str(int(steps))) - 1)
    return max(round(first * scale) for first in (1, 1.5, 2, 3, 5, 7) if first * scale <= steps)
