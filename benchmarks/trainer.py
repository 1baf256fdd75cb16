"""What `trainer:` costs over calling the function: python -m benchmarks.trainer

Both sides train the same seeds of examples/ppo.py, at the same time on one core, and are timed by CPU time. Each loads
the trainer's libraries once. The sweep is charged for everything else too: the driver, the template and the seeds.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

from benchmarks.machine import pin
from qsweep.rl.own_trainer import import_trainer
from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.spec.schema import Spec, load_spec
from qsweep.sweeps.store.directory import Directory

EXAMPLES = Path(__file__).parent.parent / "examples"
REPORTS = 20_000


def chatter(params: dict, seed: int, report) -> None:
    for step in range(1, params["steps"] + 1):
        report(step=step, score=step, loss=0.5)


def ppo(steps: int, seeds: int) -> Spec:
    params = {"n_steps": 128, "batch_size": 256, "gamma": 0.9, "learning_rate": 0.002}
    base = {"trainer": "ppo:train", "env": "Pendulum-v1", "steps": steps, "params": params}
    return load_spec({"base": base, "seeds": seeds})


def called(steps: int, seeds: int) -> tuple[float, float, list[float]]:
    """CPU seconds of the imports and of the calls, and each seed's last score."""
    config, scores, began = ppo(steps, seeds).config({}), {}, time.process_time()
    train = import_trainer(config.trainer)
    import_module("torch._dynamo")  # which the first optimizer would load
    started = time.process_time()
    for seed in range(seeds):
        train(config.trainer_params, seed, lambda step, score, seed=seed, **_: scores.update({seed: score}))
    return started - began, time.process_time() - started, list(scores.values())


def swept(spec: Spec) -> tuple[float, float, list[float]]:
    """CPU seconds of the seeds' own processes and of all else, and each seed's score."""

    def own() -> float:  # the template is among the children. The seeds are not, since it does not wait for them
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    with tempfile.TemporaryDirectory() as out:
        started = own()
        run_in_process(spec, out, quiet=True)
        others, runs = own() - started, Directory(out).trials()[0].runs.values()
    return sum(run["cpu_seconds"] for run in runs), others, [run["score"] for run in runs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=180_000, help="of one run; about 30 s")
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    pin(1)
    sys.path.append(str(EXAMPLES))
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        calls = pool.submit(called, options.steps, options.seeds)
        seeds, others, scores = swept(ppo(options.steps, options.seeds))
        imports, plain, expected = calls.result()
    assert scores == expected, "the two sides did different work"
    print(f"{options.seeds} runs called: {plain:.1f} s, and {imports:.1f} s of imports")
    print(f"swept: {seeds:.1f} s in the seeds, and {others:.1f} s in all else")
    print(f"in all {(seeds + others) / (plain + imports) - 1:+.1%}; in the seeds alone {seeds / plain - 1:+.1%}")

    def chatty(steps: int) -> float:
        base = {"trainer": "benchmarks.trainer:chatter", "steps": steps}
        return sum(swept(load_spec({"base": base, "seeds": 1}))[:2])

    print(f"one more report of two numbers: {1e6 * (chatty(REPORTS) - chatty(1)) / REPORTS:.0f} µs")


if __name__ == "__main__":
    main()
