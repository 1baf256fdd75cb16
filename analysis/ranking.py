"""The runs and the configurations of one environment, in the order that `sweeps/search/ranking.py` gives."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qsweep.analysis.runs import Run
from qsweep.sweeps.search.ranking import rank
from qsweep.sweeps.search.state import Rules, RunState, Tier, TrialState, lowest_score


@dataclass(eq=False, kw_only=True)
class Entry(TrialState):
    """One configuration, whose runs may come from several directories."""

    settings: dict[str, Any]
    """Those that vary."""
    runs: list[Run]
    confirm_runs: list[Run]
    scores: np.ndarray = field(default_factory=lambda: np.empty(0))
    confirmed: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The scores of the fresh seeds, once all of them have ended."""
    mean: float | None = None
    rank: int = 0
    tied: bool | None = None


def lowest(runs: Sequence[Run]) -> float | None:
    return lowest_score(run.state for run in runs)


def counted_score(run: Run, floor: float | None) -> float | None:
    return run.state.counted(floor)


def rank_runs(runs: Sequence[Run]) -> list[Run]:
    def place(run: Run) -> tuple[float, ...]:
        if run.summary is None:
            return run.tier, math.inf
        mean = round(run.summary.mean, 2) if run.sweep.ranks_as_paper else run.summary.mean
        return run.tier, -run.position * (run.tier == Tier.CUT), -mean, run.summary.std or 0

    return sorted(runs, key=place)


def rank_configurations(runs: Sequence[Run], varied: Callable[[Run], dict[str, Any]]) -> list[Entry]:
    floor, groups = lowest(runs), defaultdict(list)
    for run in runs:
        groups[tuple(varied(run).items())].append(run)
    entries, races = [], {sweep for sweep in {run.sweep for run in runs} if Rules.of(sweep.spec).races}
    for order, (settings, own) in enumerate(groups.items()):
        search = [run for run in own if run.phase != "confirm"] or own
        fresh = [run for run in own if run.phase == "confirm" and search is not own]
        entry = Entry(
            own[0].trial,
            order,
            _states(search),
            _states(fresh),
            settings=dict(settings),
            runs=search,
            confirm_runs=fresh,
            raced=any(run.sweep in races for run in own),
        )
        entry.scores, entry.mean = np.array(entry.scores_of("search", floor)), entry.mean_of("search", floor)
        if all(run.tier != Tier.UNFINISHED for run in fresh):
            entry.confirmed = np.array(entry.scores_of("confirm", floor))
        entries.append(entry)
    entries = rank(entries)
    for place, entry in enumerate(entries, 1):
        entry.rank = place
    return entries


def _states(runs: Sequence[Run]) -> dict[int, RunState]:
    """By place, since other programs' logs may have no seeds, or the same one twice."""
    return {place: run.state for place, run in enumerate(runs)}
