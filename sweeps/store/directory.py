"""The sweep directory: where each file lies, and reading its records. docs/directory.md describes them."""

import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from qsweep.sweeps.search.objective import Logs
from qsweep.sweeps.search.state import FINAL, Rung, phase_of
from qsweep.sweeps.spec.measures import scored_log
from qsweep.sweeps.store import format_1, logs, records
from qsweep.sweeps.store.locations import open_storage
from qsweep.sweeps.store.records import ClockRecord, TrialRecord, from_json, pending_run

FORMAT = 2
MANIFEST = "sweep.json"
WINNERS = "winners.json"
SHARED_WINNER = "winners/_shared.yaml"
CLOCK = "clock.json"
REQUESTS = "requests"
STOP, FINISH = "stop", "finish"
"""Files in `REQUESTS`."""
_SEED_FOLDER = re.compile(r"seed-(0|[1-9][0-9]*)")
_SCORED_LOGS = ("episodes.csv", "evaluations.csv")


def trial_folder(trial: str) -> str:
    return f"trials/{trial}"


def run_folder(trial: str, seed: int) -> str:
    return f"trials/{trial}/seed-{seed}"


def checkpoint_folder(trial: str) -> str:
    return f"trials/{trial}/checkpoints"


def group_name(seeds: Sequence[int]) -> str:
    """The folder for the checkpoints of seeds that train together. They are ascending."""
    has_gaps = seeds[-1] - seeds[0] >= len(seeds)
    return f"{seeds[0]}-{seeds[-1]}" + f"-{zlib.crc32(repr(list(seeds)).encode()):08x}" * has_gaps


def basis_file(basis: str) -> str:
    return f"bases/{basis}.npz"


def halt_request(trial: str) -> str:
    """Its file in `REQUESTS` stays there, and the trial is stopped for as long as it does."""
    return f"{STOP}-{trial}"


def halted_trials(requests: Iterable[str]) -> set[str]:
    return {name.removeprefix(halt_request("")) for name in requests if name.startswith(halt_request(""))}


def log_damage(file: str) -> str:
    return f"{file} is damaged: it is not as the run left it"


