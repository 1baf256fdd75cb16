"""Asynchronous successive halving (Li et al., 2020), in the form that stops trials and never pauses them."""

import bisect
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from qsweep.sweeps.search.objective import mean_over_seeds
from qsweep.sweeps.search.state import Rung


def rungs(grace: int, reduction: int, budget: int) -> list[int]:
    """The positions at which a trial is judged: grace, grace * reduction, ... while below its budget."""
    found = []
    while grace < budget:
        found.append(grace)
        grace *= reduction
    return found


class RungScores:
    """The scores seen at each rung of one environment."""

    def __init__(self, reduction: int) -> None:
        self._reduction = reduction
        # Ascending, by position and then by the number of seeds that they are the mean of.
        self._scores: dict[int, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))

    def enter(self, rung: Rung) -> None:
        if rung.score is not None and math.isfinite(rung.score):
            bisect.insort(self._scores[rung.position][rung.seeds], rung.score)

    def judge(self, position: int, scores: Sequence[float | None]) -> Rung:
        """Enter a trial's score on each of its seeds, and decide whether it goes on.

        It does if its mean is in the best 1/reduction of those at this rung so far, rounded up. Against a trial from
        before the sweep gained seeds, the mean is over the seeds that both have. Tied trials share the better rank, so
        a rung where all tie cuts none. The first reduction - 1 arrivals have too few to be compared with, and a score
        of None (nothing measured yet) is no evidence: both go on. Minus infinity, for a divergence, stops.
        """
        mean = mean_over_seeds(scores)
        rung = Rung(position, mean, len(scores), passed=mean is None)
        if mean is None or not math.isfinite(mean):
            return rung
        self.enter(rung)
        arrived = better = 0
        for seeds, others in self._scores[position].items():
            arrived += len(others)
            better += len(others) - bisect.bisect_right(others, mean_over_seeds(scores[:seeds]) or 0.0)
        return rung._replace(passed=arrived < self._reduction or better < math.ceil(arrived / self._reduction))


def replay(
    trials: Iterable[tuple[str, int]], score_at: Callable[[str, int], float | None], grace: int, reduction: int
) -> dict[str, list[Rung]]:
    """The rungs of one environment's trials, given as (id, budget), had they run one at a time in that order."""
    seen = RungScores(reduction)
    history: dict[str, list[Rung]] = {}
    for trial, budget in trials:
        history[trial] = []
        for position in rungs(grace, reduction, budget):
            history[trial].append(rung := seen.judge(position, [score_at(trial, position)]))
            if not rung.passed:
                break
    return history
