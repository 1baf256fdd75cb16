"""Whether a spec repeats or extends the sweep that a directory holds."""

from collections import Counter
from typing import Any

from qsweep.sweeps.driver.history import stored_config
from qsweep.sweeps.spec.dimensions import Dimension, Range, identity
from qsweep.sweeps.spec.nested import MAPPINGS, is_part, value_of, with_part
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.space import config_id, dimensions, probes
from qsweep.sweeps.store.records import TrialRecord


def difference(held: Spec, spec: Spec, trials: list[TrialRecord]) -> str | None:
    """The first thing that `held`, whose trials these are, has and `spec` lacks."""
    if not set(held.recipes) <= set(spec.recipes):
        return f"there, recipe is {', '.join(held.recipes)}"
    return (
        _in_settings(held, spec)
        or _in_search(held, spec)
        or next(filter(None, (_in_trial(spec, t) for t in trials)), None)
    )


def lacks_samples(held: Spec, spec: Spec, trials: list[TrialRecord]) -> bool:
    """Whether the space has grown where a sampled search has no sample left to try it with."""
    before, drawn = dimensions(held), Counter(trial.settings.get("env") for trial in trials)
    grown = any(
        not _covers(before.get(name) or _values(held, name, spec), values) for name, values in dimensions(spec).items()
    )
    return grown and bool(spec.search.samples) and max(drawn.values(), default=0) >= (spec.search.samples or 0)


def _in_settings(held: Spec, spec: Spec) -> str | None:
    for name in {**held.base, **held.space, **spec.base, **spec.space}:
        if name == "device" and name not in held.space and name not in spec.space:
            continue  # a sweep may move between a GPU and a CPU
        if name == "device" and (name in held.space) != (name in spec.space):
            return "only one of the two sweeps the device"
        if not _covers(_values(spec, name, held), had := _values(held, name, spec)):
            shown = f"{had.kind} [{had.low}, {had.high}]" if isinstance(had, Range) else ", ".join(map(_shown, had))
            return f"there, {name} is {shown}"
    return None


def _in_search(held: Spec, spec: Spec) -> str | None:
    if held.seeds > spec.seeds:
        return f"it has {held.seeds} seeds"
    if (held.search.samples or 0) > (spec.search.samples or 0):
        return f"it has {held.search.samples} samples"
    if (held.search.method, held.search.seed) != (spec.search.method, spec.search.seed):
        return f"its search is {held.search.method}, with seed {held.search.seed}"
    for section in ("scheduler", "objective"):
        had, has = (
            own and own.model_dump(exclude_none=True) for own in (getattr(held, section), getattr(spec, section))
        )
        if had != has:
            return f"its {section} is {had or 'none'}"
    return None


def _in_trial(spec: Spec, trial: TrialRecord) -> str | None:
    """A setting that neither spec names can differ too, where its default follows others or has changed."""
    stored = stored_config(spec, trial)
    point = {}
    for name, values in spec.space.items():
        unset = values.low if isinstance(values, Range) else None if None in values else values[0]
        point[name] = unset if (value := value_of(stored.settings, name)) is None else value
    try:
        config = spec.config(point)
    except ValueError as error:
        return f"its trial {trial.id} is impossible here: {error}"
    if config_id(config) == config_id(stored):
        return None
    name = next(name for name, value in stored.settings.items() if name != "device" and value != config.settings[name])
    return f"there, {name} is {_shown(stored.settings[name])}"


def _values(spec: Spec, name: str, other: Spec) -> Dimension:
    """Those of a setting. Its parts that either spec sweeps are left out, being compared by their own names."""
    if name in spec.space or name in spec.base:
        values = spec.space.get(name) or [spec.base[name]]
    else:  # some defaults depend on the game or the model
        found = (value_of(config.settings, name) if is_part(name) else getattr(config, name) for config in probes(spec))
        values = list({identity(value): value for value in found}.values())
    for part in [*spec.space, *other.space]:
        if part.startswith(f"{name}.") and isinstance(values, list):
            values = [with_part({name: value}, part).get(name, {} if name in MAPPINGS else ()) for value in values]
    return values


def _covers(wide: Dimension, narrow: Dimension) -> bool:
    if isinstance(wide, Range):
        ends = [narrow.low, narrow.high] if isinstance(narrow, Range) else narrow
        return all(isinstance(end, int | float) and wide.low <= end <= wide.high for end in ends)
    return not isinstance(narrow, Range) and set(map(identity, narrow)) <= set(map(identity, wide))


def _shown(value: Any) -> str:
    return "not set" if value is None else str(value)
