"""What ASHA cut in a sweep, and what it would have cut in a sweep that ran in full."""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qsweep.analysis.ranking import Entry
from qsweep.analysis.runs import Run
from qsweep.analysis.scoring import scored_logs
from qsweep.analysis.stats.inference import interval, rank_correlation
from qsweep.analysis.study import Study
from qsweep.sweeps.search import asha
from qsweep.sweeps.search.objective import Logs, mean_over_seeds, score
from qsweep.sweeps.search.state import Tier
from qsweep.sweeps.spec.measures import TESTED

ORDERS = 50
REDUCTION = 3
_FEWEST = 6

Scores = dict[Entry, dict[int, float | None]]
"""Each configuration's mean over seeds at each rung that it reached: None before any score, and -inf if diverged."""


class RungCount(NamedTuple):
    position: int
    arrived: int
    cut: int
    best_cut: float | None


class Cuts(NamedTuple):
    rungs: list[RungCount]
    scores: Scores
    used: int
    saved: int
    """In the study's unit, over all tuning seeds."""
    saved_seconds: float


class Outcome(NamedTuple):
    """ASHA with one grace period, over many orders of the trials."""

    grace: int
    correlation: float | None
    cost: float
    same: int
    close: int | None
    worst_loss: float


class Replay(NamedTuple):
    outcomes: list[Outcome]
    scores: Scores

    @property
    def safe(self) -> Outcome | None:
        """The shortest grace period that ends well in nine orders of ten."""
        return next((own for own in self.outcomes if (own.close or own.same) >= 0.9 * ORDERS), None)


def was_cut(entry: Entry) -> bool:
    return entry.tier == Tier.CUT and any(run.status == "pruned" for run in entry.runs)


def budget(run: Run) -> int:
    return run.settings.get(run.sweep.unit) or run.position


def cuts(study: Study, env: str) -> Cuts | None:
    entries = _learners(study, env)
    cut = list(filter(was_cut, entries))
    if not cut:
        return None
    rungs: set[int] = set()
    if scheduler := cut[0].runs[0].sweep.spec.get("scheduler"):
        longest = max(budget(entry.runs[0]) for entry in entries)
        rungs.update(asha.rungs(max(scheduler["grace"], 1), max(scheduler["reduction"], 2), longest))
    cut_at = {entry: entry.position for entry in cut}
    for entry in cut:
        if entry.runs[0].is_own_trainer:  # it stopped at its first report past the rung
            cut_at[entry] = max((rung for rung in rungs if rung <= entry.position), default=entry.position)
    rungs.update(cut_at.values())
    scores = _scores(study, entries, sorted(rungs))
    counts = []
    for rung in sorted(rungs):
        here = [entry.mean for entry in cut if cut_at[entry] == rung]
        best = max((mean for mean in here if mean is not None), default=None)
        counts.append(RungCount(rung, sum(entry.position >= rung for entry in entries), len(here), best))
    runs = [run for entry in entries for run in entry.runs]
    used, saved = sum(run.position for run in runs), sum(budget(r) - r.position for e in cut for r in e.runs)
    # Short runs are mostly start-up, so the rate comes from the longest.
    furthest = max(run.position for run in runs)
    longest_runs = [run for run in runs if run.position == furthest]
    rate = sum(run.cpu_seconds or 0 for run in longest_runs) / max(sum(run.position for run in longest_runs), 1)
    return Cuts(counts, scores, used, saved, saved * rate)


def replay(study: Study, env: str) -> Replay | None:
    """ASHA on the logged curves, if every configuration ran to its end or diverged.

    ASHA never sets one variant against another, so there is no replay of several.
    """
    entries = [entry for entry in _learners(study, env) if entry.tier != Tier.LOST or "diverged" in entry.status]
    finished = {entry: entry.mean for entry in entries if entry.tier == Tier.FINISHED and entry.mean is not None}
    if (
        study.unit == "iterations"
        or len(finished) < _FEWEST
        or len({entry.settings.get("variant") for entry in entries}) > 1
        or any(entry.tier in (Tier.UNFINISHED, Tier.CUT) for entry in entries)
    ):
        return None
    budgets = [budget(entry.runs[0]) for entry in entries]
    exact = math.ceil(np.median(budgets) / REDUCTION**3) or 1
    step = 10 ** max(len(str(exact)) - 2, 0)
    grace = math.ceil(exact / step) * step  # rounded up, or a fourth rung would come just before the end
    if (study.window or study.measure) in TESTED:  # no run has a score before its first test phase
        grace = max(grace, *(entry.runs[0].settings.get("eval_every") or 0 for entry in entries))
    if not (rungs := asha.rungs(grace, REDUCTION, max(budgets))):
        return None
    scores = _scores(study, entries, rungs)
    best = max(finished, key=finished.__getitem__)
    low, _ = interval(best.scores)
    outcomes = []
    for first in rungs[:3]:
        costs, winners = [], []
        for order in range(ORDERS):
            trials = [(str(place), length) for place, length in enumerate(budgets)]
            random.Random(order).shuffle(trials)
            history = asha.replay(trials, lambda place, at: scores[entries[int(place)]].get(at), first, REDUCTION)
            stops = {int(place): own[-1].position for place, own in history.items() if own and not own[-1].passed}
            costs.append(sum(stops.get(place, length) for place, length in enumerate(budgets)) / sum(budgets))
            survivors = (entry for place, entry in enumerate(entries) if place not in stops and entry in finished)
            winners.append(max(map(finished.__getitem__, survivors), default=min(finished.values())))
        pairs = [(early, mean) for entry, mean in finished.items() if (early := scores[entry].get(first)) is not None]
        same, close = winners.count(finished[best]), None if low is None else sum(mean >= low for mean in winners)
        loss = finished[best] - min(winners)
        outcomes.append(Outcome(first, rank_correlation(pairs), float(np.mean(costs)), same, close, loss))
    return Replay(outcomes, scores)


def _learners(study: Study, env: str) -> list[Entry]:
    return [entry for entry in study.rankings[env] if entry.runs[0].learns]


def _scores(study: Study, entries: Sequence[Entry], rungs: Sequence[int]) -> Scores:
    measure = study.window or study.measure
    scores: Scores = {}
    for entry in entries:
        logs = [Logs() if isinstance(own, Exception) else own for own in scored_logs(entry.runs, measure, whole=True)]
        scores[entry] = {}
        for rung in rungs:
            if any(run.status == "diverged" and run.position <= rung for run in entry.runs):
                scores[entry][rung] = -math.inf
            elif entry.position >= rung or entry.tier == Tier.FINISHED:
                ends = [log.next_test(rung) if entry.runs[0].is_own_trainer else rung for log in logs]
                own = (score(measure, log, end, measure != "all") for log, end in zip(logs, ends, strict=True))
                scores[entry][rung] = mean_over_seeds(own)
    return scores
