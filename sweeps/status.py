"""Where a sweep stands, from its directory alone."""

from collections import Counter
from collections.abc import Iterable, Iterator

from qsweep.sweeps.driver.history import rules_of
from qsweep.sweeps.search import ranking
from qsweep.sweeps.search.state import Tier, TrialState
from qsweep.sweeps.spec.durations import written_duration
from qsweep.sweeps.spec.labels import label
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.store.directory import MANIFEST, Directory, run_folder
from qsweep.sweeps.store.locations import open_storage
from qsweep.sweeps.store.lock import is_live
from qsweep.sweeps.store.migration import upgraded_manifest
from qsweep.sweeps.store.stuck_runs import stuck_runs
from qsweep.sweeps.wording import clock, printable_lines

_MOST_SHOWN = 10
_ENDINGS = {"time": "its search was ended by the time limit", "finish": "its search was ended by `qsweep finish`"}


class SweepStatus:
    def __init__(self, location: str, verified: bool = True) -> None:
        """`verified`: read each log that a score comes from. Otherwise only its size is checked."""
        directory = Directory(location)
        self.manifest = upgraded_manifest(directory.manifest())
        self.spec = spec = load_spec(self.manifest["spec"])
        self.live, self.clock, self._named = is_live(directory.storage), directory.clock(), directory.winners()
        damaged = list[str]()
        records = directory.verified_trials(spec.objective.measure, damaged) if verified else directory.trials(damaged)
        rules = rules_of(spec)
        self.trials = {record.state(rules): record for record in records}
        self.by_env: dict[str, list[TrialState]] = {env: [] for env in spec.envs}
        for trial, record in self.trials.items():
            self.by_env.get(str(record.settings.get("env")), []).append(trial)
        self.unstarted = max(0, self.manifest.get("planned", 0) - len(records))
        self.failures = {
            record.id: run for record in records for run in record.runs.values() if run["status"] == "failed"
        }
        unfinished = {trial.id for trial in self.trials if any(run.tier == Tier.UNFINISHED for run in trial.all_runs)}
        self.stuck = [run for run in stuck_runs(directory.storage) if run.trial in unfinished]
        self.damage = damaged + [
            f"{run_folder(record.id, seed)}: {why}" for record in records for seed, why in record.damage.items()
        ]

    @property
    def state(self) -> str:
        if self.live:
            return "running"
        is_whole = not self.damage and (self.clock.ended or not self.unstarted)
        if is_whole and all(_has_ended(own, self._named.get(env)) for env, own in self.by_env.items()):
            return "finished, with failures" if self.failures else "finished"
        return "stopped"

    def rows(self) -> Iterator[tuple[str, str]]:
        runs = [run for record in self.trials.values() for run in record.runs.values()]
        statuses = [trial.search_status.partition(" (")[0] for trial in self.trials]
        statuses += ["untried" if self.clock.ended else "pending"] * self.unstarted
        yield "sweep", self.spec.name
        yield "state", (state := self.state) + "; `qsweep resume` goes on" * (state == "stopped")
        if self.clock.seconds:
            limit = f" of {written_duration(self.spec.time)}" if self.spec.time else ""
            yield (
                "time",
                clock(self.clock.seconds) + limit + f"; {_ENDINGS.get(str(self.clock.ended))}" * bool(self.clock.ended),
            )
        yield "trials", f"{len(statuses):,}: {self._tally(statuses)}"
        if confirms := [run.status for trial in self.trials for run in trial.confirm.values()]:
            yield "confirm runs", self._tally(confirms)
        if any("steps" in run for run in runs):
            yield "steps", f"{sum(run.get('steps', 0) for run in runs):,}"
        if not all(self.spec.trainers):
            yield "updates", f"{sum(run['updates'] for run in runs):,}"
        yield "CPU time", f"{sum(run['cpu_seconds'] for run in runs):,.0f} s"
        for env, own in self.by_env.items():
            if best := ranking.winner(own):
                record = self.trials[best]
                yield (
                    "best",
                    f"{env} {_score(best)} ({label(self.spec, record.settings, record.variant)}), trial {best.id}",
                )
            if remark := ranking.confirmation_remark(own):
                yield "confirm", f"{env}: {remark}"
        for trial in [trial for trial in self.trials if self.live and _is_running(trial)][:_MOST_SHOWN]:
            record = self.trials[trial]
            yield (
                "running",
                f"{trial.id} ({record.settings.get('env')}, {label(self.spec, record.settings, record.variant)})",
            )
        yield from (("stuck", f"{run.trial}: at {run.where}") for run in self.stuck[:_MOST_SHOWN])
        yield from (("failed", f"{trial}: {run['error']}") for trial, run in list(self.failures.items())[:_MOST_SHOWN])
        yield from (("unreadable", name) for name in self.damage[:_MOST_SHOWN])

    def _tally(self, statuses: Iterable[str]) -> str:
        counts = sorted(Counter(statuses).items(), key=lambda item: (Tier.of(item[0]), item[0]))
        stale = {} if self.live else {"running": "running when it stopped"}
        return ", ".join(f"{count:,} {stale.get(status, status)}" for status, count in counts)


def describe_sweep(location: str) -> str:
    status = SweepStatus(location)
    lines = [f"{name + ':':<14}{value}" for name, value in status.rows()]
    for trial, run in list(status.failures.items())[:1]:
        lines += ["", f"The failure of {trial}:", run["traceback"].rstrip()] if "traceback" in run else []
    return printable_lines("\n".join(lines))


def list_sweeps(folder: str) -> list[list[str]]:
    """A heading, and a row for each sweep directly in `folder`, the newest last. `folder` may be a sweep itself."""
    storage, rows = open_storage(folder), []
    root, mark, query = folder.partition("?") if storage.remote else (folder, "", "")
    names = storage.names()
    for place in [root] if MANIFEST in names else [f"{root.rstrip('/')}/{name}" for name in names]:
        try:
            if open_storage(location := place + mark + query).find(MANIFEST) is not None:
                rows.append([place, *_summary(SweepStatus(location, verified=False))])
        except (ValueError, PermissionError) as error:
            rows.append([place, "unreadable", "", "", "", str(error)])
    if not rows:
        raise ValueError(f"there is no sweep in {folder}")
    return [["sweep", "state", "started (UTC)", "time", "trials", "best"], *sorted(rows, key=lambda row: row[2])]


def _summary(status: SweepStatus) -> list[str]:
    ended = sum(all(run.tier != Tier.UNFINISHED for run in trial.search.values()) for trial in status.trials)
    best = [f"{env} {_score(trial)}" for env, own in status.by_env.items() if (trial := ranking.winner(own))]
    return [
        status.state,
        str(status.manifest.get("created", ""))[:16].replace("T", " "),
        clock(status.clock.seconds) if status.clock.seconds else "",
        f"{ended:,}/{len(status.trials) + status.unstarted:,}",
        ", ".join(best[:3]) + f", and {len(best) - 3} more" * bool(best[3:]),
    ]


def _has_ended(trials: list[TrialState], entry: dict | None) -> bool:
    """Whether no run is left, and winners.json names the winner."""
    best = ranking.winner(trials)
    is_named = entry is not None and entry.get("winner") == (best and best.id)
    return is_named and all(run.tier != Tier.UNFINISHED for trial in trials for run in trial.all_runs)


def _is_running(trial: TrialState) -> bool:
    return any(run.status == "running" for run in trial.all_runs)


def _score(best: TrialState) -> str:
    return f"{best.mean_of('confirm'):.2f} on fresh seeds" if best.is_confirmed else f"{best.mean_of('search'):.2f}"
