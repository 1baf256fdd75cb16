"""A program that trains configurations for a moment each, and prints the seconds that one seed's step takes.

Each line has the seconds of CPU, and those by the clock.
"""

import math
import os
import pickle
import sys
import time
from contextlib import closing

from qsweep.rl.config import Config
from qsweep.sweeps.worker.failures import one_line
from qsweep.sweeps.worker.job import Job
from qsweep.sweeps.worker.own_training import SeedRun
from qsweep.sweeps.worker.seed_process import Launcher
from qsweep.sweeps.worker.training import limit_threads, starter

_SECONDS_EACH = 0.4
_SECONDS_IN_ALL = 20.0
_TRAINER_SECONDS = 2.0  # of CPU, after which its next report ends the timing


def seconds_a_step(config: Config, seeds: int) -> tuple[float, float]:
    from qsweep.rl.sampling import fit_basis

    basis = fit_basis(config) if config.kind.uses_pca else None
    # Learning starts at once, and no test phase falls in the moment that is timed.
    timed = Config.from_settings(config.settings | {"learning_starts": 0, "eval_every": 0})
    run = starter(1)(timed, range(seeds), basis)
    try:
        while not (run.counts(0)[0] or run.done):  # up to the first update, which may have to be compiled
            run.advance(timed.budget, seconds=0)
        before, cpu, wall = run.counts(0)[1], time.process_time(), time.monotonic()
        run.advance(timed.budget, _SECONDS_EACH)
        steps = max(1, run.counts(0)[1] - before) * seeds
        return (time.process_time() - cpu) / steps, (time.monotonic() - wall) / steps
    finally:
        run.close()


def trainer_seconds_a_step(config: Config, launcher: Launcher, deadline: float) -> float:
    """NaN if it has not reported a step by the deadline, or has no budget and has not returned."""
    run = SeedRun(Job("", config, range(1), frozenset(), False, False, (), None, {}, {}), 0, "evaluation")
    try:
        while run.status == "running" and time.monotonic() < deadline:
            run.advance(launcher, math.inf, time.monotonic() + 0.1)
            if config.steps and run.step and run.cpu_seconds > _TRAINER_SECONDS:
                break
    finally:
        run.close()
    if run.status == "failed":
        sys.exit(" ".join(str(run.error).split()))
    if run.status == "finished":
        return run.cpu_seconds / config.budget
    return run.cpu_seconds / run.step if config.steps and run.step else math.nan


def main() -> None:
    setup, configurations, seeds = pickle.load(sys.stdin.buffer)  # from the process that started this one
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a game prints is no answer
    limit_threads(1)
    deadline = time.monotonic() + _SECONDS_IN_ALL
    try:
        with closing(Launcher(setup.apply())) as launcher:
            for config in map(Config.from_settings, configurations):
                if config.trainer:
                    print(cost := trainer_seconds_a_step(config, launcher, deadline), cost, file=answers, flush=True)
                else:
                    print(*seconds_a_step(config, seeds), file=answers, flush=True)
                if time.monotonic() > deadline:
                    break
    except Exception as error:
        sys.exit(" ".join(one_line(error).split()))


if __name__ == "__main__":
    main()
