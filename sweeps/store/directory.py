"""The sweep directory: its layout and records, as docs/directory.md describes them."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from qsweep.sweeps.store.storage import open_storage

FORMAT = 1
MANIFEST = "sweep.json"
WINNERS = "winners.json"
COLUMNS = {
    "episodes.csv": ("update", "return", "length", "step"),
    "metrics.csv": (
        "update",
        "loss",
        "sample_q",
        "epsilon",
        "lr",
        "step",
        "q_limit",
        "running_return",
        "running_length",
    ),
    "evaluations.csv": ("update", "return", "episodes", "step"),
}
EVENTS = "events"
"""Stands for a run's TensorBoard file among its logs."""
FIRST_CONFIRM_SEED = 10_000
"""Search seeds count from 0 and stay below this, however far a sweep is extended."""

Status = Literal["pending", "running", "finished", "pruned", "diverged", "failed"]
Phase = Literal["search", "confirm"]


class RunRecord(TypedDict):
    """run.json"""

    status: Status
    phase: Phase
    updates: int
    score: float | None
    cpu_seconds: float
    error: str | None
    host: NotRequired[str]


class Rung(TypedDict):
    """One entry of rungs.json."""

    updates: int
    score: float | None
    passed: bool


class TrialRecord(NamedTuple):
    """All that the directory says of one configuration, without its logs."""

    id: str
    settings: dict[str, Any]
    order: int
    basis: str | None
    point: dict[str, Any] | None
    runs: dict[int, RunRecord]
    rungs: list[Rung]
    checkpointed: bool
    board: str | None = None


def trial_folder(trial: str) -> str:
    return f"trials/{trial}"


def run_folder(trial: str, seed: int) -> str:
    return f"trials/{trial}/seed-{seed}"


def checkpoint_folder(trial: str) -> str:
    return f"trials/{trial}/checkpoints"


def basis_file(basis: str) -> str:
    return f"bases/{basis}.npz"


def phase_of(seed: int) -> Phase:
    return "search" if seed < FIRST_CONFIRM_SEED else "confirm"


def pending_run(seed: int) -> RunRecord:
    return RunRecord(status="pending", phase=phase_of(seed), updates=0, score=None, cpu_seconds=0.0, error=None)


def to_json(record: object) -> bytes:
    return json.dumps(record, indent=1, allow_nan=False).encode() + b"\n"


class Directory:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.storage = open_storage(location)

    def manifest(self) -> dict[str, Any]:
        """sweep.json. Raises ValueError unless this is a sweep in a format that we know."""
        where = self.storage.location
        content = self.storage.find(MANIFEST)
        if content is None:
            raise ValueError(f"{where} is not a sweep directory: it has no {MANIFEST}")
        manifest = _parse(content)
        if not isinstance(manifest, dict) or not isinstance(manifest.get("format"), int) or "spec" not in manifest:
            raise ValueError(f"{where} is not a sweep directory: its {MANIFEST} is damaged or another program's")
        if manifest["format"] > FORMAT:
            raise ValueError(f"{where} has format {manifest['format']}, and this qsweep reads {FORMAT}. Upgrade qsweep")
        return manifest

    def winners(self) -> dict[str, dict[str, Any]]:
        """winners.json, by environment. Empty until the search ends."""
        winners = _parse(self.storage.find(WINNERS))
        return winners if isinstance(winners, dict) else {}

    def trials(self, damaged: list[str] | None = None) -> list[TrialRecord]:
        """Every trial, in the order of the search.

        An unreadable record is named in `damaged`. Its trial is left out, or its run counts as pending.
        """
        listing = dict(self._listing())
        names = [name for trial, entries in listing.items() for name in _record_names(trial, entries)]
        records = {}
        for name, content in zip(names, self.storage.find_many(names), strict=True):
            if _is_whole(name, record := _parse(content)):
                records[name] = record
            elif content is not None and damaged is not None:
                damaged.append(name)
        trials = []
        for trial, entries in listing.items():
            if record := records.get(f"{trial_folder(trial)}/trial.json"):
                runs = {
                    seed: records.get(f"{run_folder(trial, seed)}/run.json") or pending_run(seed)
                    for seed in _seeds(entries)
                }
                rungs = records.get(f"{trial_folder(trial)}/rungs.json", [])
                basics = (record["settings"], record["order"], record.get("basis"), record.get("point"))
                trials.append(TrialRecord(trial, *basics, runs, rungs, "checkpoints" in entries, _board(record)))
        return sorted(trials, key=lambda trial: trial.order)

    def _listing(self) -> Iterator[tuple[str, list[str]]]:
        """Each trial's id, with the names directly in its folder."""
        if not self.storage.remote:
            yield from ((trial, self.storage.names(trial_folder(trial))) for trial in self.storage.names("trials"))
            return
        found: dict[str, set[str]] = {}
        for name in self.storage.sizes("trials"):
            if len(parts := name.split("/")) > 2:
                found.setdefault(parts[1], set()).add(parts[2])
        yield from ((trial, sorted(entries)) for trial, entries in found.items())


_NUMBER = int | float
_SCORE = _NUMBER | None
_SEED_FOLDER = re.compile(r"seed-(0|[1-9][0-9]*)")


def _board(record: dict[str, Any]) -> str | None:
    """A resumed trial replaces the files in this folder, so a path that leads elsewhere is ignored."""
    folder = record.get("board")
    return folder if isinstance(folder, str) and re.fullmatch(r"tensorboard(/[^./][^/]*){2}", folder) else None


def _seeds(entries: list[str]) -> list[int]:
    return sorted(int(match[1]) for entry in entries if (match := _SEED_FOLDER.fullmatch(entry)))


def _record_names(trial: str, entries: list[str]) -> list[str]:
    own = [f"{trial_folder(trial)}/{name}" for name in ("trial.json", "rungs.json") if name in entries]
    return own + [f"{run_folder(trial, seed)}/run.json" for seed in _seeds(entries)]


def _parse(content: bytes | None) -> Any:
    try:
        return json.loads(content) if content else None
    except (ValueError, RecursionError):
        return None


def _is_whole(name: str, record: Any) -> bool:
    if name.endswith("run.json"):
        return _has(record, status=str, phase=str, updates=int, score=_SCORE, cpu_seconds=_NUMBER, error=str | None)
    if name.endswith("rungs.json"):
        return isinstance(record, list) and all(_has(rung, updates=int, score=_SCORE, passed=bool) for rung in record)
    return _has(record, settings=dict, order=int)


def _has(record: Any, **types: Any) -> bool:
    return isinstance(record, dict) and all(isinstance(record.get(key, ...), kind) for key, kind in types.items())
