"""About how long a sweep will take, from a short timing in a process of its own, which alone loads torch."""

import math
import pickle
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

from qsweep.cluster.node.process import usable_cpus
from qsweep.rl.config import Config
from qsweep.sweeps.driver.estimate import Estimate
from qsweep.sweeps.spec.durations import written_duration
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.wording import counted
from qsweep.sweeps.worker.user_setup import UserSetup

_START_SECONDS = 5  # of a worker, and of Ray


class StepCost(NamedTuple):
    """The seconds that one seed's step takes."""

    cpu: float
    wall: float  # more on a busy machine, and with a game that waits


class Timing(NamedTuple):
    costs: list[StepCost]
    start: float  # the seconds that a sweep would lose before it trains, this timing included


def time_steps(configs: Sequence[Config], setup: UserSetup, seeds: int) -> Timing:
    """Those that the timing had no time for get the mean of the others."""
    request = pickle.dumps((setup, [config.settings for config in configs], seeds))
    command = [sys.executable, "-P", "-m", "qsweep.sweeps.worker.timing"]
    started = time.monotonic()
    timed = subprocess.run(command, input=request, capture_output=True, check=False)
    if timed.returncode:
        cause = timed.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ValueError(f"a short trial run failed: {cause}")
    costs = [StepCost(*map(float, line.split())) for line in timed.stdout.splitlines()]
    costs += [StepCost(*map(statistics.fmean, zip(*costs, strict=True)))] * (len(configs) - len(costs))
    # A worker loads the same libraries, which takes longer on a busy machine.
    waited = time.monotonic() - started
    return Timing(costs, waited + max(_START_SECONDS, waited))


def check_time(work: Estimate, setup: UserSetup, cores: int | None, here: bool) -> None:
    """Refuse a time limit in which not even one configuration of each game can be trained and confirmed."""
    spec, examples = work.spec, {config.env: config for config in reversed(work.kinds.values())}
    configs = [config for config in examples.values() if config.kind.learns and (config.steps or not config.trainer)]
    if not (spec.time and configs):
        return
    costs, start = time_steps(configs, setup, min(spec.first_seeds, 5))
    runs = [cost.wall * config.total_steps for config, cost in zip(configs, costs, strict=True)]
    if (least := start + least_seconds(spec, runs, cores, here)) > spec.time:
        raise ValueError(
            f"{written_duration(spec.time)} is too little time for an answer. One run takes about "
            f"{_rounded(max(runs))} here, so to train{' and confirm' * bool(spec.confirm)} even one configuration "
            f"takes {_rounded(least)}. Give it more time, or lower steps or seeds"
        )


def least_seconds(spec: Spec, runs: Sequence[float], cores: int | None, here: bool) -> float:
    """For one configuration on each game, given the seconds of one run of each. A cluster may have any size."""
    slots = (cores or usable_cores(spec)) if here else math.inf
    phases = [spec.first_seeds, *([spec.confirm.seeds] if spec.confirm else [])]
    return sum(max(max(runs), sum(runs) * seeds / slots) for seeds in phases)


def usable_cores(spec: Spec) -> int:
    """How many of its trials this machine can train at once."""
    return max(1, usable_cpus() // spec.resources.cpus)


def duration(work: Estimate, setup: UserSetup, cores: int | None, here: bool, is_timed: bool = False) -> str | None:
    """In words, or None if nothing that learns is left to train. `cores` is by default all that this process has."""
    spec = work.spec
    if spec.time:
        if not (work.done or is_timed):
            check_time(work, setup, cores, here)
        return f"{'' if spec.is_open_ended else 'at most '}{written_duration(spec.time)} in all"
    if not (steps := +(work.steps + work.confirm_steps)):
        return None
    order = [kind for kind, _ in steps.most_common()]
    costs = time_steps([work.kinds[kind] for kind in order], setup, min(spec.first_seeds, 5)).costs
    seconds = sum(steps[kind] * cost.cpu for kind, cost in zip(order, costs, strict=True))
    if math.isnan(seconds):
        return "unknown, as the trainer did not get far enough in a short trial run"
    about = "at most about" if spec.scheduler or spec.search.samples else "about"
    if not here:
        return f"{about} {_rounded(seconds)} of one core like this machine's"
    cores = cores or max(1, min(usable_cores(spec), work.runs))
    return f"{about} {_rounded(seconds / cores + _START_SECONDS)} on {counted(cores, 'core')}"


def _rounded(seconds: float) -> str:
    for unit, size in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return counted(round(seconds / size), unit)
    return counted(math.ceil(seconds) if seconds < 5 else 5 * math.ceil(seconds / 5), "second")
