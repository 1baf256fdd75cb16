"""The state of a trial and of its runs. The driver, `status` and the analysis all take it from here."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple, Self

from qsweep.sweeps.spec.seeds import FRESH_SEEDS, seed_list

Status = Literal["pending", "running", "finished", "pruned", "diverged", "failed"]
"""As a run's record has it. Reading adds `empty` (it finished with no score), `unreadable` and `stopped`."""
Phase = Literal["search", "confirm"]

FINAL = ("finished", "empty", "pruned", "diverged")
"""These runs never run again. A failed or unreadable one does, when its sweep is resumed."""
LOST = ("diverged", "failed", "unreadable", "empty")
CUT = ("pruned", "stopped")


class Tier(IntEnum):
    """Whatever its score, a run or a trial never ranks above one of an earlier tier."""

    FINISHED = 0
    UNFINISHED = 1
    CUT = 2
    LOST = 3

    @classmethod
    def of(cls, status: str) -> Tier:
        if status == "finished":
            return cls.FINISHED
        return cls.LOST if status in LOST else cls.CUT if status in CUT else cls.UNFINISHED


class RunState(NamedTuple):
    status: str
    tier: Tier
    position: int  # how far it got, in the unit of its budget
    score: float | None

    @classmethod
    def of(cls, status: str, position: int = 0, score: float | None = None) -> Self:
        status = "empty" if status == "finished" and score is None else status
        return cls(status, Tier.of(status), position, score)

    def stopped(self) -> Self:
        return self.of("stopped", self.position, self.score)

    def counted(self, floor: float | None) -> float | None:
        """Its score, or `floor` if it is lost. Left out, a lost run would raise its configuration's mean."""
        return floor if self.tier == Tier.LOST else self.score


PENDING = RunState.of("pending")


class Rung(NamedTuple):
    """ASHA's decision on a trial at one position."""

    position: int
    score: float | None  # the mean over the first `seeds` seeds
    seeds: int
    passed: bool


class Rules(NamedTuple):
    """What a spec says of the runs that a trial should have."""

    seeds: Sequence[int]  # that every trial of the search gets
    prunes: bool = False
    confirm_top: int = 0
    confirm_seeds: int = 0
    races: bool = False  # some trials get more seeds

    @classmethod
    def of(cls, spec: Mapping[str, Any]) -> Self:
        """From the spec as sweep.json holds it."""
        confirm = spec.get("confirm") or {"top": 0, "seeds": 0}
        seeds = seed_list(spec["seeds"]) if "seeds" in spec else ()
        scheduler = spec.get("scheduler") or {}
        races = scheduler.get("method") == "race"
        prunes = bool(scheduler) and not races
        return cls(seeds[:1] if races else seeds, prunes, int(confirm["top"]), int(confirm["seeds"]), races)

    def seeds_of(self, phase: Phase) -> Sequence[int]:
        return self.seeds if phase == "search" else FRESH_SEEDS[: self.confirm_seeds]


def phase_of(seed: int) -> Phase:
    return "confirm" if seed in FRESH_SEEDS else "search"


