"""Notes on runs that are stuck. A stuck worker cannot report, so it leaves a file for the driver and for `status`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from qsweep.sweeps.store.records import from_json, to_json
from qsweep.sweeps.store.storage import Storage

FOLDER = "stuck"
_POLL_SECONDS = 3.0


class StuckRun(NamedTuple):
    trial: str
    where: str  # the line at which its code stands
    traceback: str
    error: str = ""  # set by a worker that had to end its own process, for the job's next attempt to report

    def __str__(self) -> str:
        return f"trial {self.trial} is stuck at {self.where}"

    def write(self, storage: Storage, name: str) -> None:
        storage.write(name, to_json(self._asdict()))


def note_name(trial: str, first_seed: int) -> str:
    return f"{FOLDER}/{trial}-{first_seed}.json"


def read_note(storage: Storage, name: str) -> StuckRun | None:
    record = from_json(storage.find(name))
    if isinstance(record, dict) and all(isinstance(record.get(key), str) for key in StuckRun._fields):
        return StuckRun(*(record[key] for key in StuckRun._fields))
    return None


def stuck_runs(storage: Storage) -> list[StuckRun]:
    names = [f"{FOLDER}/{name}" for name in storage.names(FOLDER) if name.endswith(".json")]
    return [run for name in names if (run := read_note(storage, name))]


@contextmanager
def following_stuck_runs(storage: Storage, tell: Callable[[list[StuckRun]], None]) -> Iterator[None]:
    """For a driver. `tell` is called with each change, from a thread, since this one may be the one that is stuck."""
    ended = threading.Event()

    def follow() -> None:
        known: list[StuckRun] = []
        while not ended.wait(_POLL_SECONDS):
            with suppress(OSError):
                if (found := stuck_runs(storage)) != known:
                    tell(known := found)

    storage.delete_folder(FOLDER)
    threading.Thread(target=follow, name="stuck-runs", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        tell([])
        with suppress(OSError):
            storage.delete_folder(FOLDER)