class Directory:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.storage = open_storage(location)

    def manifest(self) -> dict[str, Any]:
        """sweep.json. Raises ValueError unless this is a sweep in a format that we know."""
        where = self.storage.location
        content = self.storage.find(MANIFEST)
        if content is None:
            raise ValueError(f"{where} is not a sweep directory: it has no {MANIFEST}")
        manifest = from_json(content)
        if not (
            isinstance(manifest, dict)
            and isinstance(manifest.get("format"), int)
            and isinstance(manifest.get("spec"), dict)
        ):
            raise ValueError(f"{where} is not a sweep directory: its {MANIFEST} is damaged or another program's")
        if manifest["format"] > FORMAT:
            raise ValueError(f"{where} has format {manifest['format']}, and this qsweep reads {FORMAT}. Upgrade qsweep")
        return manifest

    def winners(self) -> dict[str, dict[str, Any]]:
        """winners.json, by environment. Empty until the search ends."""
        winners = from_json(self.storage.find(WINNERS))
        return winners if isinstance(winners, dict) and all(isinstance(w, dict) for w in winners.values()) else {}

    def clock(self) -> ClockRecord:
        return ClockRecord.read(from_json(self.storage.find(CLOCK)))

    def trials(self, damaged: list[str] | None = None) -> list[TrialRecord]:
        """Every trial, in the order of the search. A run whose record or logs are damaged is in its `damage`.

        A damaged trial.json or rungs.json is named in `damaged`, and that trial or its rungs are left out. Only the
        sizes of the logs are checked here; `verified_trials` reads them.
        """
        damaged = [] if damaged is None else damaged
        sizes = self.storage.sizes("trials") if self.storage.remote else None  # one request in place of thousands
        listing = dict(self._listing(sizes))
        names = [name for trial, entries in listing.items() for name in _record_names(trial, entries)]
        contents = dict(zip(names, self.storage.find_many(names), strict=True))
        found = [self._trial(trial, entries, contents, damaged) for trial, entries in listing.items()]
        trials = sorted(filter(None, found), key=lambda trial: trial.order)
        closed, halted = self.clock().closed, halted_trials(self.storage.names(REQUESTS))
        if closed or halted:
            trials = [
                trial._replace(closed=closed.get(str(trial.settings.get("env")), ()), is_halted=trial.id in halted)
                for trial in trials
            ]
        for trial, seed, file, expected in _checksums(trials):
            name = f"{run_folder(trial.id, seed)}/{file}"
            size = self.storage.size(name) if sizes is None else sizes.get(name)
            if size != expected["bytes"] and not logs.is_whole(file, self.storage.find(name) or b"", expected):
                trial.damage[seed] = log_damage(file)
        return trials

    def verified_trials(self, measure: str, damaged: list[str] | None = None) -> list[TrialRecord]:
        """`trials`, after reading each log that a score comes from."""
        trials = self.trials(damaged)
        checks = [check for check in _checksums(trials) if check[2] in _SCORED_LOGS]
        contents = self.storage.find_many(f"{run_folder(trial.id, seed)}/{file}" for trial, seed, file, _ in checks)
        for (trial, seed, file, expected), content in zip(checks, contents, strict=True):
            if not logs.is_whole(file, content or b"", expected):
                trial.damage[seed] = log_damage(file)
        for trial in trials:
            for seed, run in trial.runs.items():
                if "logs" not in run and run["status"] in FINAL:
                    self._verify_format_1(trial, seed, measure)
        return trials

    def _verify_format_1(self, trial: TrialRecord, seed: int, measure: str) -> None:
        learns = trial.settings.get("model") != "Random"
        kind = scored_log(measure, learns)
        try:
            rows = logs.read_rows(self.storage.find(f"{run_folder(trial.id, seed)}/{kind}.csv") or b"")
            whole = format_1.has_its_score(
                trial.runs[seed], measure, Logs(**{kind: logs.table(rows, kind, "updates")}), learns
            )
        except ValueError, KeyError:
            whole = False
        if not whole:
            trial.damage[seed] = log_damage(f"{kind}.csv")

    def _trial(
        self, trial: str, entries: list[str], contents: dict[str, bytes | None], damaged: list[str]
    ) -> TrialRecord | None:
        if not records.is_trial(record := from_json(contents.get(name := f"{trial_folder(trial)}/trial.json"))):
            damaged += [name] * (contents.get(name) is not None)
            return None
        runs, damage, unit = {}, {}, record.get("unit", "updates")
        for seed in _seeds(entries):
            whole = records.is_run(run := from_json(content := contents[f"{run_folder(trial, seed)}/run.json"]))
            runs[seed] = run if whole else pending_run(seed)
            if not whole and content is not None:
                damage[seed] = "run.json is damaged"
        rungs: list[Rung] = []
        if (content := contents.get(name := f"{trial_folder(trial)}/rungs.json")) is not None:
            read = records.read_rungs(from_json(content), unit, sum(phase_of(seed) == "search" for seed in runs))
            rungs = read or []
            damaged += [name] * (read is None)
        return TrialRecord(
            trial,
            record["settings"],
            record["order"],
            unit,
            revision=record.get("revision", format_1.REVISION),
            code=record.get("code"),
            basis=record.get("basis"),
            point=record.get("point"),
            variant=record.get("variant"),
            board=records.board_of(record),
            checkpointed="checkpoints" in entries,
            runs=runs,
            rungs=rungs,
            damage=damage,
        )

    def _listing(self, sizes: dict[str, int] | None) -> Iterator[tuple[str, list[str]]]:
        """Each trial's id, with the names directly in its folder."""
        if sizes is None:
            yield from ((trial, self.storage.names(trial_folder(trial))) for trial in self.storage.names("trials"))
            return
        found: dict[str, set[str]] = {}
        for name in sizes:
            if len(parts := name.split("/")) > 2:
                found.setdefault(parts[1], set()).add(parts[2])
        yield from ((trial, sorted(entries)) for trial, entries in found.items())


def _checksums(trials: list[TrialRecord]) -> Iterator[tuple[TrialRecord, int, str, logs.Checksum]]:
    for trial in trials:
        for seed, run in trial.runs.items():
            yield from ((trial, seed, file, expected) for file, expected in run.get("logs", {}).items())


def _seeds(entries: list[str]) -> list[int]:
    return sorted(int(match[1]) for entry in entries if (match := _SEED_FOLDER.fullmatch(entry)))


def _record_names(trial: str, entries: list[str]) -> list[str]:
    own = [f"{trial_folder(trial)}/{name}" for name in ("trial.json", "rungs.json") if name in entries]
    return own + [f"{run_folder(trial, seed)}/run.json" for seed in _seeds(entries)]
