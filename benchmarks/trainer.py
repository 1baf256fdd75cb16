"""What `trainer:` costs over calling the function: python -m benchmarks.trainer

Both sides train the same seeds of examples/ppo.py, in turns, and are timed by CPU time. The plain calls are made in
this process after its imports. The sweep is charged for everything: the driver, the template and its imports.
"""

import argparse
import resource
import sys
import tempfile
import time
from pathlib import Path

from qsweep.rl.own_trainer import import_trainer
from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.spec.schema import Spec, load_spec
from qsweep.sweeps.store.directory import Directory
from qsweep.sweeps.worker.training import limit_threads

EXAMPLES = Path(__file__).parent.parent / "examples"
REPORTS = 20_000


def chatter(params: dict, seed: int, report) -> None:
    for step in range(1, params["steps"] + 1):
        report(step=step, score=step, loss=0.5)


def called(spec: Spec) -> tuple[float, list[float]]:
    """CPU seconds, and each seed's last score."""
    config, scores = spec.config({}), {}
    train, started = import_trainer(config.trainer), time.process_time()
    for seed in spec.seeds:
        train(config.trainer_params, seed, lambda step, score, seed=seed, **_: scores.update({seed: score}))
    return time.process_time() - started, list(scores.values())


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
    parser.add_argument("--steps", type=int, default=230_000, help="of one run; about 30 s")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    limit_threads(1)
    sys.path.append(str(EXAMPLES))
    params = {"n_steps": 128, "batch_size": 256, "gamma": 0.9, "learning_rate": 0.002}

    def ppo(steps: int, seeds: int) -> Spec:
        base = {"trainer": "ppo:train", "env": "Pendulum-v1", "steps": steps, "params": params}
        return load_spec({"base": base, "seeds": seeds})

    called(ppo(9 * 1024, 1))  # loads what is loaded late
    plain, expected = called(spec := ppo(options.steps, options.seeds))
    seeds, others, scores = swept(spec)
    assert scores == expected, "the two sides did different work"
    print(f"{options.seeds} runs called: {plain:.1f} s")
    print(f"swept: {seeds:.1f} s in the seeds and {others:.2f} s in all else, {(seeds + others) / plain - 1:+.1%}")

    def chatty(steps: int, seeds: int) -> float:
        base = {"trainer": "benchmarks.trainer:chatter", "steps": steps}
        return sum(swept(load_spec({"base": base, "seeds": seeds}))[:2])

    least = chatty(1, 1)
    print(f"one more seed: {1000 * (chatty(1, 51) - least) / 50:.0f} ms")
    print(f"one more report of two numbers: {1e6 * (chatty(REPORTS, 1) - least) / REPORTS:.0f} µs")


if __name__ == "__main__":
    main()
