"""Each command prints a Markdown table and the hardware. Run them on a quiet machine."""

import sys
from typing import Annotated

import typer

from benchmarks.machine import pin

app = typer.Typer(help=__doc__, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
Rows = Annotated[list[str] | None, typer.Argument(help="Rows to time, by name or by a part of it; all by default.")]
Games = Annotated[list[str] | None, typer.Argument(help="Ids of games.")]
Seconds = Annotated[float, typer.Option(help="CPU seconds to time each figure for.")]


@app.command()
def compare(rows: Rows = None, seconds: Seconds = 4.0) -> None:
    """The learner beside Stable-Baselines3, on one core. This is the default."""
    pin(1)
    from benchmarks import learners

    learners.compare(rows or [], seconds)


@app.command()
def jax(
    rows: Rows = None,
    seconds: Seconds = 1.5,
    rejax: Annotated[bool, typer.Option(help="Time Rejax too.")] = True,
    learning: Annotated[bool, typer.Option(help="Show that the peer learns, and time nothing.")] = False,
    python: Annotated[str, typer.Option(help="The Python that has JAX.")] = "build/jax/bin/python",
) -> None:
    """The learner from state beside DQNs that JAX compiles whole, on one core.

    gymnax pins an older gymnasium, so the peers need an environment of their own:

    \b
    python -m venv build/jax
    build/jax/bin/pip install -r benchmarks/requirements-jax.txt
    """
    pin(1)
    from benchmarks import beside_jax

    beside_jax.learning(python) if learning else beside_jax.compare(python, rows or [], seconds, rejax)


@app.command()
def python_games(games: Games = None) -> None:
    """What the learner adds to a Python game's own step and to the network's arithmetic.

    The default games need `pip install "gymnasium[box2d]" minatar`.
    """
    pin(1)
    from benchmarks.python_games import added

    added(games or [])


@app.command()
def default_run(games: Games = None) -> None:
    """What test phases and logging add to a default run of `qsweep train`."""
    pin(1)
    from benchmarks.default_run import shares

    shares(games or [])


@app.command()
def survey(rows: Rows = None, seconds: Seconds = 1.0) -> None:
    """Every model on every game, the settings that cost time, and the PCA fit."""
    pin(1)
    from benchmarks import learners

    learners.survey(rows or [], seconds)


@app.command()
def rllib(rows: Rows = None, seconds: Seconds = 9.0) -> None:
    """RLlib's DQN beside both.

    RLlib pins an older gymnasium, so its needs go in a folder of their own:

    \b
    pip install --no-deps --target build/rllib gymnasium==1.2.2 dm-tree lz4 ormsgpack wrapt absl-py attrs
    PYTHONPATH=build/rllib python -m benchmarks rllib
    """
    pin(1)
    from benchmarks import learners

    learners.rllib(rows or [], seconds)


@app.command()
def sweep(updates: int = 5000) -> None:
    """A whole sweep on two cores, beside Ray Tune with Stable-Baselines3."""
    pin(2)
    from benchmarks.whole_sweep import whole_sweep

    whole_sweep(updates)


@app.command()
def start_up() -> None:
    """How long each command takes to start."""
    pin(2)
    from benchmarks import commands

    commands.start_up()


@app.command()
def overhead(updates: int = 35_000) -> None:
    """What Ray, logging and checkpoints add to `qsweep train`."""
    pin(2)
    from benchmarks import commands

    commands.overhead(updates)


@app.command()
def throughput(runs: int = 200) -> None:
    """How busy a sweep of short runs keeps two cores."""
    pin(2)
    from benchmarks import commands

    commands.throughput(runs)


@app.command()
def memory(scale: Annotated[float, typer.Option(help="Multiplies the length of every run.")] = 1.0) -> None:
    """The memory of trials, over a million updates, and over 200 trials in one actor."""
    pin(2)
    from benchmarks import commands

    commands.memory(scale)


app(sys.argv[1:] or ["compare"], prog_name="python -m benchmarks")
