"""What passes between the driver and a worker: a job and decisions one way, and reports the other."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from qsweep.rl.config import Config
from qsweep.sweeps.store.directory import checkpoint_folder, group_name
from qsweep.sweeps.store.records import RunRecord


@dataclass(frozen=True, eq=False, repr=False)
class Job:
    """Some seeds of one trial, to be trained in lockstep."""

    trial: str
    config: Config
    seeds: Sequence[int]  # ascending
    ended: frozenset[int]  # seeds whose records are final. They train along only because a checkpoint holds them
    resumed: bool  # an earlier attempt may have left logs and checkpoints
    judged: bool  # ASHA may stop it
    rungs: tuple[int, ...]
    basis: str | None
    varied: dict[str, Any]  # for TensorBoard's HParams
    code: dict[str, str]  # the digest of each of the user's own files

    @property
    def checkpoints(self) -> str:
        return f"{checkpoint_folder(self.trial)}/{group_name(self.seeds)}"

    @property
    def open_seeds(self) -> list[int]:
        return [seed for seed in self.seeds if seed not in self.ended]


@dataclass(frozen=True)
class WorkerOptions:
    """What all jobs of a sweep have in common."""

    location: str
    measure: str
    threads: int
    checkpoint_seconds: float
    report_seconds: float = 2.0
    stuck_seconds: float = 120.0  # the least that one call to a game may last before its job fails


@dataclass(repr=False)
class Report:
    """A job's state after a step, with what its logs have gained since the last report of this attempt."""

    position: int = 0
    done: bool = False
    checkpointed: int = 0  # the position of its newest checkpoint
    diverged: bool = False  # any of its seeds
    runs: dict[int, RunRecord] = field(default_factory=dict)
    logs: dict[tuple[int, str], bytes] = field(default_factory=dict)  # by seed and file name
    rung_scores: dict[int, list[float | None]] = field(default_factory=dict)  # each seed's, at each rung reached
    error: str | None = None  # the trial raised
    traceback: str | None = None
    storage_error: str | None = None


class Decision(Enum):
    """The driver's answer to a report."""

    GO_ON = auto()
    SAVE_AND_STOP = auto()
    STOP = auto()
