"""What the driver remembers of a trial, and how trials are ranked."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from qsweep.rl.config import Config
from qsweep.sweeps.search.objective import mean_over_seeds
from qsweep.sweeps.spec.labels import board_folder
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.space import config_id
from qsweep.sweeps.store.directory import Rung, Status, TrialRecord

FINAL = ("finished", "pruned", "diverged")
"""The statuses of runs that never run again. A failed one does, when its sweep is resumed."""


@dataclass(slots=True, eq=False)
class TrialState:
    id: str
    values: tuple[Any, ...]  # of its settings, in Config's order. A whole Config is ten times the size
    work: float  # of one seed
    point: dict[str, Any] | None = None
    order: int | None = None  # None until the trial is in the directory
    board: str = ""  # its folder for TensorBoard
    runs: dict[int, tuple[Status, float | None]] = field(default_factory=dict)  # by seed, with the score
    rungs: list[Rung] = field(default_factory=list)

    @classmethod
    def of(cls, spec: Spec, config: Config, point: dict[str, Any] | None = None) -> Self:
        return cls(config_id(config, spec.space), tuple(config.settings.values()), work(config), point)

    @classmethod
    def of_records(cls, trial: TrialRecord) -> Self:
        """Enough to rank it."""
        runs = {seed: (run["status"], run["score"]) for seed, run in trial.runs.items()}
        return cls(trial.id, (), 0, trial.point, trial.order, trial.board or "", runs, trial.rungs)

    @classmethod
    def stored(cls, spec: Spec, trial: TrialRecord) -> Self:
        """Enough to run it again, on the device that `spec` now asks for."""
        moved = {} if "device" in spec.space else {"device": spec.base.get("device")}
        config, state = Config.from_settings(trial.settings | moved), cls.of_records(trial)
        state.values, state.work = tuple(config.settings.values()), work(config)
        state.board = state.board or board_folder(spec, config, trial.id)
        return state

    @property
    def settings(self) -> dict[str, Any]:
        return dict(zip(Config.model_fields, self.values, strict=True))

    @property
    def config(self) -> Config:
        return Config.from_settings(self.settings)

    @property
    def env(self) -> str:
        return self.settings["env"]

    def status(self, seed: int) -> Status:
        return self.runs.get(seed, ("pending", None))[0]

    def mean(self, seeds: Iterable[int], statuses: tuple[Status, ...] = ("finished",)) -> float | None:
        """The mean score of these seeds, if each has one and has one of these statuses."""
        return mean_over_seeds(self.runs[seed][1] if self.status(seed) in statuses else None for seed in seeds)

    def was_cut(self) -> bool:
        statuses = {status for status, _ in self.runs.values()}
        return "pruned" in statuses or not all(rung["passed"] for rung in self.rungs)


def ranked(trials: Iterable[TrialState], seeds: range) -> list[TrialState]:
    """The trials that finished on all these seeds, best first."""
    means = {trial: mean for trial in trials if (mean := trial.mean(seeds)) is not None}
    return sorted(means, key=lambda trial: (-means[trial], trial.order))


def work(config: Config) -> float:
    """A rough cost of one run, for the time left. A convolutional update costs about ten of an MLP's."""
    return config.budget * (10 if config.kind.convolves else 1)
