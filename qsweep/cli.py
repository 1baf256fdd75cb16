"""The `qsweep` command."""

import os
import sys
from typing import Annotated

import typer

from qsweep.commands import cluster, control, pca, policy, presets, results, sweep, tune

app = typer.Typer(
    help="Hyperparameter sweeps for deep Q-learning. Start with: qsweep run quickstart, or qsweep tune CartPole-v1",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (tune, sweep, control, presets, results, policy, pca):
    app.add_typer(group.app)
app.add_typer(cluster.app, name="cluster")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"qsweep {version('qsweep')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run a command. Every layer reports what a user can mend as one of three built-in exceptions."""
    try:
        app(prog_name="qsweep")
    except (ValueError, OSError, MemoryError) as error:
        if os.environ.get("QSWEEP_TRACEBACK"):
            raise
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
