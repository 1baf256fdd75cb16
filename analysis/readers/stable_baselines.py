"""Logs of Stable-Baselines3 and RL Zoo. Of a saved model only the JSON is read: nothing is unpickled or evaluated."""

import io
import json
import posixpath
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from qsweep.analysis.readers.libraries import LibrarySweep
from qsweep.analysis.readers.zoo_yaml import read_settings
from qsweep.analysis.runs import whole_lines
from qsweep.analysis.values import frozen, is_number, without_addresses
from qsweep.sweeps.search.objective import NO_LOG, Logs
from qsweep.sweeps.store.storage import Storage, StorageError

_MONITOR, _EVALUATIONS = "monitor.csv", "evaluations.npz"
_TESTING = re.compile(r"(eval(s|uations?)?|test(s|ing)?)([-_](env|logs?|monitor))?", re.IGNORECASE)
_PART_OF_A_RUN = re.compile(
    rf"{_TESTING.pattern}|train(ing)?|monitors?|logs?|results|(best[-_]?)?models?|best|checkpoints?", re.IGNORECASE
)
_NOT_SETTINGS = ("num_timesteps", "start_time", "exploration_rate", "verbose", "tensorboard_log", "batch_norm_stats")
_ATARI_FRAME_SKIP = 4
_MOST_BYTES = 64 << 20  # of what a zip file unpacks to
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError)


class _Monitor(NamedTuple):
    env: str | None
    start: float
    episodes: np.ndarray  # return, length, seconds since the start


@dataclass
class _Files:
    """Of one run."""

    monitors: list[str] = field(default_factory=list)
    evaluations: str | None = None
    models: list[str] = field(default_factory=list)
    zoo: str | None = None  # the folder of args.yml and config.yml


class StableBaselinesSweep(LibrarySweep):
    layout = "Stable-Baselines3"

    def __init__(self, storage: Storage, names: Collection[str]) -> None:
        super().__init__(storage)
        self._has_events = any("tfevents" in name for name in names)
        for name, files in sorted(_runs(names).items()):
            settings: dict[str, Any] = {}
            try:
                saved = self._saved_model(files.models)
                settings = self._zoo_settings(files.zoo) if files.zoo else _model_settings(saved)
                monitors = {file: self._monitor(file) for file in files.monitors}
                if _are_parallel(list(monitors.values())):
                    self._add(name, settings, saved, list(monitors.values()), files.evaluations)
                else:
                    for file, monitor in monitors.items():
                        self._add(file.removesuffix(f".{_MONITOR}"), settings | {"seed": None}, {}, [monitor], None)
            except StorageError:
                raise
            except (OSError, ValueError) as error:
                self.add(name, settings, error)

    def notes(self) -> list[str]:
        note = f"The TensorBoard files in {self.name} were not read. Give their folder as a directory of its own."
        return super().notes() + [note] * self._has_events

    def _add(
        self, name: str, settings: dict[str, Any], saved: dict[str, Any], monitors: list[_Monitor], tests: str | None
    ) -> None:
        # The Zoo's monitor lies inside the wrapper that skips frames.
        skip = _ATARI_FRAME_SKIP if "AtariWrapper" in str(settings.get("env_wrapper")) else 1
        episodes = _episodes(monitors, skip)
        done, budget = saved.get("num_timesteps", 0), _budget(saved.get("_total_timesteps"))
        is_whole = budget is not None and done >= budget
        try:
            evaluations = self._evaluations(tests) if tests else NO_LOG
        except ValueError:
            if is_whole or not monitors:
                raise
            evaluations = NO_LOG  # the file is written anew after each test phase, so a kill can cut it
        env = next((monitor.env for monitor in monitors if monitor.env), None)
        run = self.add(name, {"env": env} | settings, Logs(episodes, evaluations), done)
        if is_whole:
            run.status = "finished"
        elif monitors:
            games = max(len(monitors), own if isinstance(own := settings.get("n_envs"), int) else 1)
            self.unlogged[run] = (games + 1) * episodes[:, 2].max(initial=0) / skip
        else:
            self.unlogged[run] = np.diff(evaluations[:, 0], prepend=0).max(initial=0) - 1

    def _monitor(self, file: str) -> _Monitor:
        try:
            lines = [line for line in whole_lines(self.storage.read(file)).read().decode().splitlines() if line.strip()]
            header = json.loads(lines.pop(0)[1:]) if lines and lines[0].startswith("#") else {}
            episodes = NO_LOG
            if lines[1:]:
                names = [name.strip(' "').lower() for name in lines[0].split(",")]
                if not {"r", "l", "t"} <= set(names):
                    raise ValueError("its columns must be r, l and t, between commas")
                columns = [names.index(name) for name in "rlt"]
                episodes = np.loadtxt(lines[1:], delimiter=",", quotechar='"', usecols=columns, ndmin=2, comments=None)
            if not np.isfinite(episodes[:, 1:]).all():
                raise ValueError("a length or a time is not a number")
            env = str(header.get("env_id"))
            return _Monitor(None if env == "None" else env, float(header.get("t_start", 0)), episodes)
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError(f"{posixpath.basename(file)} is damaged: {str(error)[:120]}") from None

    def _evaluations(self, file: str) -> np.ndarray:
        try:
            with zipfile.ZipFile(io.BytesIO(self.storage.read(file))) as archive:
                steps, results = (
                    np.load(io.BytesIO(_member(archive, f"{name}.npy")), allow_pickle=False)
                    for name in ("timesteps", "results")
                )
            results = results.reshape(len(steps), -1).astype(float)
            return np.column_stack([steps, results.mean(axis=1), np.full(len(steps), results.shape[1])])
        except (*_ZIP_ERRORS, MemoryError, TypeError) as error:
            raise ValueError(f"{_EVALUATIONS} is damaged: {str(error)[:120]}") from None

    def _saved_model(self, files: list[str]) -> dict[str, Any]:
        """The JSON of the model that got furthest. Of the numbered checkpoints, only the last is opened."""
        checkpoints = sorted(
            (file for file in files if file.endswith("_steps.zip")), key=lambda file: (len(file), file)
        )
        found = []
        for file in sorted(set(files) - set(checkpoints[:-1])):
            with suppress(*_ZIP_ERRORS), self.storage.open(file) as stream, zipfile.ZipFile(stream) as archive:
                found.append(json.loads(_member(archive, "data")))
        models = [own for own in found if isinstance(own, dict) and isinstance(own.get("num_timesteps"), int)]
        return max(models, key=lambda model: model["num_timesteps"], default={})

    def _zoo_settings(self, folder: str) -> dict[str, Any]:
        def read(file: str) -> dict[str, Any]:
            try:
                return read_settings(self.storage.find(f"{folder}/{file}") or b"")
            except ValueError as error:
                raise ValueError(f"{file} is damaged: {error}") from None

        arguments, settings = read("args.yml"), read("config.yml")
        budget = _budget(settings.pop("n_timesteps", None))
        return settings | {
            "env": arguments.get("env"),
            "method": arguments.get("algo") and str(arguments["algo"]),
            "seed": arguments.get("seed"),
            "steps": _budget(arguments.get("n_timesteps")) or budget,
            "env_kwargs": arguments.get("env_kwargs") or None,
        }


