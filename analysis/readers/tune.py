"""A plain Ray Tune experiment, from its JSON files alone. Its pickles are never opened."""

import json
import math
import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from qsweep.analysis.runs import Kind, Run, Scale, Sweep, whole_lines
from qsweep.analysis.values import frozen, is_number
from qsweep.rl.spelling import suggestion
from qsweep.sweeps.search.objective import NO_LOG
from qsweep.sweeps.store.storage import Storage

PARAMS = "params.json"
_BOOKKEEPING = ("time", "config/", "pid", "training_iteration", "iterations_since_restore")
_MOST_LEVELS = 8
_OURS = "qsweep_revision"  # in each result of qsweep.Trainable


class TuneSweep(Sweep):
    layout = "Ray Tune"
    unit = "iterations"

    def __init__(self, storage: Storage, names: Collection[str], metric: str | None) -> None:
        super().__init__(storage)
        if metric in (None, "score") and _is_ours(storage, names):
            metric, self.measure = "score", "evaluation"
        self.quantity = metric or ""
        self._metric = self.quantity.removeprefix("-")
        self._values: dict[str, np.ndarray | Exception] = {}
        self._columns: set[str] = set()
        self._progress: dict[str, float] = {}
        recorded = self._recorded(names)
        for name in sorted(name for name in names if posixpath.basename(name) == PARAMS):
            folder = name.removesuffix(PARAMS)
            run = self._run(folder, recorded.get(posixpath.basename(folder.rstrip("/"))) == "TERMINATED")
            if f"{folder}error.txt" in names and run.status == "unfinished":
                run.status = "failed"
                run.error = storage.read(f"{folder}error.txt").decode(errors="replace").strip().rpartition("\n")[2]
            self.runs.append(run)
        if self._columns and self._metric not in self._columns:
            columns = sorted(name for name in self._columns if not name.startswith(_BOOKKEEPING))
            problem = f"has no metric {self._metric!r}" if metric else "is a Ray Tune experiment, and needs --metric"
            hint = suggestion(self._metric, columns) or f" It reports: {', '.join(columns[:30])}."
            raise ValueError(f"{storage.location} {problem}.{hint}")

        longest = max(run.updates for run in self.runs)
        for run in self.runs:
            if run.name in self._progress:  # budgets may differ, and our trainable says how much of its own is done
                if run.status in ("finished", "unfinished") and self._progress[run.name] >= 1:
                    run.status = "finished"
                elif run.status == "finished":
                    run.status = "stopped"
            elif run.status == "finished" and run.updates < longest:
                run.status = "stopped"
            # A function that returns reports no `done`, so without Tune's state file only its length shows the end.
            elif run.status == "unfinished" and not recorded and run.updates == longest > 0:
                run.status = "finished"
        for name in {name for run in self.runs for name in run.settings}:
            if scale := _sampled([run.settings[name] for run in self.runs if run.settings.get(name) is not None]):
                self.scales[name] = scale

    def _recorded(self, names: Collection[str]) -> dict[str, str]:
        """Tune's own status of each trial, by the name of its folder."""
        recorded: dict[str, str] = {}
        for name in sorted(names):
            if posixpath.basename(name).startswith("experiment_state-") and name.endswith(".json"):
                try:
                    trials = [json.loads(trial[0]) for trial in json.loads(self.storage.read(name))["trial_data"]]
                    recorded |= {trial["relative_logdir"]: trial["status"] for trial in trials}
                except (ValueError, LookupError, TypeError):
                    continue  # Tune does not write this file atomically
        return recorded

    def _run(self, folder: str, ended: bool) -> Run:
        run = Run(self, folder.rstrip("/") or ".", {"env": "all"}, "unfinished", 0)
        try:
            params = dict(_flat(json.loads(self.storage.read(folder + PARAMS))))
            run.seed = params.pop("seed", None)
            run.settings = params | {"env": str(params.get("env") or "all")}
            results = [
                json.loads(line)
                for line in whole_lines(self.storage.find(f"{folder}result.json") or b"")
                if line.strip()
            ]
            # After a restore Tune repeats iterations, and the later report holds.
            reports = {int(result.get("training_iteration", i)): result for i, result in enumerate(results, 1)}
            rows = [(iteration, _lookup(reports[iteration], self._metric), 1) for iteration in sorted(reports)]
        except (OSError, ValueError, TypeError, AttributeError, RecursionError) as error:
            self._values[run.name] = (
                error if isinstance(error, OSError) else ValueError(f"its JSON is damaged: {error}")
            )
            return run
        values = np.array([row for row in rows if is_number(row[1])], float).reshape(-1, 3)
        values[:, 1] *= -1 if self.quantity.startswith("-") else 1
        self._values[run.name] = values[np.isfinite(values[:, 1])]
        if results:
            self._columns |= {name for name, value in _flat(results[-1]) if is_number(value)}
            self._columns |= {self._metric} if len(values) else set()
            run.updates = max(reports)
            if _OURS in results[-1] and is_number(progress := results[-1].get("progress")):
                self._progress[run.name] = progress
            run.status = "finished" if ended or results[-1].get("done") else "unfinished"
        if len(values) and not math.isfinite(values[-1, 1]):
            run.status = "diverged"
        return run

    def logs(self, runs: Sequence[Run], kind: Kind) -> Iterator[np.ndarray | Exception]:
        kinds = ("episodes", "evaluations") if self.measure == "evaluation" else ("episodes",)
        return (self._values[run.name] if kind in kinds else NO_LOG for run in runs)


def _is_ours(storage: Storage, names: Collection[str]) -> bool:
    """Whether the first trial that has a result is of `qsweep.Trainable`."""
    for name in sorted(name for name in names if posixpath.basename(name) == "result.json"):
        with suppress(OSError):
            if content := storage.read(name):
                return f'"{_OURS}"'.encode() in content.partition(b"\n")[0]
    return False


def _flat(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in nested.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}/")
        elif key != "__trial_index__":
            yield prefix + key, frozen(value)


def _lookup(result: Any, metric: str) -> Any:
    while isinstance(result, dict) and metric not in result and "/" in metric:
        key, _, metric = metric.partition("/")
        result = result.get(key)
    return result.get(metric) if isinstance(result, dict) else None


def _sampled(values: list[Any]) -> Scale | None:
    """Tune keeps the search space only in a pickle, so a range shows as a number that takes many values."""
    numbers = np.array(sorted(set(values)) if all(map(is_number, values)) else [], float)
    if len(numbers) <= _MOST_LEVELS or not np.isfinite(numbers).all():
        return None
    scales = [Scale(numbers[0], numbers[-1], log) for log in (False, True) if numbers[0] > 0 or not log]
    even = np.linspace(0, 1, len(numbers))
    return min(scales, key=lambda scale: np.abs([scale.place(number) for number in numbers] - even).sum())
