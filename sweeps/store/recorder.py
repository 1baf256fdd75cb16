"""The one writer of a sweep's records and logs.

It runs on the driver, so a worker that was cut off and comes back has no way to double or undo anything.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from qsweep.sweeps.store.directory import run_folder, trial_folder
from qsweep.sweeps.store.logs import COLUMNS, EVENTS
from qsweep.sweeps.store.records import RunRecord, to_json
from qsweep.sweeps.store.storage import Storage

_LANES = 8
_REMOTE_LANES = 64  # a lane sends one request at a time
_BACKLOG = 1024
_REMOTE_SECONDS = 10.0  # between uploads of a running job's records
# S3 cannot append, so a log is sent whole, and only when it has grown by this factor. All its uploads together are then
# at most 12 times its final size, however long the run.
_REMOTE_GROWTH = 1.1

Tails = dict[tuple[int, str], bytes]
"""What logs have gained, by seed and file name."""


@dataclass
class Attempt:
    """The logs of a job, from the moment that a worker takes it."""

    trial: str
    board: str  # the trial's folder for TensorBoard
    stale: list[int]  # seeds for which an earlier attempt may have left logs
    events: str = field(default_factory=lambda: f"events.out.tfevents.{time.time():.6f}.qsweep")
    tails: list[Tails] = field(default_factory=list)  # of reports that have not been queued for writing
    contents: dict[tuple[int, str], bytearray] = field(default_factory=dict)
    stored: dict[tuple[int, str], int] = field(default_factory=dict)
    due: float = 0.0
    writing: Future[None] | None = None


class Recorder:
    """Writes in the background, in order within each key. After a failed write, `error` is set and no more follow."""

    def __init__(self, storage: Storage) -> None:
        self.error: BaseException | None = None
        self._storage = storage
        self._lanes = [ThreadPoolExecutor(1, "recorder") for _ in range(_REMOTE_LANES if storage.remote else _LANES)]
        self._room = threading.Semaphore(_BACKLOG)

    def write(self, key: str, name: str, content: bytes) -> None:
        self._queue(key, lambda: self._storage.write(name, content))

    def delete(self, key: str, name: str) -> None:
        self._queue(key, lambda: self._storage.delete(name))

    def write_runs(self, trial: str, records: dict[int, RunRecord]) -> None:
        for seed, record in records.items():
            self.write(trial, f"{run_folder(trial, seed)}/run.json", to_json(record))

    def delete_folder(self, trial: str, folder: str) -> None:
        self._queue(trial, lambda: self._storage.delete_folder(folder))

    def take(self, attempt: Attempt, tails: Tails, runs: dict[int, RunRecord], rungs: bytes | None, last: bool) -> None:
        """Store a report. `rungs` is the trial's rungs.json, if it changed. `last` ends the attempt."""
        attempt.tails.append(tails)
        can_wait = self._storage.remote and not (last or rungs)
        # A later report covers this one, so a slow server delays the records, and not the driver.
        if can_wait and attempt.writing and (time.monotonic() < attempt.due or not attempt.writing.done()):
            return
        gained, attempt.tails = attempt.tails, []
        attempt.due = time.monotonic() + _REMOTE_SECONDS * any(gained)
        attempt.writing = self._queue(attempt.trial, lambda: self._take(attempt, gained, runs, rungs, can_wait))

    def close(self) -> None:
        for lane in self._lanes:
            lane.shutdown()

    def _queue(self, key: str, work: Callable[[], None]) -> Future[None]:
        def guarded() -> None:
            try:
                if not self.error:
                    work()
            except BaseException as error:
                self.error = error
            finally:
                self._room.release()

        self._room.acquire()
        return self._lanes[hash(key) % len(self._lanes)].submit(guarded)

    def _take(
        self, attempt: Attempt, gained: list[Tails], runs: dict[int, RunRecord], rungs: bytes | None, can_wait: bool
    ) -> None:
        """Logs, then rungs, then statuses: wherever a crash falls, no rung or ended run lacks any of its logs."""
        for tails in gained:
            if tails and not attempt.contents:
                self._clear(attempt, tails)
            for key, tail in tails.items():
                attempt.contents.setdefault(key, bytearray()).extend(tail)
        final = {seed for seed, record in runs.items() if record["status"] != "running"}
        for (seed, name), content in attempt.contents.items():
            stored = attempt.stored.get((seed, name), 0)
            if can_wait and seed not in final and len(content) < stored * _REMOTE_GROWTH:
                continue
            board = f"{attempt.board}/seed-{seed}/{attempt.events}"
            path = board if name == EVENTS else f"{run_folder(attempt.trial, seed)}/{name}"
            self._storage.grow(path, content, stored, durable=seed in final)
            attempt.stored[seed, name] = len(content)
        if rungs:
            self._storage.write(f"{trial_folder(attempt.trial)}/rungs.json", rungs)
        for seed, record in runs.items():
            self._storage.write(f"{run_folder(attempt.trial, seed)}/run.json", to_json(record), durable=seed in final)

    def _clear(self, attempt: Attempt, tails: Tails) -> None:
        """Drop what an earlier attempt logged. This one's first report holds everything up to its checkpoint."""
        for seed in attempt.stale:
            folder = f"{attempt.board}/seed-{seed}"
            for name in self._storage.names(folder):
                self._storage.delete(f"{folder}/{name}")
            for name in COLUMNS:
                if (seed, name) not in tails:
                    self._storage.delete(f"{run_folder(attempt.trial, seed)}/{name}")
