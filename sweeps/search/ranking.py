"""The one rule that orders an environment's trials, names its winner, and chooses which trials to confirm."""

import math
from collections import Counter
from collections.abc import Iterable

from qsweep.sweeps.search.estimates import estimates
from qsweep.sweeps.search.state import Tier, TrialState, lowest_score
from qsweep.sweeps.wording import counted

_SPARE_CANDIDATES = 3  # a fault that every fresh seed meets must not send all trials through confirmation


def rank[T: TrialState](trials: Iterable[T]) -> list[T]:
    """Best first. docs/analysis.md gives the order in words."""
    trials = list(trials)
    floor = lowest_score(run for trial in trials for run in trial.all_runs)
    merits = _merits(trials)
    bar = max((merits[trial] for trial in trials if trial.is_confirmed), default=(math.inf,))

    def place(trial: T) -> tuple[float, ...]:
        tier, mean = trial.tier, _mean(trial, floor)
        if trial.is_confirmed:
            return tier, 1, -(trial.mean_of("confirm") or 0), trial.order
        if tier == Tier.FINISHED:
            # One that was added later, or comes from another directory, never lost to those that were confirmed.
            group = 3 if trial.lost_confirmation else 0 if merits[trial] > bar and not trial.confirm else 2
            return tier, group, *(-part for part in merits[trial]), trial.order
        return tier, mean == -math.inf, -trial.position * (tier == Tier.CUT), -mean, trial.order

    return sorted(trials, key=place)


def can_win(trial: TrialState) -> bool:
    return trial.tier == Tier.FINISHED and not trial.lost_confirmation


def winner[T: TrialState](trials: Iterable[T]) -> T | None:
    """The first of the ranking, if it finished on all its seeds and lost no fresh one."""
    return next(filter(can_win, rank(trials)[:1]), None)


def by_search[T: TrialState](trials: Iterable[T]) -> list[T]:
    """The finished trials, best first by their tuning scores alone. In a race, they may be training more seeds."""
    merits = _merits(trials)
    return sorted(merits, key=lambda trial: (*merits[trial], -trial.order), reverse=True)


def candidates[T: TrialState](trials: Iterable[T], top: int) -> list[T]:
    """Each variant's best `top` trials by their tuning scores, and a runner-up for each that loses a fresh seed."""
    chosen: list[T] = []
    tried, standing = Counter[str | None](), Counter[str | None]()
    for trial in by_search(trials):
        if standing[trial.variant] < top and tried[trial.variant] < 2 * top + _SPARE_CANDIDATES:
            chosen.append(trial)
            tried[trial.variant] += 1
            standing[trial.variant] += not trial.lost_confirmation
    return chosen


def confirmation_remark(trials: Iterable[TrialState]) -> str | None:
    """What a user must know if a candidate lost a fresh seed."""
    trials = list(trials)
    if not (lost := sum(trial.lost_confirmation for trial in trials)):
        return None
    said = f"{counted(lost, 'finalist')} diverged, failed, stopped or left no score on a fresh seed, and cannot win."
    pending = any(run.tier == Tier.UNFINISHED for trial in trials for run in trial.confirm.values())
    return said + " No configuration was confirmed." * (not pending and not any(trial.is_confirmed for trial in trials))


def race_remark(trials: Iterable[TrialState]) -> str | None:
    if len({len(trial.search) for trial in trials if trial.raced}) < 2:
        return None
    return "The race gave more seeds to the better rows, so rows rank by their mean less its standard error."


def _merits[T: TrialState](trials: Iterable[T]) -> dict[T, tuple[float, ...]]:
    """What finished trials rank by. In a race, one lucky seed must not lead a mean over many."""
    trials = list(trials)
    raced = estimates(trial for trial in trials if trial.raced)
    return {
        trial: (raced[trial].low, raced[trial].seeds) if trial in raced else (_mean(trial, None), 0)
        for trial in trials
        if trial in raced or trial.tier == Tier.FINISHED
    }


def _mean(trial: TrialState, floor: float | None) -> float:
    return -math.inf if (mean := trial.mean_of("search", floor)) is None else mean
