"""Where a sweep stands, from its directory alone."""

from collections import Counter
from typing import get_args

from qsweep.sweeps.driver.division import confirm_seeds
from qsweep.sweeps.driver.trial import TrialState, ranked
from qsweep.sweeps.spec.labels import label
from qsweep.sweeps.spec.schema import Spec, load_spec
from qsweep.sweeps.store.directory import Directory, Status, TrialRecord
from qsweep.sweeps.store.lock import is_live
from qsweep.sweeps.wording import printable_lines

_ERRORS_SHOWN = 10


def describe_sweep(location: str) -> str:
    directory = Directory(location)
    manifest = directory.manifest()
    spec, live, damaged = load_spec(manifest["spec"]), is_live(directory.storage), list[str]()
    trials, winners = directory.trials(damaged), directory.winners()
    counts = Counter(_status(spec, trial, live) for trial in trials)
    counts["pending"] += max(0, manifest.get("planned", 0) - len(trials))
    runs = [run for trial in trials for run in trial.runs.values()]
    confirms = [run["status"] for run in runs if run["phase"] == "confirm"]
    failed = {trial.id: run["error"] for trial in trials for run in trial.runs.values() if run["status"] == "failed"}
    ended = not counts["pending"] + counts["running"] and {"pending", "running"}.isdisjoint(confirms)
    ended = ended and all(_is_decided(spec, winners.get(env), confirms) for env in spec.envs)
    state = "finished, with failures" if failed else "finished"
    rows = [
        ("sweep", spec.name),
        ("state", "running" if live else state if ended else "stopped; `qsweep resume` goes on"),
        ("trials", f"{counts.total():,}: {_tally(counts)}"),
        *([("confirm runs", _tally(Counter(_seen(status, live) for status in confirms)))] if confirms else []),
        ("updates", f"{sum(run['updates'] for run in runs):,}"),
        ("CPU time", f"{sum(run['cpu_seconds'] for run in runs):,.0f} s"),
        *(("best", line) for env in spec.envs if (line := _best(spec, env, trials))),
        *(("failed", f"{trial}: {error}") for trial, error in list(failed.items())[:_ERRORS_SHOWN]),
        *(("unreadable", name) for name in damaged),
    ]
    return printable_lines("\n".join(f"{name + ':':<14}{value}" for name, value in rows))


def _seen(status: Status, live: bool) -> Status:
    return "pending" if status == "running" and not live else status


def _status(spec: Spec, trial: TrialRecord, live: bool) -> Status:
    """That of its least fortunate search seed. Seeds that were added to the sweep are pending, unless it was cut."""
    statuses = {_seen(run["status"], live) for run in trial.runs.values() if run["phase"] == "search"}
    stopped = spec.scheduler and "finished" not in statuses and statuses & {"pruned", "diverged"}
    if not stopped and not trial.runs.keys() >= set(range(spec.seeds)):
        statuses.add("pending")
    order: tuple[Status, ...] = ("running", "failed", "pending", "diverged", "pruned", "finished")
    return next(status for status in order if status in statuses)


def _is_decided(spec: Spec, entry: dict | None, confirms: list[Status]) -> bool:
    if not entry:
        return False
    return bool(entry.get("winner") or not entry.get("candidates") or {"diverged", "failed"} & set(confirms))


def _tally(counts: Counter[Status]) -> str:
    return ", ".join(f"{counts[status]:,} {status}" for status in get_args(Status) if counts[status])


def _best(spec: Spec, env: str, trials: list[TrialRecord]) -> str | None:
    settings = {trial.id: trial.settings for trial in trials if trial.settings.get("env") == env}
    states = [TrialState.of_records(trial) for trial in trials if trial.id in settings]
    for seeds, how in ((confirm_seeds(spec), " on fresh seeds"), (range(spec.seeds), "")):
        for best in ranked(states, seeds)[:1]:
            return f"{env} {best.mean(seeds):.2f}{how} ({label(spec, settings[best.id])})"
    return None
