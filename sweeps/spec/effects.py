"""What a user typed that can have no effect, so that none of it is dropped in silence."""

from collections.abc import Collection, Sequence
from typing import Any

from qsweep.rl.config import Config
from qsweep.sweeps.spec.dimensions import identity
from qsweep.sweeps.spec.nested import value_of
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.space import LeftOut, Point, config_id
from qsweep.sweeps.spec.variants import VARIANT, varies

Corners = Sequence[tuple[Point, Config]]


def check_swept(spec: Spec, corners: Corners, held: Collection[str] = ()) -> None:
    """Refuse a swept setting that makes no difference anywhere, unless the directory already `held` it as such."""
    groups = _by_variant(corners)
    for name, values in spec.space.items():
        if name not in held and varies(values):
            reached = [own for variant, own in groups.items() if name not in spec.variants.get(variant or "", ())]
            if not reached and name != "env":
                raise ValueError(f"{name} is swept, but every variant sets it")
            if reached and all(_is_idle(name, own) for own in reached):
                raise ValueError(f"{name} is swept, but has no effect in any configuration: {_why(name, reached[0])}")
    first: dict[str, str] = {}
    for variant, space in spec.variants.items():
        for name, values in space.items():
            if varies(values) and _is_idle(name, groups[variant]):
                raise ValueError(f"{name} is swept in {variant}, but has no effect: {_why(name, groups[variant])}")
        owners = [first.setdefault(config_id(config, spec.swept), variant) for _, config in groups[variant]]
        if variant not in owners:
            why = [f". {note}" for note in _unused_in(variant, spec, groups[variant])]
            raise ValueError(f"the variant {variant} trains nothing that {owners[0]} does not{''.join(why[:1])}")


def unused(spec: Spec, corners: Corners) -> list[str]:
    """A sentence for each fixed setting that no configuration takes as it was typed."""
    fixed = spec.base | {name: values[0] for name, values in spec.space.items() if not varies(values)}
    replaced = [name for name in fixed if spec.variants and all(name in own for own in spec.variants.values())]
    notes = [f"{name} has no effect here: every variant sets it" for name in replaced]
    notes += _unused({name: value for name, value in fixed.items() if name not in replaced}, corners, "here")
    return notes + [
        note for variant, own in _by_variant(corners).items() if variant for note in _unused_in(variant, spec, own)
    ]


def left_out_remark(spec: Spec, left_out: LeftOut, corners: int) -> list[str]:
    """`corners` is the number of possible ones, and matters only to a sampled search."""
    if not left_out:
        return []
    if spec.search.method == "grid":
        which = f"{len(left_out):,} of the {spec.grid_size:,} combinations {'are' if left_out[1:] else 'is'} left out"
    else:
        which = f"Draws are left out at {len(left_out):,} of the {corners + len(left_out):,} corners that were checked"
    return [f"{which}, because the settings contradict each other. The first: {left_out[0][1]}"]


def _by_variant(corners: Corners) -> dict[str | None, list[tuple[Point, Config]]]:
    groups: dict[str | None, list[tuple[Point, Config]]] = {}
    for point, config in corners:
        groups.setdefault(point.get(VARIANT), []).append((point, config))
    return groups


def _is_idle(name: str, corners: Corners) -> bool:
    """Whether its values come to one. Those that were left out as contradictory do not count."""
    typed = {identity(point[name]) for point, _ in corners}
    return len(typed) > 1 and len({identity(value_of(config.settings, name)) for _, config in corners}) == 1


def _unused_in(variant: str, spec: Spec, corners: Corners) -> list[str]:
    fixed = {name: values[0] for name, values in spec.variants[variant].items() if not varies(values)}
    return _unused(fixed, corners, f"in {variant}")


def _unused(fixed: dict[str, Any], corners: Corners, where: str) -> list[str]:
    return [
        f"{name} has no effect {where}: {_why(name, corners)}"
        for name, value in fixed.items()
        if value not in (None, {}, ()) and not any(_takes(config, name, value) for _, config in corners)
    ]


def _takes(config: Config, name: str, value: Any) -> bool:
    own = value_of(config.settings, name)
    return own is not None and (name != "model" or own == value)


def _why(name: str, corners: Corners) -> str:
    config, parent = corners[0][1], name.partition(".")[0]
    if parent in config.inapplicable:
        return config.inapplicable[parent]
    if (value := value_of(config.settings, name)) is None:
        return f"{parent} does not list that wrapper" if parent == "wrappers" else "it is never set"
    return f"with the other settings as they are, {name} is always {value}"
