"""About how long a sweep will take, from a short timing in a process of its own, which alone loads torch."""

import math
import pickle
import subprocess
import sys

import psutil

from qsweep.sweeps.driver.estimate import Estimate
from qsweep.sweeps.wording import counted
from qsweep.sweeps.worker.user_setup import UserSetup

_START_SECONDS = 5  # of a worker, and of Ray


def duration(work: Estimate, setup: UserSetup, cores: int | None, here: bool) -> str | None:
    """In words, or None if nothing that learns is left to train. `cores` is by default all that this process has."""
    if not (steps := +(work.steps + work.confirm_steps)):
        return None
    spec = work.spec
    order = [kind for kind, _ in steps.most_common()]
    request = pickle.dumps((setup, [work.kinds[kind].settings for kind in order], min(len(spec.seeds), 5)))
    command = [sys.executable, "-P", "-m", "qsweep.sweeps.worker.timing"]
    timed = subprocess.run(command, input=request, capture_output=True, check=False)
    if timed.returncode:
        raise ValueError(
            f"a short trial run failed: {timed.stderr.decode(errors='replace').strip().rpartition(chr(10))[2]}"
        )
    costs = [float(cost) for cost in timed.stdout.split()]  # in seconds a step. Those that time ran out for are missing
    costs += [sum(costs) / len(costs)] * (len(order) - len(costs))
    seconds = sum(steps[kind] * cost for kind, cost in zip(order, costs, strict=True))
    if math.isnan(seconds):
        return "unknown, as the trainer did not get far enough in a short trial run"
    about = "at most about" if spec.scheduler or spec.search.samples else "about"
    if not here:
        return f"{about} {_rounded(seconds)} of one core like this machine's"
    cores = cores or max(1, min(_cores() // spec.resources.cpus, work.runs))
    return f"{about} {_rounded(seconds / cores + _START_SECONDS)} on {counted(cores, 'core')}"


def _cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1


def _rounded(seconds: float) -> str:
    for unit, size in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return counted(round(seconds / size), unit)
    return counted(5 * math.ceil(seconds / 5), "second")
