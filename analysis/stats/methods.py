"""Which runs stand for each method on each game."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from qsweep.analysis.ranking import rank_configurations
from qsweep.analysis.runs import Run
from qsweep.analysis.stats.copies import originals
from qsweep.analysis.study import Study
from qsweep.analysis.values import UNRECORDED, describe, known_name, listed, show
from qsweep.sweeps.search.state import Tier

_BY_NAME = ("method", "variant")


class Method(NamedTuple):
    """One value of each setting that the comparison goes by."""

    settings: tuple[tuple[str, Any], ...]

    @property
    def level(self) -> Any:
        return self.settings[0][1] if len(self.settings) == 1 else describe(dict(self.settings))

    @property
    def label(self) -> str:
        """A number or a flag says nothing without its setting's name."""
        if isinstance(self.level, str):
            return self.level
        return f"{self.settings[0][0]}={show(self.level)}"


class Selection(NamedTuple):
    """The runs of a method's best configuration on one game."""

    runs: list[Run]
    settings: dict[str, Any]
    """Those of the configuration that differ among the ones tried."""
    tried: int
    left_out: int
    """Runs that did not finish, where others did."""

    @property
    def is_fresh(self) -> bool:
        return all(run.phase == "confirm" for run in self.runs)


def chosen_settings(study: Study, by: Sequence[str] | None) -> list[str]:
    """The settings that tell methods apart: as typed, or else the methods' names, or else the one that varies."""
    if by:
        names = [name for name in (*study.recorded, *study.names, *_BY_NAME, "sweep") if name != "env"]
        chosen = [known_name(name, dict.fromkeys(names), "a setting to compare by") for name in by]
        if "variant" in chosen and "variant" not in study.recorded:
            raise ValueError("these runs have no variants. Give --by a setting, or leave it out")
        return chosen
    learners = [[run for run in runs if run.learns] for runs in study.by_env.values()]
    if any(len({(_name(run), run.sweep.layout) for run in runs}) > 1 for runs in learners):
        return ["method"]
    varying = [n for n in study.names if any(len({study.setting(run, n) for run in runs}) > 1 for runs in learners)]
    if len(varying) > 1 or (varying and varying[0] in study.scales):
        raise ValueError(f"say with --by which setting tells the methods apart. These vary: {listed(varying)}")
    return varying or ["method"]


def methods_of(study: Study, by: Sequence[str]) -> dict[Run, Method]:
    """A run that does not record the settings, as another library's does not, goes by its own method's name."""
    runs = [run for run in study.runs if run.learns]
    layouts = defaultdict(set)
    for run in runs:
        layouts[_name(run)].add(run.sweep.layout)

    def name(run: Run) -> str:
        return f"{own} ({run.sweep.layout})" if len(layouts[own := _name(run)]) > 1 else own

    def method(run: Run) -> Method:
        values = [
            run.sweep.name if setting == "sweep" else name(run) if setting in _BY_NAME else study.setting(run, setting)
            for setting in by
        ]
        if all(value == UNRECORDED for value in values):
            return Method((("method", name(run)),))
        return Method(tuple(zip(by, values, strict=True)))

    return {run: method(run) for run in runs}


def _name(run: Run) -> str:
    return str(run.settings.get("variant") or run.settings.get("method") or run.sweep.name)


def games_of(study: Study, methods: dict[Run, Method]) -> dict[str, list[Run]]:
    """An environment is one game for each value of `env_kwargs` that a method was run on: those are not tuned."""
    games = defaultdict(list)
    arguments = [name for name in study.names if name.partition(".")[0] == "env_kwargs"]
    for env, runs in study.by_env.items():
        learners = [run for run in runs if run.learns]
        count = len({methods[run] for run in learners})
        names = [
            name for name in arguments if len({(methods[run], run.settings.get(name)) for run in learners}) > count
        ]
        for run in runs:
            own = describe({name.removeprefix("env_kwargs."): run.settings.get(name) for name in names})
            games[f"{env} ({own})" if own else env].append(run)
    return games


def select(study: Study, runs: Sequence[Run]) -> Selection | None:
    """Of one method's `runs` on one game. Where several configurations were tried, tuning seeds flatter the winner."""
    best, *others = rank_configurations(runs, study.varied)
    fresh = [run for run in best.confirm_runs if run.tier != Tier.UNFINISHED]
    own = fresh if others and fresh else best.runs + fresh
    own = list(dict.fromkeys(originals(own).values()))  # a seed that was run twice is evidence once
    scored = [run for run in own if run.summary or run.tier == Tier.LOST]
    if any(run.tier == Tier.FINISHED for run in scored):
        scored = [run for run in scored if run.tier in (Tier.FINISHED, Tier.LOST)]
    differing = {name: value for name, value in best.settings.items() if any(e.settings[name] != value for e in others)}
    return Selection(scored, differing, 1 + len(others), len(own) - len(scored)) if scored else None
