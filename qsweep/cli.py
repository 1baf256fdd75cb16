"""The `qsweep` command."""

import os
import sys

import typer

from qsweep.commands import cluster, pca, policy, presets, results, sweep

app = typer.Typer(
    help="Hyperparameter sweeps for deep Q-learning. Start with: qsweep run quickstart",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (sweep, presets, results, policy, pca):
    app.add_typer(group.app)
app.add_typer(cluster.app, name="cluster")


def main() -> None:
    """Run a command. Every layer reports what a user can mend as one of three built-in exceptions."""
    try:
        app(prog_name="qsweep")
    except (ValueError, OSError, MemoryError) as error:
        if os.environ.get("QSWEEP_TRACEBACK"):
            raise
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
