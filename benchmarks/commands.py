"""Whole commands, as a user runs them: start-up, the cost of Ray and the directory, and memory."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import numpy as np
import psutil

from benchmarks.machine import hardware, print_table
from benchmarks.rows import GAMES

PCA = ["recipe=paper", "model=DQN-PCA", "pca_components=32"]
_STATE = ["env=Acrobot-v1"]  # with the default recipe


class Command:
    """A running `qsweep`."""

    def __init__(self, *arguments: object, core: int | None = None) -> None:
        self._errors = TemporaryFile("w+")  # noqa: SIM115
        self._started = time.perf_counter()
        command = [sys.executable, "-m", "qsweep", *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=self._errors)
        if core is not None:
            os.sched_setaffinity(self.process.pid, [core])

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def wait(self) -> float:
        if self.process.wait():
            self._errors.seek(0)
            raise OSError(f"{self.process.args} failed:\n{self._errors.read()}")
        return self.seconds

    def watch(self, period: float) -> Iterator[None]:
        while self.process.poll() is None:
            yield
            time.sleep(period)
        self.wait()


def sweep(folder: Path, settings: Sequence[str], seeds: int, core: int | None = None) -> Command:
    """`qsweep run` into `folder`/out."""
    folder.mkdir(parents=True)
    (folder / "spec.yaml").write_text("name: benchmark")
    options = ["--seeds", seeds, "--out", folder / "out", "--address=local"]
    return Command("run", folder / "spec.yaml", *settings, *options, core=core)


def _runs(out: Path) -> list[dict]:
    return [json.loads(path.read_text()) for path in out.glob("trials/*/seed-*/run.json")]


def start_up() -> None:
    with TemporaryDirectory() as scratch:
        sweep(Path(scratch, "warm"), [*PCA, "updates=1"], 1).wait()
        command, out = sweep(Path(scratch, "first"), [*PCA, "updates=1"], 1), Path(scratch, "first", "out")
        seen = [command.seconds for _ in command.watch(0.05) if any(run["updates"] for run in _runs(out))]
        rows = [
            ["`run`, until its first update is on disk", f"{min(seen, default=command.seconds):.2f}"],
            ["`run` of one update, until it exits", f"{command.seconds:.2f}"],
            ["`train` of one update", f"{Command('train', *PCA, 'updates=1', '--out', Path(scratch, 't')).wait():.2f}"],
        ]
        quick = ["--help", "presets", "run quickstart --dry-run", "status DIR", "table DIR", "eval DIR"]
        for line in quick:
            arguments = [out if word == "DIR" else word for word in line.split()]
            rows.append([f"`{line}`", f"{statistics.median(Command(*arguments).wait() for _ in range(3)):.2f}"])
    print_table(["Command, with warm caches", "Seconds"], rows)
    print(hardware("ray"))


def overhead(updates: int) -> None:
    """Each command has one core for all its processes, so Ray has no idle core to hide on.

    They run at the same time and then change cores, so that a change in the machine's speed falls on both alike.
    """
    cores = sorted(os.sched_getaffinity(0))

    def both(length: int, first: int, second: int) -> list[float]:
        with TemporaryDirectory() as scratch, ThreadPoolExecutor() as waiters:
            settings = [*PCA, f"updates={length}"]
            alone = Command("train", *settings, "--seeds=5", "--out", Path(scratch, "train"), core=first)
            return list(waiters.map(Command.wait, [alone, sweep(Path(scratch, "run"), settings, 5, second)]))

    both(1, *cores)  # fills the caches
    short, long = (np.mean([both(length, *cores), both(length, *cores[::-1])], 0) for length in (1, updates))
    rows = {"1 update": short, f"{updates:,} updates": long, "The difference": long - short}
    print_table(
        ["A trial of 5 seeds", "`train`, s", "`run`, s", "Overhead"],
        ([name, f"{train:.1f}", f"{run:.1f}", f"{run / train - 1:+.1%}"] for name, (train, run) in rows.items()),
    )
    print(f"While a trial trains, the driver and Ray's node use {_bystanders(updates, cores[0]):.1%} as much CPU time.")
    print(hardware("ray"))


def throughput(runs: int) -> None:
    """A sweep of runs of about a second each, beside the rate of a long `train` on each core at once."""
    cores = sorted(os.sched_getaffinity(0))

    def train(steps: int) -> float:
        with TemporaryDirectory() as scratch, ThreadPoolExecutor() as waiters:
            settings = [*_STATE, f"steps={steps}"]
            commands = [Command("train", *settings, "--out", Path(scratch, str(core)), core=core) for core in cores]
            return statistics.fmean(waiters.map(Command.wait, commands))

    train(1000)  # fills the caches
    start_up = train(1000)
    steps = int(round(200_000 / (train(201_000) - start_up), -3))
    rate = 10 * steps / (train(10 * steps + 1000) - start_up)
    with TemporaryDirectory() as scratch:
        rates = ",".join(str((1000 + i) / 1e6) for i in range(runs))
        seconds = sweep(Path(scratch, "run"), [*_STATE, f"steps={steps}", f"lr={rates}"], 1).wait()
    share = runs * steps / seconds / (len(cores) * rate)
    header = [
        "Runs",
        "Steps each",
        "`train`, steps a second",
        "`run`, seconds from command to table",
        "Share of that rate",
    ]
    print_table(header, [[runs, f"{steps:,}", f"{rate:,.0f}", f"{seconds:.1f}", f"{share:.1%}"]])
    print(hardware("ray"))


def _bystanders(updates: int, core: int) -> float:
    """The CPU time of a sweep's other processes over its worker's, which the machine's drift hardly moves."""
    samples = []
    with TemporaryDirectory() as scratch:
        command = sweep(Path(scratch, "run"), [*PCA, f"updates={updates}"], 5, core)
        driver = psutil.Process(command.process.pid)
        for _ in command.watch(1.0):
            if any(0 < run["updates"] < 0.9 * updates for run in _runs(Path(scratch, "run", "out"))):
                samples.append({each: sum(each.cpu_times()[:2]) for each in [driver, *driver.children(recursive=True)]})
    if len(samples) < 2:
        raise SystemExit(f"{updates:,} updates end too soon to be watched")
    *others, worker = sorted(seconds - samples[0].get(each, 0.0) for each, seconds in samples[-1].items())
    return sum(others) / worker


