"""A qsweep sweep directory, as docs/directory.md describes it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qsweep.analysis.layouts.columns import parse_logs
from qsweep.analysis.runs import Kind, Run, Scale, Sweep
from qsweep.analysis.values import frozen, is_number
from qsweep.sweeps.search.objective import MEASURES
from qsweep.sweeps.store.directory import Directory, TrialRecord, pending_run, run_folder
from qsweep.sweeps.store.lock import is_live
from qsweep.sweeps.store.storage import Folder
from qsweep.sweeps.wording import counted


class _Forgiving(Folder):
    """A record that cannot be opened reads as a damaged one. A driver must stop at it, but a reader can go on."""

    def find(self, name: str) -> bytes | None:
        try:
            return super().find(name)
        except OSError:
            return b""

    def names(self, folder: str = "") -> list[str]:
        try:
            return super().names(folder)
        except PermissionError:
            if folder == "trials":
                raise
            return ["trial.json"]


class OwnSweep(Sweep):
    layout = "qsweep"

    def __init__(self, directory: Directory) -> None:
        super().__init__(directory.storage)
        self.manifest = directory.manifest()
        self.name = str(self.manifest.get("name", self.name))
        try:
            self._read_spec()
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError(f"the spec in {self.storage.location}/sweep.json is damaged: {error}") from None

        if not self.storage.remote:
            directory.storage = _Forgiving(self.storage.location)
        damaged: list[str] = []
        self.trials = {trial.id: trial for trial in directory.trials(damaged)}
        unreadable = set(damaged)
        self.runs = [run for trial in self.trials.values() for run in self._runs(trial, unreadable)]
        self._damaged = [name for name in damaged if not name.endswith("run.json")]
        self._interrupted = any(run.status == "running" for run in self.runs) and not is_live(self.storage)

    def notes(self) -> list[str]:
        notes = [f"Cannot read {name} in {self.name}." for name in self._damaged]
        if self._interrupted:
            notes.append(f"{self.name} was interrupted, and nothing in it is running. Go on with qsweep resume.")
        left_out = sum(name.endswith("trial.json") for name in self._damaged)
        if (waiting := self._planned - len(self.trials) - left_out) > 0:
            notes.append(f"Not started yet in {self.name}: {counted(waiting, 'configuration')}.")
        return notes

    def _read_spec(self) -> None:
        self._seeds, self._planned = int(self.spec.get("seeds", 0)), int(self.manifest.get("planned", 0))
        self.measure = self.spec.get("objective", {}).get("measure", self.measure)
        if self.measure not in MEASURES:
            raise ValueError(f"unknown objective {self.measure!r}")
        for name, values in self.spec.get("space", {}).items():
            if isinstance(values, dict):
                [(kind, (low, high))] = values.items()
                self.scales[name] = Scale(float(low), float(high), kind == "loguniform")

    def _runs(self, trial: TrialRecord, damaged: set[str]) -> Iterator[Run]:
        settings = {name: frozen(value) for name, value in trial.settings.items()}
        settings["env"] = str(settings.get("env"))
        records: dict[int, Any] = dict(trial.runs)
        if all(record["status"] != "pruned" for record in records.values()):
            # A seed without a folder still counts, or a configuration could look finished without its worst one.
            records = {seed: pending_run(seed) for seed in range(self._seeds)} | records
        for seed, record in records.items():
            folder = run_folder(trial.id, seed)
            run = Run(self, folder, settings, "unreadable", 0, seed, str(record["phase"]), trial.id)
            numbers = record["updates"], record["cpu_seconds"]
            if f"{folder}/run.json" in damaged or not all(is_number(n) and math.isfinite(n) for n in numbers):
                run.error = "run.json is damaged"
            else:
                run.status, run.updates, run.cpu_seconds = str(record["status"]), int(numbers[0]), numbers[1]
                run.error = record["error"] and str(record["error"])
            yield run

    def logs(self, runs: Sequence[Run], kind: Kind) -> Iterator[np.ndarray | Exception]:
        file = f"{kind}.csv"
        return parse_logs(self.contents([f"{run.name}/{file}" for run in runs]), file)
