"""The order of the runs and of the configurations of one environment."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qsweep.analysis.runs import CUT, LOST, Run


@dataclass(eq=False)
class Entry:
    """One configuration."""

    settings: dict[str, Any]
    """Those that vary."""
    runs: list[Run]
    confirm_runs: list[Run]
    scores: np.ndarray
    confirmed: np.ndarray
    """The scores of the fresh seeds, once all of them have ended."""
    rank: int = 0
    tied: bool | None = None

    @property
    def tier(self) -> int:
        return max(run.tier for run in self.runs)

    @property
    def is_confirmed(self) -> bool:
        return bool(self.confirm_runs) and not any(run.tier for run in self.runs + self.confirm_runs)

    @property
    def mean(self) -> float | None:
        return float(self.scores.mean()) if len(self.scores) else None

    @property
    def updates(self) -> int:
        return min(run.updates for run in self.runs)

    @property
    def status(self) -> str:
        if not self.confirm_runs or self.is_confirmed or self.tier:
            return _status(self.runs)
        return f"confirm {_status(self.confirm_runs)}"


def _status(runs: Sequence[Run]) -> str:
    worst = max(runs, key=lambda run: (run.tier, run.status != "finished", run.status == "running")).status
    count = Counter(run.status for run in runs)[worst]
    return worst if count == len(runs) else f"{worst} ({count} of {len(runs)})"


def lowest(runs: Sequence[Run]) -> float | None:
    return min((run.summary.mean for run in runs if run.summary), default=None)


def counted_score(run: Run, floor: float | None) -> float | None:
    """A lost run counts as the worst of its environment: left out, it would raise its configuration's mean."""
    if run.status in LOST:
        return floor
    return run.summary.mean if run.summary else None


def rank_runs(runs: Sequence[Run]) -> list[Run]:
    def place(run: Run) -> tuple[float, ...]:
        if run.summary is None:
            return run.tier, math.inf
        mean = round(run.summary.mean, 2) if run.sweep.ranks_as_paper else run.summary.mean
        return run.tier, -run.updates * (run.status in CUT), -mean, run.summary.std

    return sorted(runs, key=place)


def rank_configurations(runs: Sequence[Run], varied: Callable[[Run], dict[str, Any]]) -> list[Entry]:
    floor = lowest(runs)

    def scores(own: Sequence[Run]) -> np.ndarray:
        known = [score for run in own if (score := counted_score(run, floor)) is not None]
        return np.array(known if any(run.summary for run in own) else [], float)

    groups = defaultdict(list)
    for run in runs:
        groups[tuple(varied(run).items())].append(run)
    entries = []
    for settings, own in groups.items():
        search = [run for run in own if run.phase != "confirm"] or own
        fresh = [run for run in own if run.phase == "confirm" and search is not own]
        ended = all(run.tier != 1 for run in fresh)
        entries.append(Entry(dict(settings), search, fresh, scores(search), scores(fresh if ended else [])))
    bar = max((entry.scores.mean() for entry in entries if entry.is_confirmed), default=math.inf)
    entries.sort(key=lambda entry: _place(entry, bar))
    for rank, entry in enumerate(entries, 1):
        entry.rank = rank
    return entries


def _place(entry: Entry, bar: float) -> tuple[float, ...]:
    """`bar` is the best tuning score of a confirmed entry."""
    if entry.is_confirmed:
        return -1, -entry.confirmed.mean()
    if entry.mean is None:
        return entry.tier, math.inf
    if entry.tier == 0 and not entry.confirm_runs and entry.mean > bar:
        return -2, -entry.mean  # from another directory, or added since: it never lost to those that were confirmed
    return entry.tier, -entry.updates * (entry.tier == 2), -entry.mean
