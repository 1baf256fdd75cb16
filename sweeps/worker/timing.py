"""A program that trains configurations for a moment each, and prints the CPU seconds that one seed's step takes."""

import os
import pickle
import sys
import time

from qsweep.rl.config import Config
from qsweep.sweeps.worker.failures import one_line
from qsweep.sweeps.worker.training import limit_threads, starter

_SECONDS_EACH = 0.4
_SECONDS_IN_ALL = 20.0


def seconds_a_step(config: Config, seeds: int) -> float:
    from qsweep.rl.sampling import fit_basis

    basis = fit_basis(config) if config.kind.uses_pca else None
    # Learning starts at once, and no test phase falls in the moment that is timed.
    timed = Config.from_settings(config.settings | {"learning_starts": 0, "eval_every": 0})
    run = starter(1)(timed, range(seeds), basis)
    try:
        while not (run.counts(0)[0] or run.done):  # up to the first update, which may have to be compiled
            run.advance(timed.budget, seconds=0)
        before, started = run.counts(0)[1], time.process_time()
        run.advance(timed.budget, _SECONDS_EACH)
        return (time.process_time() - started) / max(1, run.counts(0)[1] - before) / seeds
    finally:
        run.close()


def main() -> None:
    setup, configurations, seeds = pickle.load(sys.stdin.buffer)  # from the process that started this one
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a game prints is no answer
    limit_threads(1)
    deadline = time.monotonic() + _SECONDS_IN_ALL
    try:
        setup.apply()
        for settings in configurations:
            print(seconds_a_step(Config.from_settings(settings), seeds), file=answers, flush=True)
            if time.monotonic() > deadline:
                break
    except Exception as error:
        sys.exit(" ".join(one_line(error).split()))


if __name__ == "__main__":
    main()
