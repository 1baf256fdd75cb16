"""Where a sweep stands, from its directory alone."""

from collections import Counter
from collections.abc import Iterable, Iterator

from qsweep.sweeps.driver.history import rules_of
from qsweep.sweeps.search import ranking
from qsweep.sweeps.search.state import Tier, TrialState
from qsweep.sweeps.spec.labels import label
from qsweep.sweeps.spec.schema import Spec, load_spec
from qsweep.sweeps.store.directory import Directory, run_folder
from qsweep.sweeps.store.lock import is_live
from qsweep.sweeps.store.migration import upgraded_manifest
from qsweep.sweeps.store.records import TrialRecord
from qsweep.sweeps.wording import printable_lines

_MOST_SHOWN = 10


def describe_sweep(location: str) -> str:
    directory = Directory(location)
    manifest = upgraded_manifest(directory.manifest())
    spec, live, damaged = load_spec(manifest["spec"]), is_live(directory.storage), list[str]()
    rules, records = rules_of(spec), directory.verified_trials(spec.objective.measure, damaged)
    trials = {record.state(rules): record for record in records}
    by_env = {env: [trial for trial in trials if trials[trial].settings.get("env") == env] for env in spec.envs}
    unstarted = max(0, manifest.get("planned", 0) - len(trials))
    runs = [run for record in records for run in record.runs.values()]
    confirms = [run.status for trial in trials for run in trial.confirm.values()]
    damage = [f"{run_folder(record.id, seed)}: {why}" for record in records for seed, why in record.damage.items()]
    failures = {record.id: run for record in records for run in record.runs.values() if run["status"] == "failed"}

    named = directory.winners()
    ended = not (unstarted or damaged or damage) and all(_has_ended(own, named.get(env)) for env, own in by_env.items())
    state = "finished, with failures" if failures else "finished"
    statuses = [trial.search_status.partition(" (")[0] for trial in trials] + ["pending"] * unstarted
    rows = [
        ("sweep", spec.name),
        ("state", "running" if live else state if ended else "stopped; `qsweep resume` goes on"),
        ("trials", f"{len(statuses):,}: {_tally(statuses, live)}"),
        *([("confirm runs", _tally(confirms, live))] if confirms else []),
        *([("steps", f"{sum(run.get('steps', 0) for run in runs):,}")] * any("steps" in run for run in runs)),
        *([] if all(spec.trainers) else [("updates", f"{sum(run['updates'] for run in runs):,}")]),
        ("CPU time", f"{sum(run['cpu_seconds'] for run in runs):,.0f} s"),
        *(row for env, own in by_env.items() for row in _best(spec, env, own, trials)),
        *(("failed", f"{trial}: {run['error']}") for trial, run in list(failures.items())[:_MOST_SHOWN]),
        *(("unreadable", name) for name in (damaged + damage)[:_MOST_SHOWN]),
    ]
    lines = [f"{name + ':':<14}{value}" for name, value in rows]
    for trial, run in list(failures.items())[:1]:
        lines += ["", f"The failure of {trial}:", run["traceback"].rstrip()] if "traceback" in run else []
    return printable_lines("\n".join(lines))


def _has_ended(trials: list[TrialState], entry: dict | None) -> bool:
    """Whether no run is left, and winners.json names the winner."""
    best = ranking.winner(trials)
    is_named = entry is not None and entry.get("winner") == (best and best.id)
    return is_named and all(run.tier != Tier.UNFINISHED for trial in trials for run in trial.all_runs)


def _tally(statuses: Iterable[str], live: bool) -> str:
    counts = sorted(Counter(statuses).items(), key=lambda item: (Tier.of(item[0]), item[0]))
    stale = {} if live else {"running": "running when it stopped"}
    return ", ".join(f"{count:,} {stale.get(status, status)}" for status, count in counts)


def _best(
    spec: Spec, env: str, own: list[TrialState], records: dict[TrialState, TrialRecord]
) -> Iterator[tuple[str, str]]:
    if best := ranking.winner(own):
        score = (
            f"{best.mean_of('confirm'):.2f} on fresh seeds" if best.is_confirmed else f"{best.mean_of('search'):.2f}"
        )
        yield "best", f"{env} {score} ({label(spec, records[best].settings, records[best].variant)}), trial {best.id}"
    if remark := ranking.confirmation_remark(own):
        yield "confirm", f"{env}: {remark}"
