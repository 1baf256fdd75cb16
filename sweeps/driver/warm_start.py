"""A warm start: the best configurations of earlier sweeps, as points of this one's space."""

from collections import defaultdict
from collections.abc import Iterator

from qsweep.sweeps.search import ranking
from qsweep.sweeps.search.state import Rules, TrialState
from qsweep.sweeps.spec.dimensions import Range, contains, identity
from qsweep.sweeps.spec.nested import value_of
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.space import Point, dimensions, origin
from qsweep.sweeps.spec.variants import varies
from qsweep.sweeps.store.directory import Directory
from qsweep.sweeps.store.records import TrialRecord

_TAKEN = 5  # of an earlier sweep's configurations, for each environment


def with_starts(spec: Spec) -> Spec:
    """With points in place of each sweep under `search.start`, so that it needs those directories no more."""
    if all(isinstance(start, dict) for start in spec.search.start):
        return spec
    points = [point for own in spec.search.start for point in ([own] if isinstance(own, dict) else _points(spec, own))]
    return spec.with_search(start=list({identity(point): point for point in points}.values()))


def _points(spec: Spec, location: str) -> Iterator[Point]:
    """For a game that the earlier sweep did not play, the best configuration of each that it did."""
    beside = spec.beside / location
    try:
        best = _best(Directory(beside if beside.exists() else location))
    except ValueError as error:
        raise ValueError(f"search.start: {error}") from None
    for env in spec.envs:
        for record in best.get(env) or [own[0] for own in best.values()][:_TAKEN]:
            variants = spec.variants_of(env)
            for variant in [record.variant] if record.variant in variants else variants:
                yield origin(env, variant) | dict(_values(spec, variant, record))


def _best(directory: Directory) -> dict[str, list[TrialRecord]]:
    """By their tuning scores alone, since this sweep will confirm on the same fresh seeds."""
    rules = Rules.of(directory.manifest()["spec"])
    by_env: dict[str, dict[TrialState, TrialRecord]] = defaultdict(dict)
    for record in directory.trials():
        by_env[str(record.settings.get("env"))][record.state(rules)] = record
    best = {env: [own[trial] for trial in ranking.by_search(own)[:_TAKEN]] for env, own in by_env.items()}
    if not any(best.values()):
        raise ValueError(f"{directory.storage.location} has no configuration that finished")
    return {env: own for env, own in best.items() if own}


def _values(spec: Spec, variant: str | None, record: TrialRecord) -> Iterator[tuple[str, object]]:
    """Only what the space has, so that a directory can never name code to run."""
    for name, values in dimensions(spec, variant).items():
        value = value_of(record.settings, name)
        if isinstance(values, Range) and isinstance(value, int | float):
            yield name, min(max(round(value) if values.whole else value, values.low), values.high)
        elif varies(values) and value is not None and contains(values, value):
            yield name, value