def _largest(command: Command) -> tuple[int, int]:
    """The resident memory of the command's largest process that trains, and the part that is not libraries' files."""
    sizes = [(0, 0)]
    with suppress(psutil.Error):
        driver = psutil.Process(command.process.pid)
        actors = [child for child in driver.children(recursive=True) if child.name().startswith("ray::")]
        sizes += [(held.rss, held.rss - held.shared) for held in map(psutil.Process.memory_info, actors or [driver])]
    return max(sizes)


def memory(scale: float) -> None:
    def row(name: str, command: Command, out: Path) -> list[object]:
        sizes, training = [], False
        for _ in command.watch(0.2):
            if training := training or any(run["updates"] for run in _runs(out)):
                sizes.append(_largest(command))
        figures = [*max(sizes), *(sizes[len(sizes) * at // 100][0] for at in (25, 50, 90))]
        return [name, *(f"{size / 1e6:.0f}" for size in figures)]

    def train(name: str, settings: Sequence[str], updates: int, seeds: int) -> list[object]:
        out, updates = Path(scratch, f"{name}-{updates}-{seeds}"), round(updates * scale)
        command = Command("train", *settings, f"updates={updates}", "--seeds", seeds, "--out", out)
        return row(f"{name}, {seeds} x {updates:,} updates", command, out)

    def in_one_actor(name: str, settings: Sequence[str], seeds: int) -> list[object]:
        folder = Path(scratch, name)
        return row(name, sweep(folder, [*settings, "resources.cpus=2"], seeds), folder / "out")

    def rows() -> Iterator[list[object]]:
        for game, components in GAMES.items():
            settings = ["recipe=paper", f"env={game}", f"pca_components={components}"]
            yield train(f"DDQN-PCA on {game}", settings, 3000, 5)  # 2,500 updates fill the replay
            yield in_one_actor(f"{game} in a Ray worker", [*settings, f"updates={round(3000 * scale)}"], 5)
        for seeds in (1, 5):
            yield train("DDQN-GS on acrobot", ["recipe=paper", "model=DDQN-GS", "env=acrobot"], 3000, seeds)
        yield train("DQN-PCA on cartpole, one layer of 32", [*PCA, "layers=32"], 1_000_000, 1)
        trials = round(200 * scale)
        search = ["lr={loguniform: [1e-4, 1e-2]}", "search.method=random", f"search.samples={trials}"]
        yield in_one_actor(f"{trials} trials in one worker", [*PCA, "updates=300", *search], 3)

    with TemporaryDirectory() as scratch:
        print_table(["Resident MB", "Peak", "Of that, its own", "At 25% of the time", "At 50%", "At 90%"], rows())
    print(hardware("ray"))
