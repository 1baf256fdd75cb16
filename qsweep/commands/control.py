"""Commands that find sweeps and end them: ls, stop and finish."""

import sys
import time
from typing import Annotated

import typer

from qsweep.commands.sweep import Address, Code, Directory, SameCode, conclude, resume_command
from qsweep.sweeps.wording import aligned, printable

app = typer.Typer()


@app.command("ls")
def list_sweeps(
    folder: Annotated[str, typer.Argument(metavar="[FOLDER]", help="A folder, or s3://BUCKET/PREFIX.")] = "runs",
) -> None:
    """List the sweeps in a folder, with the state and the best score of each."""
    from qsweep.sweeps import status

    print(aligned(status.list_sweeps(folder)))


@app.command()
def stop(
    directory: Directory,
    trial: Annotated[str | None, typer.Argument(metavar="[TRIAL]", help="A trial's id, or the start of it.")] = None,
) -> None:
    """Stop a sweep at a checkpoint, wherever its driver runs. With TRIAL, stop only that trial, for good."""
    from qsweep.sweeps import control
    from qsweep.sweeps.store.directory import STOP

    if trial is not None:
        print(f"Trial {printable(control.stop_trial(directory, trial))} is stopped, and will get no more training.")
    elif control.is_running(directory):
        control.request(directory, STOP)
        print(f"Stopped. To go on: {resume_command(directory)}")
    else:
        print(f"No driver is running {directory}.")


@app.command()
def finish(directory: Directory, address: Address = None, code: Code = None, same_code: SameCode = False) -> None:
    """Stop searching now, confirm the leaders, and name the winner. The sweep may be running or stopped."""
    started = time.monotonic()
    from qsweep.sweeps import control
    from qsweep.sweeps.runner import Launch, SweepExit, run_sweep, stored_spec
    from qsweep.sweeps.status import SweepStatus
    from qsweep.sweeps.store.directory import FINISH

    if control.is_running(directory):
        print("Asking the sweep's driver to finish, and waiting for it.", file=sys.stderr)
        control.request(directory, FINISH)
        if (status := SweepStatus(directory)).state.startswith("finished"):
            conclude(SweepExit(directory, len(status.failures), 0, status.spec.code_folder), answers=True)
            return
        started = time.monotonic()
    launch = Launch(started, search="finish")
    conclude(
        run_sweep(stored_spec(directory, code), directory, address, same_code=same_code, launch=launch), answers=True
    )
