"""A sweep's driver in a process of its own, for callers from Python.

A process has one connection to Ray, and when its cluster is lost, Ray's calls block for ever or abort it. So the
caller's process never connects: its own connection, signal handlers and environment stay as they are, and it lives on.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Iterable
from contextlib import suppress

from qsweep.cluster.connect import current_address
from qsweep.cluster.watchdog import LOST_EXIT
from qsweep.sweeps.runner import Launch, Location, Prepared, SweepExit, run_prepared, runs_here, stop_signals
from qsweep.sweeps.spec.schema import Spec

_PROGRAM = "from qsweep.sweeps.driver_process import drive; drive()"


def cluster_of(address: str | None) -> str | None:
    """Without an address, a caller that is connected to Ray has the sweep run on that cluster."""
    return address or current_address()


def run_apart(
    spec: Spec, out: Location, address: str | None, *, quiet: bool, same_code: bool, launch: Launch | None = None
) -> SweepExit:
    """As `run_sweep`."""
    address = cluster_of(address)
    sweep = Prepared.of(spec, out, runs_here(address), same_code, launch)
    on_terminal = sys.stderr is sys.__stderr__ and os.isatty(2)
    answers, theirs = os.pipe()
    with os.fdopen(theirs, "wb"):
        driver = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, str(theirs)],
            stdin=subprocess.PIPE,
            stderr=None if on_terminal else subprocess.PIPE,
            pass_fds=[theirs],
            start_new_session=True,  # so that it gets each signal once, from here
        )
    assert driver.stdin
    relay = threading.Thread(target=_relay, args=[driver.stderr or ()], daemon=True)
    relay.start()
    received: list[int] = []

    def forward(number: int) -> None:
        received.append(number)
        driver.send_signal(number)

    # Leaving this block closes the driver's stdin, which ends it.
    with os.fdopen(answers, "rb") as file, driver.stdin, stop_signals(forward):
        with suppress(BrokenPipeError):
            driver.stdin.write(pickle.dumps((sweep, address, quiet)))
            driver.stdin.flush()
        answer = file.read()
        driver.wait()
    relay.join(5)
    outcome = pickle.loads(answer) if answer else None
    if isinstance(outcome, BaseException):
        raise outcome
    if outcome is None and received:  # before the driver had begun to heed it
        return SweepExit(sweep.location, 0, received[0], spec.code_folder)
    if outcome is None:
        cause = "lost its cluster" if driver.returncode == LOST_EXIT else f"ended with code {driver.returncode}"
        raise ConnectionError(f"the driver of {sweep.location} {cause}. The same call goes on with the sweep")
    return outcome


def _relay(stream: Iterable[bytes]) -> None:
    """A notebook shows only what is written to `sys.stderr`."""
    for line in stream:
        with suppress(OSError, ValueError):
            print(line.decode(errors="replace"), end="", file=sys.stderr, flush=True)


def drive() -> None:
    """The driver's own program. It answers with the sweep's exit or an exception."""
    os.set_inheritable(answers := int(sys.argv.pop()), False)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # until the sweep has begun, there is nothing to save
    sweep, address, quiet = pickle.load(sys.stdin.buffer)  # from the process that started this one
    threading.Thread(target=_end_with_caller, daemon=True).start()
    try:
        sweep.user.apply()
        outcome: SweepExit | BaseException = run_prepared(sweep, address, quiet)
    except BaseException as error:
        outcome = _portable(error)
    with os.fdopen(answers, "wb") as file:
        pickle.dump(outcome, file)


def _end_with_caller() -> None:
    """A directory is safe against a crash at any moment, and a private Ray ends with its driver."""
    os.read(0, 1)
    os._exit(1)


def _portable(error: BaseException) -> BaseException:
    """What a user can mend travels as it is. Any other exception might not unpickle, and travels as text."""
    if type(error).__module__.partition(".")[0] in ("builtins", "qsweep"):
        if not isinstance(error, ValueError | OSError | MemoryError | KeyboardInterrupt):
            error.add_note("".join(traceback.format_exception(error)))
        return error
    return RuntimeError(f"the sweep's driver failed:\n{''.join(traceback.format_exception(error))}")
