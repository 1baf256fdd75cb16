"""A grid from command to table, beside the same grid written with Ray Tune and Stable-Baselines3."""

import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.commands import sweep
from benchmarks.machine import hardware, print_table
from qsweep.cluster.connect import connect
from qsweep.pca.basis import Basis
from qsweep.rl.config import Config
from qsweep.rl.sampling import fit_basis
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.spec.space import grid

_SEEDS = 3
_GRID = [
    "recipe=paper",
    "model=DQN-PCA",
    "env=cartpole,mountaincar,acrobot",
    "lr=0.001,0.0005",
    "gamma=0.97,0.99",
    "loss=huber,mse",
]


def whole_sweep(updates: int) -> None:
    settings = [*_GRID, f"updates={updates}"]
    configs = grid(load_spec({}, settings))
    with TemporaryDirectory() as scratch:
        sweep(Path(scratch, "warm"), [*_GRID[:2], "updates=1"], 1).wait()
        seconds = sweep(Path(scratch, "timed"), settings, _SEEDS).wait()
    # No swept setting changes the cost of an update, so two runs on each game stand for all.
    sample = list({config.env: config for config in configs}.values()) * 2
    busy = _peer_seconds(sample)
    runs = len(configs) * _SEEDS
    estimate = busy / len(sample) * runs / 2
    print_table(
        [f"{len(configs)} configurations, {_SEEDS} seeds, {updates:,} updates", "Seconds", "Ratio"],
        [["qsweep", f"{seconds:,.0f}", ""], ["Ray Tune and SB3", f"{estimate:,.0f}", f"{estimate / seconds:.1f}x"]],
    )
    print(hardware("ray", "stable-baselines3"))
    print(
        f"Ours is the whole command. The peer's figure is scaled up from {len(sample)} of its {runs} runs, made two at "
        "a time, and charges it nothing for starting Ray, for imports, for the PCA fit or for an idle core."
    )


def _peer_seconds(configs: list[Config]) -> float:
    bases = {config.env: fit_basis(config) for config in configs}

    def trial(point: dict[str, Any], bases: dict[str, Basis]) -> dict[str, float]:
        from benchmarks import peer

        config = configs[point["run"]]
        model, started = peer.dqn(config, bases[config.env], seed=point["run"]), time.perf_counter()
        peer.learn(model, config.updates)
        return {"seconds": time.perf_counter() - started}

    with redirect_stdout(sys.stderr), connect("local") as cluster:
        from ray import tune

        results = tune.Tuner(
            tune.with_parameters(trial, bases=bases),
            param_space={"run": tune.grid_search(range(len(configs)))},
            tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=2),
            run_config=tune.RunConfig(storage_path=str(cluster.scratch), verbose=0),
        ).fit()
        if results.errors:
            raise results.errors[0]
        return sum(result.metrics["seconds"] for result in results)
