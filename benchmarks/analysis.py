"""The analysis commands as whole processes, on made-up sweeps: python -m benchmarks.analysis [--authors DIR]"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.machine import hardware, print_table
from qsweep.rl.games.settings import COMPILED_GAMES
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.spec.space import config_id, grid
from qsweep.sweeps.store.directory import FORMAT, MANIFEST, run_folder
from qsweep.sweeps.store.logs import checksum, header
from qsweep.sweeps.store.records import to_json
from qsweep.sweeps.store.versions import versions

SEEDS = 5
EPISODES = 2000
UPDATES = 100_000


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
    out.mkdir()
    (out / MANIFEST).write_bytes(to_json({"format": FORMAT, "name": spec.name, "spec": spec.model_dump(mode="json")}))
    rng = np.random.default_rng(0)
    updates = np.linspace(UPDATES / EPISODES, UPDATES, EPISODES).astype(int)
    starts = [f"{update}," for update in updates]
    steps = [f"{4 * update}\n" for update in updates]
    ends = [f"{value}.0,{value}," for value in range(1000)]
    for (order, config), seed in itertools.product(enumerate(grid(spec)), range(SEEDS)):
        folder = out / run_folder(config_id(config), seed)
        folder.mkdir(parents=True)
        if not seed:
            (folder.parent / "trial.json").write_bytes(to_json({"settings": config.settings, "order": order, "code": {}}))
        ceiling = max(150 - 90 * (np.log10(config.lr) + 3) ** 2 + sum(config.layers) / 5 + rng.normal(0, 15), 0)
        curve = 15 + ceiling * (1 - np.exp(-updates * config.lr / 30))
        returns = np.clip(curve * rng.lognormal(0, 0.3, EPISODES), 8, 999).astype(int).tolist()
        lines = {
            "episodes.csv": [
                start + ends[value] + step for start, value, step in zip(starts, returns, steps, strict=True)
            ],
            "metrics.csv": [
                f"{u},{q / 9:.5g},{q:.5g},0.05,0.001,{4 * u},300.0,5.0,5\n"
                for u, q in zip(updates[::20], curve[::20], strict=True)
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
        }
        record |= {
            "score": float(np.mean(returns[EPISODES // 2 :])),
            "logs": {n: checksum(c) for n, c in files.items()},
        }
        record |= {"provenance": {"revision": 1, "code": {}, "versions": versions()}}
        (folder / "run.json").write_bytes(to_json(record | {"error": None}))


def measure(command: str, what: str, directory: Path, page: Path) -> list[str]:
    arguments = [sys.executable, "-m", "qsweep", command, str(directory), *["--out", str(page)] * (command == "report")]
    start = time.perf_counter()
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise SystemExit(f"qsweep {command} failed on {what}")
    size = f"{page.stat().st_size / 1e6:.1f}" if command == "report" else ""
    cpu = usage.ru_utime + usage.ru_stime
    return [f"`{command}`, {what}", f"{seconds:.2f}", f"{cpu:.2f}", f"{usage.ru_maxrss / 1024:.0f}", size]


def main(authors: Annotated[Path | None, typer.Option(help="Ge and Ouyang's data/grid_search_v1_10k.")] = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        small, large, page = Path(scratch, "small"), Path(scratch, "large"), Path(scratch, "report.html")
        write_sweep(small, 1000)
        write_sweep(large, 10_000)
        inputs = {"the 285 runs of the paper's grid 1": authors} if authors else {}
        inputs |= {"1,000 runs of 2,000 episodes": small, "10,000 runs of 2,000 episodes": large}
        jobs = itertools.product(("table", "glm", "report"), inputs.items())
        rows = (measure(command, what, directory, page) for command, (what, directory) in jobs)
        print_table(["Command", "Seconds", "CPU seconds", "Memory, MB", "File, MB"], rows)
    print(hardware("numpy", "pyarrow", "statsmodels", "matplotlib"))


if __name__ == "__main__":
    typer.run(main)
