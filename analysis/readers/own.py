"""A qsweep sweep directory, as docs/directory.md describes it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qsweep.analysis.readers.columns import parse_logs
from qsweep.analysis.runs import Kind, Run, Scale, Sweep
from qsweep.sweeps.search.objective import Logs
from qsweep.sweeps.search.state import Rules
from qsweep.sweeps.spec.measures import MEASURES, TESTED, scored_log
from qsweep.sweeps.store import format_1, logs
from qsweep.sweeps.store.directory import Directory, log_damage, run_folder
from qsweep.sweeps.store.lock import is_live
from qsweep.sweeps.store.records import RunRecord, TrialRecord, pending_run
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
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"the spec in {self.storage.location}/sweep.json is damaged: {error}") from None

        if not self.storage.remote:
            directory.storage = _Forgiving(self.storage.location)
        self._damaged: list[str] = []
        self.trials = {trial.id: trial for trial in directory.trials(self._damaged)}
        self.settings: dict[str, dict[str, Any]] = {trial: {} for trial in self.trials}
        """What a trial's runs share. `align` fills it, in view of all the sweeps that are read together."""
        self.runs = [run for trial in self.trials.values() for run in self._runs(trial)]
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
        self._rules, self._planned = Rules.of(self.spec), int(self.manifest.get("planned", 0))
        self.measure = self.spec.get("objective", {}).get("measure", self.measure)
        if self.measure not in MEASURES:
            raise ValueError(f"unknown objective {self.measure!r}")
        for name, values in self.swept:
            if isinstance(values, dict):
                [(kind, (low, high))] = values.items()
                scale = Scale(float(low), float(high), kind == "loguniform")
                self.scales[name] = scale.joined(self.scales.get(name, scale))

    def _runs(self, trial: TrialRecord) -> Iterator[Run]:
        state = trial.state(self._rules)
        for seed, own in sorted((state.search | state.confirm).items()):
            record = trial.runs.get(seed) or pending_run(seed)
            # Whether a finished run is empty depends on the window that it is scored by.
            status = "finished" if own.status == "empty" else own.status
            run = Run(self, run_folder(trial.id, seed), self.settings[trial.id], status, record["updates"], seed)
            run.phase, run.trial, run.cpu_seconds = record["phase"], trial.id, record["cpu_seconds"]
            run.error, run.metrics, run.provenance = (
                trial.damage.get(seed, record["error"]),
                record.get("metrics"),
                record.get("provenance"),
            )
            run.steps = record["steps"] if "steps" in record else format_1.steps_at(trial.settings, run.updates)
            yield run

    def can_score(self, measure: str) -> bool:
        has_episodes = not any(run.is_own_trainer for run in self.runs)
        return measure == self.measure or (measure == "second-half" and has_episodes)

    def logs(self, runs: Sequence[Run], kind: Kind) -> Iterator[np.ndarray | Exception]:
        return self.logs_by(self.unit, runs, kind)

    def logs_by(self, unit: str, runs: Sequence[Run], kind: Kind) -> Iterator[np.ndarray | Exception]:
        file, *columns = logs.TABLES[kind]
        stored = self.contents([f"{run.name}/{file}" for run in runs])
        upgrade = unit == "steps" or kind == "running"
        contents = (self._checked(run, file, content, upgrade) for run, content in zip(runs, stored, strict=True))
        for run, log in zip(runs, parse_logs(contents, file, (logs.position_column(unit), *columns)), strict=True):
            if isinstance(log, np.ndarray) and "logs" not in (record := self._record(run)):
                is_scored = kind == scored_log(self.measure, run.learns)
                if is_scored and not format_1.has_its_score(record, self.measure, Logs(**{kind: log}), run.learns):
                    log = ValueError(log_damage(file))
            yield log

    def recorded_scores(self, runs: Sequence[Run], measure: str) -> dict[Run, float]:
        """Those of finished runs whose logs are as they were when the score was recorded."""
        scores = {
            run: score
            for run in runs
            if measure == self.measure and run.status == "finished"
            if (score := self._record(run)["score"]) is not None
        }
        kinds: list[Kind] = ["episodes", "evaluations"] if measure in TESTED else ["episodes"]
        damaged = {run for kind in kinds for run in self._changed(list(scores), kind)}
        return {run: score for run, score in scores.items() if run not in damaged}

    def _changed(self, runs: list[Run], kind: Kind) -> Iterator[Run]:
        """By the log's checksum. Format 1 has none, and its logs must be parsed."""
        file = logs.TABLES[kind][0]
        summed = {run: own for run in runs if (own := self._record(run).get("logs")) is not None}
        for run, content in zip(summed, self.contents([f"{run.name}/{file}" for run in summed]), strict=True):
            if isinstance(content, OSError) or logs.checksum(content) != summed[run].get(file, logs.checksum(b"")):
                yield run
        others = [run for run in runs if run not in summed]
        for run, log in zip(others, self.logs_by("updates", others, kind), strict=True):
            if isinstance(log, Exception):
                yield run

    def _record(self, run: Run) -> RunRecord:
        return self.trials[run.trial].runs.get(run.seed) or pending_run(run.seed)

    def _checked(self, run: Run, file: str, content: bytes | OSError, upgrade: bool) -> bytes | Exception:
        """`upgrade`: a log of format 1 needs today's columns."""
        record = self._record(run)
        if isinstance(content, OSError):
            return content
        if expected := record.get("logs", {}).get(file):
            return content if logs.is_whole(file, content, expected) else ValueError(log_damage(file))
        try:
            return format_1.upgraded_log(file, content, self.trials[run.trial].settings) if upgrade else content
        except ValueError:
            return ValueError(log_damage(file))
