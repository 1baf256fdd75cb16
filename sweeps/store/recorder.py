"""The one writer of a sweep's records and logs.

It runs on the driver, so a worker that was cut off and comes back has no way to double or undo anything.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from qsweep.sweeps.store.directory import COLUMNS, EVENTS, Rung, RunRecord, run_folder, to_json, trial_folder
from qsweep.sweeps.store.storage import Storage
from qsweep.sweeps.worker.job import Job, Report

_LANES = 8
_BACKLOG = 256
_REMOTE_SECONDS = 10.0  # between uploads of a running job's logs, since each sends them whole


@dataclass
class _Attempt:
    """The logs of a job that is running."""

    board: str
    events: str = field(default_factory=lambda: f"events.out.tfevents.{time.time():.6f}.qsweep")
    contents: dict[tuple[int, str], bytearray] = field(default_factory=dict)
    stored: dict[tuple[int, str], int] = field(default_factory=dict)
    due: float = 0.0


class Recorder:
    """Writes in the background, in order within each trial. After a failed write, `error` is set and no more follow."""

    def __init__(self, storage: Storage, guard: Callable[[], None]) -> None:
        """`guard` raises OSError if this driver may no longer write."""
        self.error: BaseException | None = None
        self._storage, self._guard = storage, guard
        self._lanes = [ThreadPoolExecutor(1, "recorder") for _ in range(_LANES)]
        self._room = threading.Semaphore(_BACKLOG)
        self._attempts: dict[Job, _Attempt] = {}

    def write(self, key: str, name: str, content: bytes) -> None:
        self._queue(key, lambda: self._storage.write(name, content))

    def write_runs(self, trial: str, records: dict[int, RunRecord]) -> None:
        for seed, record in records.items():
            self.write(trial, f"{run_folder(trial, seed)}/run.json", to_json(record))

    def delete_folder(self, trial: str, folder: str) -> None:
        self._queue(trial, lambda: self._storage.delete_folder(folder))

    def take(self, job: Job, board: str, report: Report, rungs: list[Rung] | None, last: bool) -> None:
        """Store a report. `rungs` are the trial's, if they changed. `last` ends the attempt."""
        self._queue(job.trial, lambda: self._take(job, board, report, rungs, last))

    def close(self) -> None:
        for lane in self._lanes:
            lane.shutdown()

    def _queue(self, key: str, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                if not self.error:
                    self._guard()
                    work()
            except BaseException as error:
                self.error = error
            finally:
                self._room.release()

        self._room.acquire()
        self._lanes[hash(key) % _LANES].submit(guarded)

    def _take(self, job: Job, board: str, report: Report, rungs: list[Rung] | None, last: bool) -> None:
        """Logs, then rungs, then statuses: wherever a crash falls, no record claims more than the logs hold."""
        attempt = self._attempts.setdefault(job, _Attempt(board))
        if job.resumed and report.logs and not attempt.contents:
            self._clear(job, attempt, report)
        for key, tail in report.logs.items():
            attempt.contents.setdefault(key, bytearray()).extend(tail)
        if last:
            del self._attempts[job]
        elif self._storage.remote and not rungs and time.monotonic() < attempt.due:
            return
        attempt.due = time.monotonic() + _REMOTE_SECONDS
        final = {seed for seed, record in report.runs.items() if record["status"] != "running"}
        for (seed, name), content in attempt.contents.items():
            path = (
                f"{board}/seed-{seed}/{attempt.events}" if name == EVENTS else f"{run_folder(job.trial, seed)}/{name}"
            )
            self._storage.grow(path, content, attempt.stored.get((seed, name), 0), durable=seed in final)
            attempt.stored[seed, name] = len(content)
        if rungs:
            self._storage.write(f"{trial_folder(job.trial)}/rungs.json", to_json(rungs))
        for seed, record in report.runs.items():
            self._storage.write(f"{run_folder(job.trial, seed)}/run.json", to_json(record), durable=seed in final)

    def _clear(self, job: Job, attempt: _Attempt, report: Report) -> None:
        """Drop what an earlier attempt logged. This one's first report holds everything up to its checkpoint."""
        for seed in job.open_seeds:
            folder = f"{attempt.board}/seed-{seed}"
            for name in self._storage.names(folder):
                self._storage.delete(f"{folder}/{name}")
            for name in COLUMNS:
                if (seed, name) not in report.logs:
                    self._storage.delete(f"{run_folder(job.trial, seed)}/{name}")
