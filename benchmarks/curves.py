"""Record learning curves for `benchmarks.searches` to replay: `python -m benchmarks.curves --help`.

It is an ordinary random search over the space of `qsweep tune`, with every seed trained in full. So it can be stopped
at any time, goes on when it is called again, and takes more configurations later. The games take turns.
"""

from pathlib import Path
from typing import Annotated

import typer

from qsweep.rl.config import Config
from qsweep.sweeps.runner import run_in_process, run_sweep
from qsweep.sweeps.spec.schema import Spec, load_spec
from qsweep.sweeps.spec.tune_space import tune_space

STEPS = {"CartPole-v1": 50_000, "Acrobot-v1": 100_000, "MountainCar-v0": 120_000}
SHORT_STEPS = {"CartPole-v1": 10_000, "Acrobot-v1": 20_000, "MountainCar-v0": 15_000}
SHORT_SPACE = {"layers": [[64, 64]], "batch_size": [32, 64]}


def spec(configurations: int, seeds: int, short: bool) -> Spec:
    variants = {
        env: {"env": env, "steps": steps} | tune_space(Config(env=env, steps=steps)) | (SHORT_SPACE if short else {})
        for env, steps in (SHORT_STEPS if short else STEPS).items()
    }
    search = {"method": "random", "samples": configurations}
    return load_spec({"name": "curves", "variants": variants, "search": search, "seeds": seeds})


def main(
    out: Path = Path("runs/curves"),
    configurations: Annotated[int, typer.Option(help="For each game.")] = 200,
    seeds: int = 10,
    short: Annotated[bool, typer.Option(help="Short runs of small networks, at a twentieth of the cost.")] = False,
    ray: Annotated[bool, typer.Option(help="Use every core, or RAY_ADDRESS, and not this process alone.")] = True,
) -> None:
    """Train what the directory lacks."""
    (run_sweep if ray else run_in_process)(spec(configurations, seeds, short), out)


if __name__ == "__main__":
    typer.run(main)
