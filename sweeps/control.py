"""`qsweep stop` and `qsweep finish`. They reach a driver through the sweep directory, and so from any machine."""

import time

from qsweep.sweeps.search.state import Rules, Tier
from qsweep.sweeps.spec.dimensions import unknown
from qsweep.sweeps.store.directory import REQUESTS, STOP, Directory, halt_request
from qsweep.sweeps.store.lock import is_live

STOP_SECONDS = 120.0
_LOOK_SECONDS = 0.3


def is_running(location: str) -> bool:
    (directory := Directory(location)).manifest()
    return is_live(directory.storage)


def request(location: str, name: str) -> None:
    """Ask the driver to stop or to finish, and wait until it has ended."""
    storage, file = Directory(location).storage, f"{REQUESTS}/{name}"
    started = time.monotonic()
    while is_live(storage):
        if name not in storage.names(REQUESTS):  # a driver that has just started clears old requests away
            storage.write(file, b"")
        if name == STOP and time.monotonic() - started > STOP_SECONDS:
            raise TimeoutError(f"the driver of {location} has not stopped in {STOP_SECONDS:.0f} s. The request stands")
        time.sleep(_LOOK_SECONDS * (1 + 4 * storage.remote))
    storage.delete(file)


def stop_trial(location: str, typed: str) -> str:
    """Stop one trial for good, whether or not a driver runs. `typed` is its id or the start of it. Returns the id."""
    directory = Directory(location)
    rules = Rules.of(directory.manifest()["spec"])
    trials = {record.id: record for record in directory.trials()}
    found = [trial for trial in trials if typed and trial.startswith(typed.lower())]
    if not found:
        raise unknown(typed, trials, "trial")
    if found[1:]:
        raise ValueError(f"{typed} is the start of several trials' ids: {', '.join(found[:5])}")
    state = (record := trials[found[0]]).state(rules)
    if not (record.is_halted or any(run.tier == Tier.UNFINISHED for run in state.all_runs)):
        raise ValueError(f"trial {record.id} has nothing left to stop: its status is {state.status}")
    directory.storage.write(f"{REQUESTS}/{halt_request(record.id)}", b"")
    return record.id
