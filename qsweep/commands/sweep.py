"""Commands that run a sweep and watch it: run, resume, train, status and board."""

import shlex
import sys
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated

import typer

from qsweep.sweeps.wording import counted, printable

if TYPE_CHECKING:
    from qsweep.sweeps.runner import SweepExit
    from qsweep.sweeps.spec.schema import Spec

app = typer.Typer()

Directory = Annotated[str, typer.Argument(metavar="DIR", help="A sweep directory, or s3://BUCKET/PREFIX.")]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings, such as lr=3e-4 or layers=64-64.")
]
Out = Annotated[
    str | None, typer.Option(metavar="DIR", help="The sweep directory, or s3://BUCKET/PREFIX. By default runs/NAME.")
]
Seeds = Annotated[int | None, typer.Option(metavar="N", help="Runs of each configuration.")]
Address = Annotated[
    str | None,
    typer.Option(metavar="ADDR", help="A Ray cluster's HOST:PORT, or auto. By default RAY_ADDRESS, or this machine."),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Check everything, and show what would train and for how long.")
]
SameCode = Annotated[
    bool, typer.Option("--same-code", help="Your edits to your own code cannot change the results that are there.")
]
Time = Annotated[
    str | None,
    typer.Option("--time", metavar="TIME", help="A limit such as 10m, for all that drivers spend on the sweep."),
]
Code = Annotated[
    Path | None, typer.Option("--code", "--games", metavar="FOLDER", help="Where your own code lies; by default here.")
]


@app.command()
def run(
    spec: Annotated[str, typer.Argument(metavar="SPEC", help="A YAML file, or a preset's name.")],
    overrides: Overrides = None,
    out: Out = None,
    seeds: Seeds = None,
    time: Time = None,
    address: Address = None,
    dry_run: DryRun = False,
    same_code: SameCode = False,
) -> None:
    """Run a sweep. Run again, it does only what is unfinished or new."""
    started = monotonic()
    from qsweep.sweeps.runner import Launch, run_sweep, runs_here
    from qsweep.sweeps.spec.schema import load_spec

    loaded = load_spec(spec, overrides or (), seeds, time)
    if dry_run:
        show_dry_run(loaded, out, runs_here(address), same_code)
    else:
        conclude(run_sweep(loaded, out, address, same_code=same_code, launch=Launch(started)))


@app.command()
def resume(
    directory: Directory,
    address: Address = None,
    code: Code = None,
    same_code: SameCode = False,
    time: Annotated[
        str | None, typer.Option("--time", metavar="TIME", help="A new limit such as 20m, or +10m for that much more.")
    ] = None,
    reopen: Annotated[bool, typer.Option("--reopen", help="Go on with a search that `qsweep finish` ended.")] = False,
) -> None:
    """Go on with a sweep that was stopped, and train its failed and damaged runs again."""
    started = monotonic()
    from qsweep.sweeps.runner import Launch, run_sweep, stored_spec

    launch = Launch(started, "reopen" if reopen or time else None)
    conclude(run_sweep(stored_spec(directory, code, time), directory, address, same_code=same_code, launch=launch))


@app.command()
def train(
    overrides: Overrides = None,
    seeds: Seeds = None,
    out: Out = None,
    dry_run: DryRun = False,
    same_code: SameCode = False,
) -> None:
    """Train one configuration in this process, without Ray. One seed by default."""
    from qsweep.sweeps.runner import run_in_process
    from qsweep.sweeps.spec.schema import load_spec

    spec = load_spec({"name": "train", "seeds": 1}, overrides or (), seeds)
    if spec.search.method != "grid" or spec.grid_size > 1:
        raise ValueError("train takes one value for each setting. For several, use: qsweep run SPEC KEY=A,B")
    if dry_run:
        show_dry_run(spec, out, True, same_code, cores=1)
    else:
        conclude(run_in_process(spec, out, same_code=same_code))


@app.command()
def status(directory: Directory) -> None:
    """Show how far a sweep has come, its leaders and its failures."""
    from qsweep.sweeps.status import describe_sweep

    print(describe_sweep(directory))


@app.command()
def board(
    directory: Directory,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="By default the first free from 6006.")] = None,
) -> None:
    """Show a sweep in TensorBoard, on this machine only."""
    from qsweep.sweeps.store.board import serve_board

    with suppress(KeyboardInterrupt):
        serve_board(directory, port, lambda url: print(f"TensorBoard is at {url} (Ctrl-C ends it)", flush=True))


def show_dry_run(
    spec: Spec, out: str | None, here: bool, same_code: bool, cores: int | None = None, is_timed: bool = False
) -> None:
    from qsweep.sweeps.driver.timing import duration
    from qsweep.sweeps.runner import prepare, user_setup

    chosen, work = prepare(spec, out, here, same_code)
    print(work, f"{'directory:':<16}{printable(chosen.directory.storage.location)}", sep="\n")
    for note in chosen.notes + work.notes:
        print(f"{'note:':<16}{printable(note)}")
    sys.stdout.flush()  # the timing takes some seconds
    if time := duration(work, user_setup(chosen), cores, here, is_timed):
        print(f"{'time:':<16}{time}")


def resume_command(location: str, code_folder: Path | None = None) -> str:
    code = f" --code {shlex.quote(str(code_folder))}" * (code_folder not in (None, Path.cwd()))
    return f"qsweep resume {shlex.quote(location)}{code}"


def conclude(outcome: SweepExit, answers: bool = False) -> None:
    """Print the table, and for a search that has a time limit, its answer.

    The exit code is 1 if a trial failed or time ran out before any finished, and 128 + the signal if one stopped it.
    """
    again = resume_command(outcome.location, outcome.code_folder)
    if outcome.interrupted:
        with suppress(OSError):  # after SIGHUP there is no terminal
            print(f"Stopped. To go on: {again}", file=sys.stderr)
            print(f"To name a winner now: {again.replace('resume', 'finish', 1)}", file=sys.stderr)
        raise typer.Exit(128 + outcome.interrupted)
    from qsweep.analysis.results import load
    from qsweep.answer import answer
    from qsweep.sweeps.store import directory

    results, sweep = load(outcome.location), directory.Directory(outcome.location)
    spec, ended = sweep.manifest()["spec"], sweep.clock().ended
    answers = bool(answers or ended or spec.get("time") or (spec.get("confirm") or {}).get("untuned"))
    print(file=sys.stderr)
    print(results.text(top=5) + "\n\n" + answer(sweep, results) if answers else results.text())
    if outcome.failed:
        trials = counted(outcome.failed, "trial")
        print(f"\nerror: {trials} failed. `qsweep status` shows why. To try again: {again}", file=sys.stderr)
        raise typer.Exit(1)
    if ended == "time" and not all(entry.get("winner") for entry in sweep.winners().values()):
        print(
            f"\nerror: time ran out before there was a winner. To go on: {again} --time +{spec['time']}",
            file=sys.stderr,
        )
        raise typer.Exit(1)
