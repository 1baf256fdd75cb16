"""`qsweep tune`."""

import sys
from contextlib import redirect_stdout
from time import monotonic
from typing import Annotated

import typer

from qsweep.commands.sweep import Address, Out, SameCode, conclude, show_dry_run

app = typer.Typer()


@app.command()
def tune(
    env: Annotated[str, typer.Argument(metavar="ENV", help="A game, or several with commas between them.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="Fix a setting, as steps=50_000, or search it, as tau=0.01,1."),
    ] = None,
    time: Annotated[
        str | None, typer.Option("--time", metavar="TIME", help="For the search and its confirmation. By default 5m.")
    ] = None,
    shared: Annotated[bool, typer.Option("--shared", help="Look for one setting that serves all the games.")] = False,
    out: Out = None,
    address: Address = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check everything, and print the spec.")] = False,
    same_code: SameCode = False,
) -> None:
    """Find good settings for a game within a time limit, and confirm them on fresh seeds. It needs no spec."""
    started = monotonic()
    import yaml

    from qsweep.sweeps.runner import Launch, run_sweep, runs_here
    from qsweep.sweeps.tuning import plan_tuning

    here = runs_here(address)
    tuning = plan_tuning(env, overrides or (), time, shared=shared, out=out, here=here, same_code=same_code)
    if tuning.note:
        print(tuning.note, file=sys.stderr)
    if dry_run:
        with redirect_stdout(sys.stderr):  # so that what is printed can be saved as a spec
            show_dry_run(tuning.spec, tuning.out, here, same_code, is_timed=tuning.is_timed)
        print(yaml.safe_dump(tuning.written, sort_keys=False, default_flow_style=None, allow_unicode=True), end="")
    else:
        launch = Launch(started, is_timed=tuning.is_timed)
        conclude(run_sweep(tuning.spec, tuning.out, address, same_code=same_code, launch=launch), answers=True)