def _runs(names: Collection[str]) -> dict[str, _Files]:
    """A run is a folder, together with such folders in it as `eval` and `checkpoints`."""
    runs: dict[str, _Files] = defaultdict(_Files)
    # By length first, so that the monitors of parallel games come in the order in which they step.
    for name in sorted(names, key=lambda name: (len(name), name)):
        *folders, file = name.split("/")
        prefix = file.removesuffix(_MONITOR).rstrip("._-")
        inner = [prefix]
        while folders and _PART_OF_A_RUN.fullmatch(folders[-1]):
            inner.append(folders.pop())
        folder = "/".join(folders) or "."
        if file.endswith(_MONITOR) and not any(map(_TESTING.fullmatch, inner)):
            # Given a name that is not a folder, Monitor makes that the start of its file's name.
            is_named = prefix and not prefix.isdigit() and not _PART_OF_A_RUN.fullmatch(prefix)
            runs[posixpath.normpath(f"{folder}/{prefix}") if is_named else folder].monitors.append(name)
        elif file == _EVALUATIONS:
            runs[folder].evaluations = runs[folder].evaluations or name
        elif file.endswith(".zip"):
            runs[folder].models.append(name)
        elif file == "args.yml" and folders:
            runs["/".join(folders[:-1]) or "."].zoo = posixpath.dirname(name)
    return dict(_kept_apart({name: files for name, files in runs.items() if files.monitors or files.evaluations}))


def _kept_apart(runs: dict[str, _Files]) -> Iterator[tuple[str, _Files]]:
    """Monitors in different folders are never one run, though the folders be called `train` and `results`."""
    for name, files in runs.items():
        folders = defaultdict(list)
        for file in files.monitors:
            folders[posixpath.dirname(file) or "."].append(file)
        if len(folders) > 1:
            yield from ((folder, _Files(own)) for folder, own in folders.items())
        else:
            yield name, files


def _are_parallel(monitors: list[_Monitor]) -> bool:
    """Whether they ran at the same time, as the games of one run do. Otherwise their numbers are those of runs."""
    ends = [monitor.start + monitor.episodes[:, 2].max() for monitor in monitors if len(monitor.episodes)]
    overlap = max((monitor.start for monitor in monitors), default=0) <= min(ends, default=np.inf)
    return len(monitors) < 2 or (overlap and len({monitor.env for monitor in monitors}) == 1)


def _episodes(monitors: list[_Monitor], skip: int) -> np.ndarray:
    """Parallel games step together, so an episode ends at its own game's steps times the number of games."""
    rows = [
        np.column_stack([np.ceil(own.episodes[:, 1].cumsum() * len(monitors) / skip), own.episodes[:, :2]])
        for own in monitors
    ]
    episodes = np.concatenate([NO_LOG, *rows])
    return episodes[np.argsort(episodes[:, 0], kind="stable")]


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > _MOST_BYTES:
        raise ValueError(f"{name} is over {_MOST_BYTES >> 20} MB")
    return archive.read(name)


def _budget(steps: Any) -> int | None:
    """People write 1e5, and the Zoo -1 for none."""
    return int(steps) if is_number(steps) and 1 <= steps < np.inf else None


def _model_settings(saved: dict[str, Any]) -> dict[str, Any]:
    """What was saved as plain JSON. Beside the pickle of `policy_kwargs` stands a readable copy."""
    settings = {
        name: value
        for name, value in saved.items()
        if not name.startswith(("_", *_NOT_SETTINGS)) and not isinstance(value, dict)
    }
    if isinstance(policy := saved.get("policy_kwargs"), dict):
        settings |= {f"policy_kwargs.{name}": value for name, value in policy.items() if not name.startswith(":")}
    settings |= {"steps": _budget(saved.get("_total_timesteps"))} if saved else {}
    return {name: without_addresses(frozen(value)) for name, value in settings.items()}
