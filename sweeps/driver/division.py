"""How a trial's unfinished seeds are divided into jobs."""

import hashlib
import itertools
import math
import re

from qsweep.rl.config import Config
from qsweep.rl.footprint import trial_bytes
from qsweep.rl.games.catalog import basis_settings
from qsweep.sweeps.driver.trial import FINAL, TrialState
from qsweep.sweeps.search.asha import rungs
from qsweep.sweeps.spec.dimensions import identity
from qsweep.sweeps.spec.labels import varied
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.store.directory import FIRST_CONFIRM_SEED
from qsweep.sweeps.worker.job import Job

SMALL_BYTES = 1 << 30


def basis_id(config: Config) -> str | None:
    settings = basis_settings(config)
    return hashlib.sha256(identity(settings).encode()).hexdigest()[:10] if settings else None


def confirm_seeds(spec: Spec) -> range:
    return range(FIRST_CONFIRM_SEED, FIRST_CONFIRM_SEED + (spec.confirm.seeds if spec.confirm else 0))


def unfinished(spec: Spec, trial: TrialState, seeds: range) -> list[int]:
    """Those of `seeds` that have still to run. A trial that ASHA has stopped gains none when a sweep does."""
    stopped = spec.scheduler and not seeds.start and (trial.was_cut() or _stopped_by_divergence(trial, seeds))
    return [seed for seed in seeds if trial.status(seed) not in FINAL and (seed in trial.runs or not stopped)]


def _stopped_by_divergence(trial: TrialState, seeds: range) -> bool:
    statuses = set(map(trial.status, seeds))
    return "diverged" in statuses and "finished" not in statuses


def stack_size(spec: Spec, config: Config, seeds: int) -> int:
    """How many seeds may share a job: those of the search, or more while they stay small."""
    while seeds > spec.seeds and trial_bytes(config, seeds) > SMALL_BYTES:
        seeds = max(spec.seeds, math.ceil(seeds / 2))
    return seeds


def divide(spec: Spec, trial: TrialState, seeds: range, checkpoints: list[str], cores: int) -> list[Job]:
    """Jobs for the unfinished among `seeds`, over as many `cores`. `checkpoints` names the trial's saved groups."""
    config, wanted = trial.config, unfinished(spec, trial, seeds)
    if not wanted:
        return []
    judged = bool(spec.scheduler) and config.kind.learns and not seeds.start
    judged = judged and "finished" not in map(trial.status, seeds)
    if judged:
        groups = [range(max(seed for seed in seeds if seed in wanted or seed in trial.runs) + 1)]
    else:
        groups, rest = [], set(wanted)
        for match in filter(None, (re.fullmatch(r"(\d{1,5})-(\d{1,5})", name) for name in checkpoints)):
            group = range(int(match[1]), int(match[2]) + 1)
            if rest.intersection(group) and all(seed in rest or trial.status(seed) in FINAL for seed in group):
                groups.append(group)
                rest.difference_update(group)
        if rest:
            parts = max(cores - len(groups), math.ceil(len(rest) / stack_size(spec, config, len(rest))))
            groups += _split(sorted(rest), min(parts, len(rest)))
    return [
        Job(
            trial.id,
            config,
            group,
            ended=frozenset(group).difference(wanted),
            resumed=any(seed in trial.runs for seed in group),
            judged=judged,
            rungs=tuple(rungs(spec.scheduler.grace, spec.scheduler.reduction, config.budget))
            if judged and spec.scheduler
            else (),
            basis=basis_id(config),
            varied={"env": config.env} | varied(spec, config.settings),
        )
        for group in groups
    ]


def _split(seeds: list[int], parts: int) -> list[range]:
    """Near-equal ranges, also cut wherever a seed is missing."""
    stretches = itertools.groupby(enumerate(seeds), lambda at: (at[0] * parts // len(seeds), at[1] - at[0]))
    return [range(members[0][1], members[-1][1] + 1) for members in (list(group) for _, group in stretches)]
