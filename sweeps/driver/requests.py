"""The driver's side of `qsweep stop` and `qsweep finish`, which leave files in the sweep directory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from qsweep.sweeps.driver.job_queue import JobQueue
from qsweep.sweeps.store.directory import FINISH, REQUESTS, STOP, halted_trials
from qsweep.sweeps.store.storage import Storage

_SECONDS = 0.3
_REMOTE_SECONDS = 2.0


class Requests:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._names: list[str] = []
        self._served: list[str] = []
        self.stopped = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Look for requests in a thread, since the storage may be slow. Those to an earlier driver no longer hold."""
        self._clear()
        ended = threading.Event()

        def watch() -> None:
            while not ended.wait(_REMOTE_SECONDS if self._storage.remote else _SECONDS):
                with suppress(OSError):  # the recorder meets the same error, and reports it
                    self._names = self._storage.names(REQUESTS)

        threading.Thread(target=watch, name="requests", daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def serve(self, queue: JobQueue) -> None:
        if (names := self._names) == self._served:
            return
        self._served = names
        for trial in halted_trials(names):
            queue.stop_trial(trial)
        if FINISH in names:
            queue.finish()
        if STOP in names:
            self.stopped = queue.stopping = True

    def _clear(self) -> None:
        for name in {STOP, FINISH}.intersection(self._storage.names(REQUESTS)):
            self._storage.delete(f"{REQUESTS}/{name}")
