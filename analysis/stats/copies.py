"""Runs that are copies of each other: a setting that never came into play leaves a seed's run exactly as it was."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from qsweep.analysis.runs import Run


def originals(runs: Sequence[Run]) -> dict[Run, Run]:
    """For each run, the first one with its seed, its episodes and its score. That is itself, unless it is a copy.

    Episodes that another seed played too prove nothing: on MountainCar, every run that fails logs the same ones. Such
    runs are copies only if their losses and Q-values agree as well.
    """
    if len({run.digest for run in runs}) == len(runs):  # the usual case
        return dict(zip(runs, runs, strict=True))
    seeds = defaultdict(set)
    for run in runs:
        seeds[run.digest].add(run.seed)

    def identity(run: Run) -> Hashable:
        if run.digest is None or run.seed is None:
            return run
        metrics = (run.metrics or {}) if len(seeds[run.digest]) > 1 else {}
        return run.seed, run.digest, run.summary and run.summary.mean, metrics.get("loss"), metrics.get("sample_q")

    first: dict[Hashable, Run] = {}
    return {run: first.setdefault(identity(run), run) for run in runs}
