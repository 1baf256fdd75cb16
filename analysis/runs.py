"""What every layout is read into: a sweep, and its runs."""

import io
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, groupby
from typing import Any, Literal, NamedTuple

import numpy as np

from qsweep.sweeps.search.objective import NO_LOG
from qsweep.sweeps.search.state import RunState, Tier
from qsweep.sweeps.store.records import Provenance
from qsweep.sweeps.store.storage import Storage, StorageError

Kind = Literal["episodes", "evaluations", "metrics", "running"]
"""A log is an (n, 3) array: the position, in the sweep's unit, and the two columns that `logs.TABLES` names."""


class Scale(NamedTuple):
    """The range that a setting was sampled from."""

    low: float
    high: float
    log: bool

    def value(self, place: float) -> float:
        return self.low * (self.high / self.low) ** place if self.log else self.low + place * (self.high - self.low)

    def joined(self, other: Scale) -> Scale:
        return Scale(min(self.low, other.low), max(self.high, other.high), self.log and other.log)

    def place(self, value: float) -> float:
        """0 at the low end, and 1 at the high end."""
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


class Summary(NamedTuple):
    """A run's score, and the spread of the returns behind it. A score that its record gave comes without the spread."""

    mean: float
    std: float | None = None
    max: float | None = None
    min: float | None = None
    length: float | None = None


@dataclass(eq=False, slots=True)
class Run:
    sweep: Sweep
    name: str
    """Its place in the sweep's directory."""
    settings: dict[str, Any]
    status: str
    updates: int
    seed: Any = None
    phase: str = "search"
    trial: str = ""
    cpu_seconds: float | None = None
    error: str | None = None
    summary: Summary | None = None
    steps: int | None = None
    """Actions taken, where the logs say."""
    metrics: dict[str, float | None] | None = None
    """The newest row of its metrics.csv, by column, where the logs have it. A value that is not finite is None."""
    provenance: Provenance | None = None
    digest: int | None = None
    """A checksum of what was played and scored. Runs with one seed and one digest are copies of each other."""

    @property
    def env(self) -> str:
        return self.settings["env"]

    @property
    def learns(self) -> bool:
        return self.settings.get("model") != "Random"

    @property
    def is_own_trainer(self) -> bool:
        """Whether a user's function trained it. Its only test phases are then that function's reports."""
        return self.sweep.layout == "qsweep" and bool(self.settings.get("trainer"))

    @property
    def position(self) -> int:
        """How far it got, in its sweep's unit."""
        return self.steps or 0 if self.sweep.unit == "steps" else self.updates

    @property
    def tier(self) -> Tier:
        tier = Tier.of(self.status)
        return Tier.FINISHED if self.sweep.ranks_as_paper and tier != Tier.LOST else tier

    @property
    def state(self) -> RunState:
        return RunState(self.status, self.tier, self.position, self.summary.mean if self.summary else None)


class Sweep(ABC):
    layout: str
    ranks_as_paper = False
    """Whether aborted runs rank with finished ones, and a tie at two decimals goes to the smaller deviation."""
    measure = "second-half"
    has_objective = True
    """Whether `measure` was its author's choice. Otherwise it takes that of the sweeps that it is read with."""
    quantity = "return"
    takes_metric = False
    unit = "updates"
    counts_updates = True

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.folders = tuple(storage.location.partition("?")[0].rstrip("/").split("/"))
        self.name = self.folders[-1]
        self.runs: list[Run] = []
        self.scales: dict[str, Scale] = {}
        self.manifest: dict[str, Any] = {}

    @property
    def spec(self) -> dict[str, Any]:
        return self.manifest.get("spec", {})

    @property
    def swept(self) -> list[tuple[str, Any]]:
        """Each setting of the space and of the variants, with its list of values or its range."""
        spaces = [self.spec.get("space", {}), *(self.spec.get("variants") or {}).values()]
        return [item for space in spaces for item in space.items()]

    def notes(self) -> list[str]:
        """Footnotes on the directory itself, under the name that it has by now."""
        return []

    def can_score(self, measure: str) -> bool:
        """Whether its runs have the logs that `measure` needs."""
        return measure == self.measure

    @abstractmethod
    def logs(self, runs: Sequence[Run], kind: Kind) -> Iterator[np.ndarray | Exception]:
        """Each run's log, or why it cannot be read."""

    def recorded_scores(self, runs: Sequence[Run], measure: str) -> dict[Run, float]:
        """The scores by `measure` that are known without parsing a log."""
        return {}

    def logs_by(self, unit: str, runs: Sequence[Run], kind: Kind) -> Iterator[np.ndarray | Exception]:
        """`logs`, with positions in `updates` or `steps`. They are NaN where the logs count only the other."""
        is_counted = (unit == "steps") == (self.unit == "steps")
        for log in self.logs(runs, kind):
            yield log if is_counted or isinstance(log, Exception) else log * [np.nan, 1, 1]

    def contents(self, names: Sequence[str]) -> Iterator[bytes | OSError]:
        """Each file's bytes, which are none if it is missing, or why it cannot be read."""
        found = self.storage.find_many(names)
        for _ in names:
            try:
                yield next(found) or b""
            except StorageError:
                raise
            except OSError as error:
                yield error


def tell_apart(sweeps: Sequence[Sweep]) -> None:
    """Sweeps that share a name are called by their folders instead: the fewest last ones that differ."""
    places = {sweep.folders for sweep in sweeps}
    if len({sweep.name for sweep in sweeps}) < len(places):
        depth = next(depth for depth in count(1) if len({place[-depth:] for place in places}) == len(places))
        for sweep in sweeps:
            sweep.name = "/".join(sweep.folders[-depth:])


def logs(runs: Sequence[Run], kind: Kind, unit: str | None = None) -> Iterator[np.ndarray | Exception]:
    for sweep, group in groupby(runs, key=lambda run: run.sweep):
        own = list(group)
        yield from sweep.logs_by(unit, own, kind) if unit else sweep.logs(own, kind)


def readable_logs(runs: Sequence[Run], kind: Kind, unit: str | None = None) -> Iterator[np.ndarray]:
    return (NO_LOG if isinstance(log, Exception) else log for log in logs(runs, kind, unit))


def whole_lines(content: bytes) -> io.BytesIO:
    """A log without the line that its writer may be in the middle of."""
    return io.BytesIO(content[: content.rfind(b"\n") + 1].removeprefix(b"\xef\xbb\xbf"))
