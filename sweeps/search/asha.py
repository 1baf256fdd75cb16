"""Asynchronous successive halving (Li et al., 2020), in the form that stops trials and never pauses them."""

import bisect
import math
from collections import defaultdict
from collections.abc import Callable, Iterable

from qsweep.sweeps.store.directory import Rung


def rungs(grace: int, reduction: int, budget: int) -> list[int]:
    """The updates at which a trial is judged: grace, grace * reduction, ... while below its budget."""
    found = []
    while grace < budget:
        found.append(grace)
        grace *= reduction
    return found


class RungScores:
    """The scores seen at each rung of one environment."""

    def __init__(self, reduction: int) -> None:
        self._reduction = reduction
        self._scores: dict[int, list[float]] = defaultdict(list)  # ascending

    def enter(self, updates: int, score: float | None) -> None:
        if score is not None and math.isfinite(score):
            bisect.insort(self._scores[updates], score)

    def judge(self, updates: int, score: float | None) -> bool:
        """Enter a trial's mean over seeds, and say whether it goes on.

        It does if it is in the best 1/reduction of those at this rung so far, rounded up. Tied trials share the better
        rank, so a rung where all tie cuts none. The first reduction - 1 arrivals have too few to be compared with, and
        a score of None (no finished episode yet) is no evidence: both go on. Minus infinity, for a divergence, stops.
        """
        if score is None:
            return True
        if not math.isfinite(score):
            return False
        self.enter(updates, score)
        scores = self._scores[updates]
        better = len(scores) - bisect.bisect_right(scores, score)
        return len(scores) < self._reduction or better < math.ceil(len(scores) / self._reduction)


def replay(
    trials: Iterable[tuple[str, int]], score_at: Callable[[str, int], float | None], grace: int, reduction: int
) -> dict[str, list[Rung]]:
    """The rungs of one environment's trials, given as (id, budget), had they run one at a time in that order."""
    rung_scores = RungScores(reduction)
    history: dict[str, list[Rung]] = {}
    for trial, budget in trials:
        history[trial] = []
        for updates in rungs(grace, reduction, budget):
            score = score_at(trial, updates)
            passed = rung_scores.judge(updates, score)
            history[trial].append(Rung(updates=updates, score=score, passed=passed))
            if not passed:
                break
    return history
