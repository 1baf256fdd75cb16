"""Whether a spec repeats or extends the sweep that a directory holds."""

import reprlib
from collections import Counter
from typing import Any

from qsweep.sweeps.driver.history import point_of, stored_config, variant_of
from qsweep.sweeps.spec.dimensions import Dimension, Range, contains, identity
from qsweep.sweeps.spec.nested import MAPPINGS, is_part, value_of, with_part
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.seeds import written_seeds
from qsweep.sweeps.spec.space import config_id, dimensions, probes
from qsweep.sweeps.store.records import TrialRecord
from qsweep.sweeps.wording import counted


def difference(held: Spec, spec: Spec, trials: list[TrialRecord]) -> str | None:
    """The first thing that `held`, whose trials these are, has and `spec` lacks."""
    if not set(held.recipes) <= set(spec.recipes):
        return f"there, recipe is {', '.join(held.recipes)}"
    for variant in held.spaces:
        if variant and variant not in spec.variants:
            return f"it has the variant {variant}"
        found = [_in_settings(held.narrowed(variant), spec.narrowed(own)) for own in _successors(variant, spec)]
        if all(found):
            return f"in the variant {variant} {found[0]}" if variant else found[0]
    return _in_search(held, spec) or next(filter(None, (_in_trial(spec, trial) for trial in trials)), None)


def lacks_samples(held: Spec, spec: Spec, trials: list[TrialRecord]) -> bool:
    """Whether the space has grown where a sampled search has no sample left to try it with."""
    drawn = Counter((trial.settings.get("env"), variant_of(spec, trial)) for trial in trials)
    spent = {variant for (_, variant), count in drawn.items() if 0 < spec.most_samples <= count}
    return any(
        _has_grown(held.narrowed(variant if held.variants else None), spec.narrowed(variant)) for variant in spent
    )


def searches_more(held: Spec, spec: Spec) -> bool:
    """Whether `spec`, which repeats or extends `held`, has more to try."""

    def extent(own: Spec) -> object:
        return own.model_dump(mode="json", include={"space", "variants", "seeds"}), own.search.samples

    return extent(held) != extent(spec)


def _successors(variant: str | None, spec: Spec) -> list[str | None]:
    """A sweep without variants may go on as any one of them."""
    return [variant] if variant else list(spec.spaces)


def _has_grown(held: Spec, spec: Spec) -> bool:
    before = dimensions(held)
    return any(
        not _covers(before.get(name) or _values(held, name, spec), own) for name, own in dimensions(spec).items()
    )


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
    # A scheduler compares trials on their first seeds, so those must stay the first.
    if not set(held.seeds) <= set(spec.seeds[: len(held.seeds)] if held.scheduler else spec.seeds):
        seeds = written_seeds(held.seeds)
        had = counted(seeds, "seed") if isinstance(seeds, int) else f"the seeds {reprlib.repr(seeds)}"
        return f"it has {had}" + ", and under a scheduler only higher ones can be added" * bool(held.scheduler)
    if (held.search.samples or 0) > spec.most_samples:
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
    stored, variant = stored_config(spec, trial), variant_of(spec, trial)
    if variant not in spec.spaces:
        return f"its trial {trial.id} is in none of the variants"
    try:
        config = spec.config(point_of(spec, variant, stored))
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
        return all(contains(wide, end) for end in ends)
    return not isinstance(narrow, Range) and set(map(identity, narrow)) <= set(map(identity, wide))


def _shown(value: Any) -> str:
    return "not set" if value is None else str(value)
