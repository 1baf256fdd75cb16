"""ASHA against a full grid: the updates it uses, and whether its winner is as good.

python -m benchmarks.asha [--out runs/asha] [--real 1] [--orders 1000]

The grid and the real ASHA sweeps resume, so a second call only replays.
"""

import argparse
import random
import statistics
from functools import cache
from pathlib import Path

import numpy as np

from qsweep.analysis.results import load
from qsweep.sweeps.runner import run_sweep
from qsweep.sweeps.search.asha import replay
from qsweep.sweeps.search.objective import Logs, mean_over_seeds, score
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.store.directory import Directory, run_folder

UPDATES, SEEDS = 10_000, 3
GRID = {
    "name": "grid",
    "base": {"recipe": "paper", "model": "DQN-PCA", "updates": UPDATES, "pca_components": 48, "batch_size": 64},
    "space": {
        "env": ["CartPole-v0", "Acrobot-v1"],
        "lr": [0.0001, 0.0003, 0.001, 0.003],
        "layers": [[32], [128, 64]],
        "gamma": [0.9, 0.97, 0.99],
        "n_step": [1, 3],
    },
    "seeds": SEEDS,
}
# Grace and reduction. The first is also run for real.
SCHEDULES = [(1000, 3), (1000, 4), (500, 3), (2000, 3)]


class Curves:
    """One environment of the full grid."""

    def __init__(self, out: Path, env: str) -> None:
        table = load(out).table(top=0, where={"env": env})
        self.means = dict(zip(table["trial"], table["mean"], strict=True))
        self.best, self.low = table["mean"].iloc[0], table["ci_low"].iloc[0]
        self.trials = [trial for trial in Directory(out).trials() if trial.settings["env"] == env]
        self._runs = {trial.id: trial.runs for trial in self.trials}
        self._out = out
        self.score_at = cache(self._score_at)

    def _score_at(self, trial: str, updates: int) -> float | None:
        runs = self._runs[trial]
        if any(run["status"] == "diverged" and run["updates"] <= updates for run in runs.values()):
            return -np.inf
        files = [self._out / run_folder(trial, seed) / "episodes.csv" for seed in runs]
        logs = [np.loadtxt(file, delimiter=",", skiprows=1, ndmin=2) for file in files]
        return mean_over_seeds(score("second-half", Logs(log[:, :3]), updates) for log in logs)

    def outcome(self, order: int, grace: int, reduction: int) -> tuple[float, float]:
        """ASHA's share of the updates, and the score of its winner."""
        trials = [(trial.id, UPDATES) for trial in self.trials]
        random.Random(order).shuffle(trials)
        history = replay(trials, self.score_at, grace, reduction)
        reached = {trial: UPDATES if rungs[-1].passed else rungs[-1].position for trial, rungs in history.items()}
        finals = [self.score_at(trial, UPDATES) for trial, updates in reached.items() if updates == UPDATES]
        return sum(reached.values()) / (UPDATES * len(trials)), max(final for final in finals if final is not None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/asha"))
    parser.add_argument("--real", type=int, default=1, help="orders in which ASHA is run on Ray")
    parser.add_argument("--orders", type=int, default=1000, help="orders in which it is replayed")
    options = parser.parse_args()

    run_sweep(load_spec(GRID), grid := options.out / "grid")
    games = {env: Curves(grid, env) for env in load_spec(GRID).envs}
    for env, curves in games.items():
        inside = sum(mean >= curves.low for mean in curves.means.values())
        print(f"{env}: best {curves.best:.1f}, interval from {curves.low:.1f}, which {inside} of 48 reach")

    print("\n| Order | Game | Updates used | Winner | Within the interval |\n|---|---|---|---|---|")
    for order in range(options.real):
        scheduler = dict(zip(("grace", "reduction"), SCHEDULES[0], strict=True))
        out = options.out / f"order-{order}"
        run_sweep(load_spec(GRID | {"name": "asha", "search": {"seed": order}, "scheduler": scheduler}), out)
        for env, curves in games.items():
            trials = [trial for trial in Directory(out).trials() if trial.settings["env"] == env]
            used = sum(run["updates"] for trial in trials for run in trial.runs.values())
            mean = curves.means[Directory(out).winners()[env]["winner"]]
            share = used / (UPDATES * SEEDS * len(trials))
            print(f"| {order} | {env} | {share:.1%} | {mean:.1f} | {'yes' if mean >= curves.low else 'no'} |")

    print(
        "\n| Grace, reduction | Game | Updates used: mean, most | Over a third | Same winner | Outside the interval |"
    )
    print("|---|---|---|---|---|---|")
    for grace, reduction in SCHEDULES:
        for env, curves in games.items():
            shares, means = zip(*(curves.outcome(n, grace, reduction) for n in range(options.orders)), strict=True)
            over, outside = sum(share > 1 / 3 for share in shares), sum(mean < curves.low for mean in means)
            same = sum(np.isclose(means, curves.best))
            used = f"{statistics.fmean(shares):.1%}, {max(shares):.1%}"
            print(f"| {grace}, {reduction} | {env} | {used} | {over} | {same} | {outside} |")


if __name__ == "__main__":
    main()
