"""The race: every trial gets one seed, and those that are still level with the leader get more."""

import math
from collections.abc import Callable, Sequence

from qsweep.sweeps.search.estimates import estimates
from qsweep.sweeps.search.sampler import Sampler
from qsweep.sweeps.search.state import PENDING
from qsweep.sweeps.search.trial import Trial

_FIRST_TRIALS = 8  # that end before any gets a second seed
_REPEATS = 1.0  # further seeds for each first one, while new trials are still drawn
_GROWTH = 0.5  # a trial gains this share of its seeds at a time, which train in lockstep
_LEADERS_SEEDS = 3  # that the leader gets even if it has no rival


class Race:
    """Decides between a new trial from `sampler` and more seeds for an old one. Only search seeds count."""

    def __init__(
        self, sampler: Sampler, known: Sequence[Trial], seeds: Sequence[int], is_late: Callable[[], bool]
    ) -> None:
        """`seeds` are all that a trial may get. Once it `is_late`, new trials come second."""
        self._sampler, self._trials, self._seeds, self._is_late = sampler, list(known), seeds, is_late

    @property
    def left(self) -> int:
        return self._sampler.left

    @property
    def work(self) -> float:
        return self._sampler.work * (1 + _REPEATS)

    @property
    def is_done(self) -> bool:
        return not (self.left or self._contender())

    def ask(self) -> Trial | None:
        repeats = sum(len(trial.search) - 1 for trial in self._trials)
        ended = sum(bool(trial.results) for trial in self._trials)
        is_due = self._is_late() or (ended >= _FIRST_TRIALS and repeats < _REPEATS * len(self._trials))
        return (self._repeat() or self._new()) if is_due else (self._new() or self._repeat())

    def tell(self, trial: Trial) -> None:
        self._sampler.tell(trial)

    def _new(self) -> Trial | None:
        if trial := self._sampler.ask():
            trial.search[self._seeds[0]] = PENDING
            self._trials.append(trial)
        return trial

    def _repeat(self) -> Trial | None:
        if trial := self._contender():
            unused = [seed for seed in self._seeds if seed not in trial.search]
            trial.search |= dict.fromkeys(unused[: math.ceil(_GROWTH * len(trial.search))], PENDING)
        return trial

    def _contender(self) -> Trial | None:
        """Of the leader and those that are level with it, the one that may be best, if it can take a seed now."""
        known = estimates(self._trials)
        if not known:
            return None
        leader = max(known, key=lambda trial: (known[trial].low, known[trial].seeds))
        level = [trial for trial, own in known.items() if trial is not leader and own.high > known[leader].low]
        level += [leader] * bool(level or known[leader].seeds < _LEADERS_SEEDS)
        free = [
            trial
            for trial in level
            if len(trial.search) == known[trial].seeds < len(self._seeds) and not trial.is_halted
        ]
        return max(free, key=lambda trial: known[trial].high, default=None)