@dataclass(slots=True, eq=False)
class TrialState:
    """One configuration's runs, by seed."""

    id: str
    order: int = 0  # its place in the search, which breaks ties
    search: dict[int, RunState] = field(default_factory=dict)
    confirm: dict[int, RunState] = field(default_factory=dict)
    rungs: list[Rung] = field(default_factory=list)
    variant: str | None = None
    raced: bool = False
    is_halted: bool = False  # by `qsweep stop`

    def runs_of(self, phase: Phase) -> dict[int, RunState]:
        return self.search if phase == "search" else self.confirm

    def update(self, runs: Mapping[int, RunState]) -> None:
        for seed, run in runs.items():
            self.runs_of(phase_of(seed))[seed] = run

    @property
    def all_runs(self) -> list[RunState]:
        return [*self.search.values(), *self.confirm.values()]

    def expect(self, rules: Rules, phase: Phase) -> None:
        """Add a pending run for each seed that the phase lacks. A trial that ASHA has stopped gains none."""
        if phase == "confirm" or not self._is_stopped(rules):
            for seed in rules.seeds_of(phase):
                self.runs_of(phase).setdefault(seed, PENDING)

    def _is_stopped(self, rules: Rules) -> bool:
        statuses = {run.status for run in self.search.values()}
        if "pruned" in statuses or not all(rung.passed for rung in self.rungs):
            return True
        return rules.prunes and "diverged" in statuses and statuses.isdisjoint(("finished", "empty"))

    def unfinished(self, phase: Phase) -> list[int]:
        """The seeds that a driver would train if it started now."""
        return sorted(
            seed for seed, run in self.runs_of(phase).items() if run.status not in FINAL and not self.is_halted
        )

    def close(self, rules: Rules, phase: Phase) -> None:
        """The phase was ended early. A trial that lacks a seed which every trial gets is `stopped`.

        Other runs that have not ended are dropped: a leader loses nothing by the seeds that it was still being given.
        """
        runs = self.runs_of(phase)
        for seed in [seed for seed, run in runs.items() if run.tier == Tier.UNFINISHED]:
            if phase == "search" and seed in rules.seeds:
                runs[seed] = runs[seed].stopped()
            else:
                del runs[seed]

    def halt(self) -> None:
        self.is_halted = True
        for runs in (self.search, self.confirm):
            runs |= {seed: run.stopped() for seed, run in runs.items() if run.tier == Tier.UNFINISHED}

    @property
    def results(self) -> list[float]:
        """The scores of the search seeds that have finished. None if another was cut or lost."""
        runs = self.search.values()
        if any(run.tier >= Tier.CUT for run in runs):
            return []
        return [run.score for run in runs if run.tier == Tier.FINISHED and run.score is not None]

    @property
    def pruned_at(self) -> tuple[int, float] | None:
        """The rung at which ASHA stopped it, and its score there."""
        if self.rungs and not (last := self.rungs[-1]).passed and last.score is not None:
            return last.position, last.score
        return None

    @property
    def tier(self) -> Tier:
        """That of its worst search seed, so that a configuration cannot gain by losing one."""
        return max((run.tier for run in self.search.values()), default=Tier.UNFINISHED)

    @property
    def is_confirmed(self) -> bool:
        return bool(self.confirm) and not self.tier and not any(run.tier for run in self.confirm.values())

    @property
    def lost_confirmation(self) -> bool:
        return any(run.tier >= Tier.CUT for run in self.confirm.values())

    @property
    def position(self) -> int:
        return min((run.position for run in self.search.values()), default=0)

    @property
    def search_status(self) -> str:
        """That of its worst search seed, such as `diverged (1 of 3)`."""
        return _worst(self.search)

    @property
    def status(self) -> str:
        """`search_status`, or if only a fresh seed has not finished, such as `confirm running (1 of 10)`."""
        if not self.confirm or self.is_confirmed or self.tier:
            return self.search_status
        return f"confirm {_worst(self.confirm)}"

    def scores_of(self, phase: Phase, floor: float | None = None) -> list[float]:
        """A lost run counts as `floor`, and a run with no score yet is left out."""
        runs = self.runs_of(phase).values()
        if all(run.score is None for run in runs):
            return []
        return [score for run in runs if (score := run.counted(floor)) is not None]

    def mean_of(self, phase: Phase, floor: float | None = None) -> float | None:
        scores = self.scores_of(phase, floor)
        return math.fsum(scores) / len(scores) if scores else None


def _worst(runs: Mapping[int, RunState]) -> str:
    statuses = [run.status for run in runs.values()] or ["pending"]
    worst = max(
        runs.values(),
        key=lambda run: (run.tier, run.status != "finished", run.status == "running", run.status),
        default=PENDING,
    )
    count = statuses.count(worst.status)
    return worst.status if count == len(statuses) else f"{worst.status} ({count} of {len(statuses)})"


def lowest_score(runs: Iterable[RunState]) -> float | None:
    """What a lost run counts as, given all the runs of its environment."""
    return min((run.score for run in runs if run.score is not None), default=None)
