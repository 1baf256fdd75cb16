"""How a trial's unfinished seeds are divided into jobs."""

import hashlib
import itertools
import math
import re

from qsweep.rl.config import Config
from qsweep.rl.footprint import trial_bytes
from qsweep.rl.games.catalog import basis_settings
from qsweep.sweeps.search.asha import rungs
from qsweep.sweeps.search.state import Phase
from qsweep.sweeps.search.trial import Trial
from qsweep.sweeps.spec.dimensions import identity
from qsweep.sweeps.spec.labels import varied
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.store.directory import group_name
from qsweep.sweeps.worker.job import Job

SMALL_BYTES = 1 << 30


def basis_id(config: Config) -> str | None:
    settings = basis_settings(config)
    return hashlib.sha256(identity(settings).encode()).hexdigest()[:10] if settings else None


def stack_size(spec: Spec, config: Config, seeds: int) -> int:
    """How many seeds may share a job: those of the search, or more while they stay small."""
    while seeds > spec.first_seeds and trial_bytes(config, seeds) > SMALL_BYTES:
        seeds = max(spec.first_seeds, math.ceil(seeds / 2))
    return seeds


def divide(spec: Spec, trial: Trial, phase: Phase, cores: int, code: dict[str, str]) -> list[Job]:
    """Jobs for the unfinished seeds of that phase, over as many `cores`."""
    config, runs, wanted = trial.config, trial.runs_of(phase), trial.unfinished(phase)
    judged = bool(spec.asha) and config.kind.learns and phase == "search"
    judged = judged and not any(run.status in ("finished", "empty") for run in runs.values())
    if judged:
        groups = [sorted(runs)]
    elif config.trainer:  # its seeds gain nothing from each other's company
        groups = [[seed] for seed in wanted]
    else:
        groups, rest = [], set(wanted)
        for match in filter(
            None, (re.fullmatch(r"(\d{1,6})-(\d{1,6})(-\w+)?", name) for name in trial.checkpoints or ())
        ):
            # With gaps, they are either all the seeds between, or those that were left to train.
            between = sorted(seed for seed in runs if int(match[1]) <= seed <= int(match[2]))
            left = [seed for seed in between if seed in rest]
            group = left if left and group_name(left) == match[0] else between
            is_free = all(seed in rest or seed not in wanted for seed in group)
            if rest.intersection(group) and is_free and group_name(group) == match[0]:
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
            resumed=not trial.recorded.isdisjoint(group),
            judged=judged,
            rungs=tuple(rungs(spec.asha.grace, spec.asha.reduction, config.budget)) if judged and spec.asha else (),
            basis=basis_id(config),
            varied={"env": config.env} | varied(spec, config.settings, trial.variant),
            code=code,
        )
        for group in groups
    ]


def _split(seeds: list[int], parts: int) -> list[list[int]]:
    """Into near-equal groups."""
    ends = [math.ceil(part * len(seeds) / parts) for part in range(parts + 1)]
    return [seeds[start:end] for start, end in itertools.pairwise(ends)]
