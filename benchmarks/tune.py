"""What `qsweep tune` confirms in its five minutes: `python -m benchmarks.tune --help`. It needs a quiet machine."""

import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

import qsweep
from benchmarks.machine import print_table
from qsweep.sweeps.store.directory import Directory
from qsweep.sweeps.wording import clock

GAMES = {
    "CartPole-v1": ["steps=50000"],
    "Acrobot-v1": ["steps=100000"],
    "MountainCar-v0": ["steps=120000"],
    "LunarLander-v3": ["steps=100000"],
    "Pendulum-v1": ["wrappers=[{DiscretizeAction: {bins: 5}}]"],
}


def search(env: str, seed: int, out: Path) -> list[str]:
    command = [sys.executable, "-m", "qsweep", "tune", env, *GAMES[env], f"search.seed={seed}", "--out", str(out)]
    started = time.monotonic()
    subprocess.run(command, check=True, stdout=sys.stderr)
    seconds, named = time.monotonic() - started, Directory(out).winners()[env]
    table = qsweep.load(out).table(top=0).set_index("trial")
    form = "{confirmed:.1f} ({confirmed_low:.1f} to {confirmed_high:.1f}), {confirmed_seeds:.0f}"
    scores = [form.format(**table.loc[trial]) for trial in (named["winner"], named["untuned"])]
    finished = table[table["status"] == "finished"]
    sizes = f"{finished['steps'].max():,}", str(len(finished)), str(finished["seeds"].sum())
    return [env, str(seed), clock(seconds), *sizes, *scores]


def main(
    out: Path = Path("runs/tune-benchmark"),
    env: Annotated[list[str] | None, typer.Option(help="By default all.")] = None,
    seed: Annotated[list[int] | None, typer.Option(help="Of the search. By default 0, 1 and 2.")] = None,
) -> None:
    """Run each search into a new directory, and print a row for it."""
    searches = [(game, own, out / f"{game}-{own}") for own in seed or range(3) for game in env or GAMES]
    if held := [place for *_, place in searches if place.exists()]:
        raise typer.BadParameter(f"{held[0]} exists. Choose another --out")
    headings = ["Game", "Search", "Time", "Steps", "Configurations", "Runs", "Winner, and its seeds", "Untuned"]
    print_table(headings, (search(*own) for own in searches))


if __name__ == "__main__":
    typer.run(main)
