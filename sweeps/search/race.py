"""The race: every trial gets one seed, and those that are still level with the leader get more."""

import math
from collections.abc import Sequence

from qsweep.sweeps.search import ranking
from qsweep.sweeps.search.sampler import Sampler
from qsweep.sweeps.search.state import PENDING
from qsweep.sweeps.search.surrogate import Surrogate
from qsweep.sweeps.search.trial import Trial

_FIRST_TRIALS = 10  # that end before any gets a second seed
_REPEATS = 0.5  # further seeds for each first one, while new trials are still drawn
_GROWTH = 0.5  # a trial gains this share of its seeds at a time, which train in lockstep
_LEADERS_SEEDS = 3  # that the leader gets even if it has no rival


class Race:
    """Decides between a new trial from `sampler` and more seeds for an old one. Only search seeds count."""

    def __init__(self, sampler: Sampler, known: Sequence[Trial], seeds: Sequence[int], surrogate: Surrogate) -> None:
        """`seeds` are all that a trial may get."""
        self._sampler, self._trials, self._seeds, self._surrogate = sampler, list(known), seeds, surrogate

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
        is_due = ended >= _FIRST_TRIALS and repeats < _REPEATS * len(self._trials)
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
        if not (beliefs := self._surrogate.of_trials(self._trials)):
            return None
        leader = ranking.by_search(self._trials)[0]
        level = [trial for trial, own in beliefs.items() if trial is not leader and own.high > beliefs[leader].low]
        level += [leader] * bool(level or len(leader.results) < _LEADERS_SEEDS)
        free = [t for t in level if len(t.search) == len(t.results) < len(self._seeds) and not t.is_halted]
        return max(free, key=lambda trial: beliefs[trial].promise, default=None)
