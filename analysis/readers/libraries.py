"""What the logs of other libraries have in common: they count steps, and seldom say how a run ended or what it was."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from qsweep.analysis.runs import Kind, Run, Sweep
from qsweep.analysis.values import frozen
from qsweep.sweeps.search.objective import NO_LOG, Logs
from qsweep.sweeps.spec.measures import MEASURES, TESTED
from qsweep.sweeps.store.storage import Storage
from qsweep.sweeps.wording import counted

UNKNOWN_ENV = "unknown"
_SHORT_BY = 0.02
"""A run may end this share short of its budget, as one does that takes its steps in whole batches."""
_WORDS = {"none": None, "null": None, "true": True, "false": False}
_ENV_ID = re.compile(r"[A-Za-z][A-Za-z0-9-]*-v\d+")
_SEED = re.compile(r"(?<![a-z])seed[-_= ]?(\d+)", re.IGNORECASE)
_REPETITION = re.compile(
    r"""(?<![a-z0-9])(?:seed|run|rep|s)[-_=\ ]?\d+(?![\d.])
    | ^\d+$
    | (?<![\d.])\d{10}(?!\d) | \d{4}-?\d\d-?\d\d[-_T\ ]\d\d[-_:]?\d\d(?:[-_:]?\d\d)?  # the time of its start
    | ^(a2c|ddpg|dqn|ppo|qrdqn|sac|td3|trpo)_\d+$  # as Stable-Baselines3 numbers its TensorBoard folders
    """,
    re.IGNORECASE | re.VERBOSE,
)


class LibrarySweep(Sweep):
    unit = "steps"
    has_objective = False
    counts_updates = False

    def __init__(self, storage: Storage) -> None:
        super().__init__(storage)
        self._logs: dict[str, Logs | Exception] = {}
        self.unlogged: dict[Run, float] = {}
        """For each run whose end is not recorded, how many steps it may have taken after its last episode."""
        self.repeated = 0

    def notes(self) -> list[str]:
        note = f"Left out of {self.name}, as the same seed was run again to its end: {counted(self.repeated, 'run')}."
        return [note] * bool(self.repeated)

    def add(self, name: str, settings: dict[str, Any], logs: Logs | Exception, steps: int = 0) -> Run:
        """`settings` may have `env`, `seed`, `method`, and the budget as `steps`. `steps` were taken at least."""
        settings = {key: frozen(value) for key, value in settings.items()}
        path = f"{self.storage.location}/{name}"
        env = settings.pop("env", None) or (_ENV_ID.findall(path) or [UNKNOWN_ENV])[-1]
        if not isinstance(seed := settings.pop("seed", None), int):
            seed = next(map(int, reversed(_SEED.findall(path))), None)
        run = Run(self, name, {"env": str(env), "method": None} | settings, "unfinished", 0, seed, steps=steps)
        if isinstance(logs, Logs):
            run.steps = int(max(steps, *(log[:, 0].max(initial=0) for log in logs)))
        self._logs[name] = logs
        self.runs.append(run)
        return run

    def can_score(self, measure: str) -> bool:
        runs = [run for run in self.runs if run.status == "finished"] or self.runs
        logs = [own for run in runs if isinstance(own := self._logs[run.name], Logs)]
        has_episodes = any(len(own.episodes) for own in logs)
        if measure in TESTED:
            return not has_episodes or all(len(own.evaluations) for own in logs)
        return measure in MEASURES and (has_episodes or not any(len(own.evaluations) for own in logs))

    def logs(self, runs: Sequence[Run], kind: Kind) -> Iterator[np.ndarray | Exception]:
        for run in runs:
            logs = self._logs[run.name]
            yield logs if isinstance(logs, Exception) else getattr(logs, kind, NO_LOG)


def typed(text: str) -> Any:
    """The value that Python or YAML printed as `text`, if it is a number, a flag or nothing. Otherwise the text."""
    for kind in (int, float):
        try:
            return number if np.isfinite(float(number := kind(text))) else text
        except ValueError, OverflowError:
            continue
    return _WORDS.get(text.lower(), text)


def complete(sweeps: Sequence[LibrarySweep]) -> None:
    """Work out what single runs do not record, from the others that are read with them."""
    runs = [run for sweep in sweeps for run in sweep.runs]
    _name_methods([run for run in runs if run.settings["method"] is None])
    groups = defaultdict(list)
    for run in runs:
        groups[run.sweep.layout, run.settings["method"], run.env].append(run)
    unlogged = {run: steps for sweep in sweeps for run, steps in sweep.unlogged.items()}
    for group in groups.values():
        _share_settings(group)
        longest = max(run.position for run in group)
        for run in group:
            budget = run.settings.get("steps")
            end = budget if isinstance(budget, int) else longest
            if run in unlogged and end - run.position <= max(_SHORT_BY * end, unlogged[run]) and run.position:
                run.status = "finished"
            if run.status == "finished" and isinstance(budget, int):
                run.steps = max(run.position, budget)
    _drop_first_attempts(sweeps)


def _drop_first_attempts(sweeps: Sequence[LibrarySweep]) -> None:
    """A killed run that was started again would keep its configuration unfinished for ever."""

    def identity(run: Run) -> Hashable:
        return run.sweep.layout, frozenset(run.settings.items()), run.seed

    runs = [run for sweep in sweeps for run in sweep.runs if run.seed is not None]
    finished = {identity(run) for run in runs if run.status == "finished"}
    repeated = {run for run in runs if run.status != "finished" and identity(run) in finished}
    for sweep in sweeps:
        sweep.repeated = sum(run in repeated for run in sweep.runs)
        sweep.runs = [run for run in sweep.runs if run not in repeated]


def _name_methods(runs: Sequence[Run]) -> None:
    """By their folders, less the environment and whatever numbers the repetitions, and less what all of them share."""
    paths = {}
    for run in runs:
        parts = (
            _REPETITION.sub(r"\1", _without_env(part, run.env)) for part in (*run.sweep.folders, *run.name.split("/"))
        )
        paths[run] = [name for part in parts if (name := re.sub(r"([-_ ])[-_ ]+", r"\1", part).strip("-_ ."))]
    is_shared = [len(set(names)) == 1 for names in zip(*paths.values(), strict=False)]
    shared = [*is_shared[:-1], False].index(False)
    for run, path in paths.items():
        run.settings["method"] = "/".join(path[shared:])


def _without_env(part: str, env: str) -> str:
    game = re.sub(r"^.*[:/]|-v\d+$", "", env)
    return re.sub(rf"(?<![a-z0-9]){re.escape(game)}(-v\d+(_\d+$)?)?(?![a-z0-9])", "", part, flags=re.IGNORECASE).strip(
        "-_ "
    )


def _share_settings(group: Sequence[Run]) -> None:
    """A run that was killed before it saved its settings gets those of its repetitions, if these agree."""
    recorded = {frozenset(run.settings.items()): run.settings for run in group if len(run.settings) > 2}
    if len(recorded) == 1:
        [settings] = recorded.values()
        for run in group:
            run.settings = settings
