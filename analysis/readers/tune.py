"""A plain Ray Tune experiment, from its JSON files alone. Its pickles are never opened."""

import json
import math
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from qsweep.analysis.runs import Kind, Run, Scale, Sweep, whole_lines
from qsweep.analysis.values import frozen, is_number, listed, without_addresses
from qsweep.rl.spelling import suggestion
from qsweep.sweeps.search.objective import NO_LOG
from qsweep.sweeps.store.storage import Storage

PARAMS = "params.json"
_BOOKKEEPING = ("time", "config/", "pid", "training_iteration", "iterations_since_restore")
_COUNTERS = ("training_iteration", "timesteps_total", "num_env_steps_sampled_lifetime", "time_total_s")
_NEARLY = 0.9
"""A trial that got this share as far as the furthest saw about as much."""
_MOST_LEVELS = 8
_OURS = "qsweep_revision"  # in each result of qsweep.Trainable


class TuneSweep(Sweep):
    layout = "Ray Tune"
    unit = "iterations"
    takes_metric = True

    def __init__(self, storage: Storage, names: Collection[str], metric: str | None) -> None:
        super().__init__(storage)
        if metric in (None, "score") and _is_ours(storage, names):
            metric, self.measure = "score", "evaluation"
        self.quantity = metric or ""
        self._metric = self.quantity.removeprefix("-")
        self._values: dict[str, np.ndarray | Exception] = {}
        self._columns: set[str] = set()
        self._progress: dict[str, float] = {}
        self._counters: dict[str, list[float]] = {}
        self._logged: dict[str, set[Any]] = defaultdict(set)
        """The values of settings that hold a memory address."""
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

        by_env = defaultdict(list)
        for run in self.runs:
            if run.name not in self._progress:
                by_env[run.env].append(run)
            elif run.status in ("finished", "unfinished") and self._progress[run.name] >= 1:
                run.status = "finished"  # budgets may differ, and our trainable says how much of its own is done
            elif run.status == "finished":
                run.status = "stopped"
        for runs in by_env.values():
            if not recorded:
                _mark_returned(runs)
            self._mark_stopped([run for run in runs if run.status == "finished"], runs)
        for name in {name for run in self.runs for name in run.settings}:
            if scale := _sampled([run.settings[name] for run in self.runs if run.settings.get(name) is not None]):
                self.scales[name] = scale

    def notes(self) -> list[str]:
        names = [
            name for name, logged in self._logged.items() if len(logged) > len(set(map(without_addresses, logged)))
        ]
        return (
            [f"In {self.name}, values of {listed(names)} that differ only in a memory address count as one."]
            if names
            else []
        )

    def _mark_stopped(self, ended: list[Run], runs: list[Run]) -> None:
        """Tune calls a trial done whether it met the rule for stopping or a scheduler cut it. The rule is not logged.

        It is taken to be a limit on the counter by which most trials are about as far as the furthest, or else a goal.
        """
        started = [run for run in runs if run.name in self._counters]
        counters = np.array([self._counters[run.name] for run in started]).reshape(-1, len(_COUNTERS))
        at_limit = (counters >= _NEARLY * counters.max(axis=0, initial=0)) & (counters > 0)
        counter = at_limit.sum(axis=0).argmax()
        full = {run for run, own in zip(started, at_limit[:, counter], strict=True) if own}
        early = [run for run in ended if run not in full]
        if not self._met_a_goal(early, started):
            for run in early:
                run.status = "stopped"

    def _met_a_goal(self, early: list[Run], runs: list[Run]) -> bool:
        """Whether several trials ended on a value above any that a trial went on from."""
        values = {run: log[:, 1] for run in runs if isinstance(log := self._values[run.name], np.ndarray) and len(log)}
        passed = np.concatenate([[], *(own[:-1] for own in values.values())])
        return (
            len(early) > 1
            and len(passed) > 0
            and all(run in values and values[run][-1] > passed.max() for run in early)
        )

    def _recorded(self, names: Collection[str]) -> dict[str, str]:
        """Tune's own status of each trial, by the name of its folder."""
        recorded: dict[str, str] = {}
        for name in sorted(names):
            if posixpath.basename(name).startswith("experiment_state-") and name.endswith(".json"):
                try:
                    trials = [json.loads(trial[0]) for trial in json.loads(self.storage.read(name))["trial_data"]]
                    recorded |= {trial["relative_logdir"]: trial["status"] for trial in trials}
                except ValueError, LookupError, TypeError:
                    continue  # Tune does not write this file atomically
        return recorded

    def _run(self, folder: str, ended: bool) -> Run:
        run = Run(self, folder.rstrip("/") or ".", {"env": "all"}, "unfinished", 0)
        try:
            params = dict(_flat(json.loads(self.storage.read(folder + PARAMS))))
            run.seed = params.pop("seed", None)
            run.settings = {name: without_addresses(value) for name, value in params.items()}
            run.settings["env"] = str(run.settings.get("env") or "all")
            for name in (name for name in params if run.settings[name] != params[name] and name != "env"):
                self._logged[name].add(params[name])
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
            counters = (_lookup(results[-1], name) for name in _COUNTERS[1:])
            self._counters[run.name] = [run.updates, *(own if is_number(own) and own > 0 else 0 for own in counters)]
            if _OURS in results[-1] and is_number(progress := results[-1].get("progress")):
                self._progress[run.name] = progress
            run.status = "finished" if ended or results[-1].get("done") else "unfinished"
        if len(values) and not math.isfinite(values[-1, 1]):
            run.status = "diverged"
        return run

    def logs(self, runs: Sequence[Run], kind: Kind) -> Iterator[np.ndarray | Exception]:
        kinds = ("episodes", "evaluations") if self.measure == "evaluation" else ("episodes",)
        return (self._values[run.name] if kind in kinds else NO_LOG for run in runs)


def _mark_returned(runs: list[Run]) -> None:
    """A function that returns reports no `done`, so without Tune's state file only its length shows that it ended.

    Trials that were killed stand at different lengths. Those that returned stand at one, with no other close behind.
    """
    longest = max(run.updates for run in runs)
    open_ended = [run for run in runs if run.status == "unfinished"]
    furthest = [run for run in open_ended if run.updates >= _NEARLY * longest]
    if longest and all(run.updates == longest for run in furthest) and len(furthest) >= min(2, len(open_ended)):
        for run in furthest:
            run.status = "finished"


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
    value = result.get(metric) if isinstance(result, dict) else None
    return math.nan if value == "null" else value  # as Tune writes a NaN of numpy's


def _sampled(values: list[Any]) -> Scale | None:
    """Tune keeps the search space only in a pickle, so a range shows as a number that takes many values."""
    numbers = np.array(sorted(set(values)) if all(map(is_number, values)) else [], float)
    if len(numbers) <= _MOST_LEVELS or not np.isfinite(numbers).all():
        return None
    scales = [Scale(numbers[0], numbers[-1], log) for log in (False, True) if numbers[0] > 0 or not log]
    even = np.linspace(0, 1, len(numbers))
    return min(scales, key=lambda scale: np.abs([scale.place(number) for number in numbers] - even).sum())
