"""The analysis commands as whole processes, on made-up sweeps: python -m benchmarks.analysis [--authors DIR]"""

import functools
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from benchmarks.machine import hardware, print_table
from qsweep.rl.games.settings import COMPILED_GAMES
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.spec.space import grid
from qsweep.sweeps.store.directory import FORMAT, MANIFEST, run_folder
from qsweep.sweeps.store.logs import checksum, header
from qsweep.sweeps.store.records import to_json
from qsweep.sweeps.store.versions import versions

SEEDS = 5
EPISODES = 2000
UPDATES = 100_000
_AT = np.linspace(UPDATES / EPISODES, UPDATES, EPISODES).astype(int)
_STARTS, _STEPS = [f"{update}," for update in _AT], [f"{4 * update}\n" for update in _AT]
_RETURNS = [f"{value}.0,{value}," for value in range(1000)]
_versions = functools.cache(versions)


def write_sweep(out: Path, runs: int) -> None:
    """A grid on two games, with curves that rise at a pace set by the learning rate."""
    space = {
        "env": list(COMPILED_GAMES[:2]),
        "lr": [1e-4, 3e-4, 1e-3, 3e-3, 1e-2],
        "layers": ["32", "64", "128", "64-64", "128-64"],
        "loss": ["Huber", "MSE"],
        "n_step": list(range(1, runs // (100 * SEEDS) + 1)),
    }
    spec = load_spec({"name": f"runs-{runs}", "base": {"recipe": "paper"}, "space": space, "seeds": SEEDS})
    _write_manifest(out, spec.model_dump(mode="json"))
    rng = np.random.default_rng(0)
    for order, config in enumerate(grid(spec)):
        ceilings = 150 - 90 * (np.log10(config.lr) + 3) ** 2 + sum(config.layers) / 5 + rng.normal(0, 15, SEEDS)
        _write_trial(out, {"settings": config.settings, "order": order}, ceilings, config.lr / 30, rng)


def write_methods(out: Path, games: int = 26, methods: int = 6, seeds: int = 10) -> None:
    """Variants that differ in how high and how fast they rise, and whose order changes from game to game."""
    names = ["baseline", *(f"method-{number}" for number in range(1, methods))]
    _write_manifest(out, {"name": "methods", "seeds": seeds, "variants": {name: {} for name in names}})
    settings = next(iter(grid(load_spec({"base": {"recipe": "paper"}})))).settings
    rng = np.random.default_rng(0)
    for game, height in enumerate(rng.uniform(60, 300, games)):
        for place, name in enumerate(names):
            own = settings | {"env": f"Game{game + 1:02}-v0", "n_step": place + 1}
            ceilings = height * rng.normal(0.6 + 0.08 * place, 0.15) * rng.lognormal(0, 0.25, seeds)
            trial = {"settings": own, "variant": name, "order": game * methods + place}
            _write_trial(out, trial, ceilings, rng.uniform(2e-5, 8e-5), rng)


def write_search(out: Path, trials: int = 200) -> None:
    """A sampled search with a peak in `lr`, a cliff in `gamma`, and two settings that do nothing."""
    ranges = {"lr": (1e-5, 1e-1), "gamma": (0.9, 1), "epsilon_end": (0.01, 0.2), "weight_decay": (1e-6, 1e-3)}
    space = {
        name: {"loguniform" if high > 100 * low else "uniform": [low, high]} for name, (low, high) in ranges.items()
    }
    _write_manifest(out, {"name": "search", "seeds": 3, "space": space})
    rng = np.random.default_rng(0)
    for order in range(trials):
        drawn = {
            name: np.geomspace(*ends, 1000) if "loguniform" in space[name] else np.linspace(*ends, 1000)
            for name, ends in ranges.items()
        }
        settings = {"env": "CartPole-v1"} | {name: float(rng.choice(values)) for name, values in drawn.items()}
        ceiling = 300 * np.exp(-((np.log10(settings["lr"]) + 3) ** 2)) * (settings["gamma"] < 0.98)
        _write_trial(out, {"settings": settings, "order": order}, ceiling * rng.lognormal(0, 0.3, 3), 5e-5, rng)


def _write_manifest(out: Path, spec: dict[str, Any]) -> None:
    out.mkdir()
    (out / MANIFEST).write_bytes(to_json({"format": FORMAT, "name": spec["name"], "spec": spec}))


def _write_trial(out: Path, trial: dict[str, Any], ceilings: np.ndarray, pace: float, rng: np.random.Generator) -> None:
    """One seed for each of `ceilings`."""
    for seed, ceiling in enumerate(ceilings):
        folder = out / run_folder(f"{trial['order']:08}", seed)
        folder.mkdir(parents=True)
        curve = 15 + max(ceiling, 0) * (1 - np.exp(-_AT * pace))
        returns = np.clip(curve * rng.lognormal(0, 0.3, EPISODES), 8, 999).astype(int).tolist()
        lines = {
            "episodes.csv": [
                start + _RETURNS[value] + step for start, value, step in zip(_STARTS, returns, _STEPS, strict=True)
            ],
            "metrics.csv": [
                f"{u},{q / 9:.5g},{q:.5g},0.05,0.001,{4 * u},300.0,5.0,5\n"
                for u, q in zip(_AT[::20], curve[::20], strict=True)
            ],
        }
        files = {file: header(file) + "".join(rows).encode() for file, rows in lines.items()}
        for file, content in files.items():
            (folder / file).write_bytes(content)
        record = {
            "status": "finished",
            "phase": "search",
            "updates": UPDATES,
            "steps": 4 * UPDATES,
            "cpu_seconds": 50.0,
            "score": float(np.mean(returns[EPISODES // 2 :])),
            "logs": {file: checksum(content) for file, content in files.items()},
            "provenance": {"revision": 1, "code": {}, "versions": _versions()},
            "error": None,
        }
        (folder / "run.json").write_bytes(to_json(record))
    (folder.parent / "trial.json").write_bytes(to_json(trial | {"code": {}}))


def measure(command: str, what: str, directory: Path, scratch: Path) -> list[str]:
    name, *options = command.split()
    start = time.perf_counter()
    arguments = [sys.executable, "-m", "qsweep", name, str(directory.resolve()), *options]
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, cwd=scratch)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise SystemExit(f"qsweep {command} failed on {what}")
    size = f"{(scratch / 'report.html').stat().st_size / 1e6:.1f}" if name == "report" else ""
    cpu = usage.ru_utime + usage.ru_stime
    return [f"`{command}`, {what}", f"{seconds:.2f}", f"{cpu:.2f}", f"{usage.ru_maxrss / 1024:.0f}", size]


def _rows(scratch: Path, authors: Path | None) -> Iterator[list[str]]:
    small, large, methods, search = (scratch / name for name in ("small", "large", "methods", "search"))
    write_sweep(small, 1000)
    write_sweep(large, 10_000)
    write_methods(methods)
    write_search(search)
    inputs = {"the 285 runs of the paper's grid 1": authors} if authors else {}
    inputs |= {"1,000 runs of 2,000 episodes": small, "10,000 runs of 2,000 episodes": large}
    for command, (what, directory) in itertools.product(("table", "glm", "report"), inputs.items()):
        yield measure(command, what, directory, scratch)
    for command in ("compare", "compare --figures pdf"):
        yield measure(command, "26 games, 6 methods and 10 seeds", methods, scratch)
    yield measure("importance", "200 trials of 4 settings", search, scratch)


def main(authors: Annotated[Path | None, typer.Option(help="Ge and Ouyang's data/grid_search_v1_10k.")] = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["Command", "Seconds", "CPU seconds", "Memory, MB", "File, MB"], _rows(Path(scratch), authors))
    print(hardware("numpy", "pyarrow", "statsmodels", "scikit-learn", "matplotlib"))


if __name__ == "__main__":
    typer.run(main)
