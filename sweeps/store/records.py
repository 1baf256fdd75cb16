"""The JSON records of a trial and its runs, as docs/directory.md describes them."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, NotRequired, Self, TypedDict, get_args

from qsweep.sweeps.search.state import Phase, Rules, Rung, RunState, Status, TrialState, phase_of
from qsweep.sweeps.store.logs import COLUMNS, Checksum


class Provenance(TypedDict):
    """What made a run or a checkpoint."""

    revision: int  # of the learner
    code: dict[str, str]  # the digest of each of the user's own files
    versions: dict[str, str]  # of Python and the libraries


class RunRecord(TypedDict):
    """run.json. A run that has not started lacks the optional keys, and format 1 has only `host` of them."""

    status: Status
    phase: Phase
    updates: int
    score: float | None
    cpu_seconds: float
    error: str | None
    steps: NotRequired[int]
    traceback: NotRequired[str]
    host: NotRequired[str]
    metrics: NotRequired[dict[str, float | None]]  # the newest row of metrics.csv
    logs: NotRequired[dict[str, Checksum]]  # once it has ended
    provenance: NotRequired[Provenance]


class TrialRecord(NamedTuple):
    """All that the directory says of one configuration, without its logs."""

    id: str
    settings: dict[str, Any]
    order: int
    unit: str  # of its budget and its rungs
    revision: int
    code: dict[str, str] | None  # the version of each of the user's modules. Format 1 does not say
    basis: str | None
    point: dict[str, Any] | None
    variant: str | None
    board: str | None
    checkpointed: bool
    runs: dict[int, RunRecord]
    rungs: list[Rung]
    damage: dict[int, str]  # what is wrong with the files of a seed
    closed: Sequence[Phase] = ()  # the phases of its environment that were ended early
    is_halted: bool = False

    def state(self, rules: Rules) -> TrialState:
        """With a pending run for each seed that has no folder yet, so that no trial looks finished without it."""
        state = TrialState(self.id, self.order, rungs=self.rungs, variant=self.variant, raced=rules.races)
        state.update({seed: run_state(run, self.unit, seed in self.damage) for seed, run in self.runs.items()})
        state.expect(rules, "search")
        if state.confirm:
            state.expect(rules, "confirm")
        if self.is_halted:
            state.halt()
        for phase in self.closed:
            state.close(rules, phase)
        return state


class ClockRecord(NamedTuple):
    """clock.json."""

    seconds: float = 0.0  # that drivers have run
    ended: str | None = None  # what ended the search early: `time` or `finish`
    closed: Mapping[str, Sequence[Phase]] = MappingProxyType({})  # by environment

    @classmethod
    def read(cls, record: Any) -> Self:
        """A record that is missing or damaged is that of a sweep which has just begun."""
        if not _has(record, seconds=int | float, ended=str | None, closed=dict) or not 0 <= record["seconds"] < 1e12:
            return cls()
        closed = {
            env: [phase for phase in get_args(Phase) if phase in own]
            for env, own in record["closed"].items()
            if isinstance(own, list)
        }
        return cls(record["seconds"], record["ended"], closed)

    def as_json(self) -> bytes:
        return to_json({"seconds": round(self.seconds, 2), "ended": self.ended, "closed": dict(self.closed)})


def run_state(run: RunRecord, unit: str, damaged: bool = False) -> RunState:
    position = run.get("steps", 0) if unit == "steps" else run["updates"]
    return RunState.of("unreadable", position) if damaged else RunState.of(run["status"], position, run["score"])


def pending_run(seed: int) -> RunRecord:
    return RunRecord(status="pending", phase=phase_of(seed), updates=0, score=None, cpu_seconds=0.0, error=None)


def to_json(record: object) -> bytes:
    return json.dumps(record, indent=1, allow_nan=False).encode() + b"\n"


def from_json(content: bytes | None) -> Any:
    """None if it is missing or damaged."""
    try:
        return json.loads(content) if content else None
    except ValueError, RecursionError:
        return None


def rungs_json(rungs: Iterable[Rung], unit: str) -> bytes:
    return to_json([{unit: at, "score": score, "seeds": seeds, "passed": passed} for at, score, seeds, passed in rungs])


def read_rungs(record: Any, unit: str, seeds: int) -> list[Rung] | None:
    """None if the record is damaged. Format 1 does not say how many seeds a score is of, and gets `seeds`."""
    if isinstance(record, list) and all(_has(rung, score=_SCORE, passed=bool, **{unit: int}) for rung in record):
        rungs = [Rung(rung[unit], rung["score"], rung.get("seeds", seeds), rung["passed"]) for rung in record]
        return rungs if all(isinstance(rung.seeds, int) for rung in rungs) else None
    return None


def is_trial(record: Any) -> bool:
    return _has(record, settings=dict, order=int) and _may_have(
        record, unit=str, revision=int, code=dict, variant=str | None, point=dict | None
    )


def is_run(record: Any) -> bool:
    return (
        _has(record, status=str, phase=str, updates=int, score=_SCORE, cpu_seconds=int | float, error=str | None)
        and _may_have(record, steps=int, traceback=str, metrics=dict, logs=dict, provenance=dict)
        and math.isfinite(record["cpu_seconds"] + (record["score"] or 0))
        and all(file in COLUMNS and _has(own, bytes=int) for file, own in record.get("logs", {}).items())
        and all(isinstance(value, _SCORE) for value in record.get("metrics", {}).values())
    )


def board_of(record: dict[str, Any]) -> str | None:
    """A resumed trial replaces the files in this folder, so a path that leads elsewhere is ignored."""
    folder = record.get("board")
    return folder if isinstance(folder, str) and re.fullmatch(r"tensorboard(/[^./][^/]*){2}", folder) else None


_SCORE = int | float | None


def _has(record: Any, **types: Any) -> bool:
    return isinstance(record, dict) and all(isinstance(record.get(key, ...), kind) for key, kind in types.items())


def _may_have(record: dict[str, Any], **types: Any) -> bool:
    return all(key not in record or isinstance(record[key], kind) for key, kind in types.items())
