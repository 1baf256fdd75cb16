"""The space of a spec, and its variants: named sets of settings, each of which is crossed with that space."""

import re
from collections.abc import Mapping
from typing import Any

from qsweep.sweeps.spec.dimensions import Dimension, Range, dimension, takes_sizes
from qsweep.sweeps.spec.nested import MAPPINGS

Space = dict[str, Dimension]

VARIANT = "variant"
"""The key by which a point names its variant."""
_MOST_VARIANTS = 1000


def read_space(written: Any) -> Space:
    if not isinstance(written, Mapping):
        raise ValueError("must map settings to lists or ranges, such as lr: [0.001, 0.01]")
    return {name: dimension(name, values) for name, values in flattened(written).items()}


def flattened(written: Mapping[str, Any]) -> dict[str, Any]:
    """With `params: {alpha: 1}` as `params.alpha: 1`."""
    flat: dict[str, Any] = {}
    for name, values in written.items():
        parts = name in MAPPINGS and isinstance(values, Mapping)
        flat |= {f"{name}.{key}": own for key, own in values.items()} if parts else {name: values}
    return flat


def written_space(space: Space) -> dict[str, Any]:
    return {name: {d.kind: [d.low, d.high]} if isinstance(d, Range) else d for name, d in space.items()}


def read_variants(written: Any) -> dict[str, Space]:
    if not isinstance(written, Mapping) or not all(isinstance(own, Mapping | None) for own in written.values()):
        raise ValueError("must map names to settings, such as {baseline: {}, slow: {lr: 1e-4}}")
    if len(written) > _MOST_VARIANTS:
        raise ValueError(f"{len(written):,} variants are over the limit of {_MOST_VARIANTS:,}")
    variants = {}
    for name, settings in written.items():
        if not (isinstance(name, str) and re.fullmatch(r"\w[\w +.-]{0,59}", name)):
            raise ValueError(f"the name {str(name)[:60]!r} must be at most 60 letters, digits, spaces and _.+-")
        try:
            variants[name] = read_space({key: _alternatives(key, own) for key, own in (settings or {}).items()})
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return variants


def written_variants(variants: dict[str, Space]) -> dict[str, Any]:
    return {name: written_space(space) for name, space in variants.items()}


def varies(values: Dimension) -> bool:
    return isinstance(values, Range) or len(values) > 1


def _alternatives(name: str, written: Any) -> Any:
    """A variant mixes fixed settings with swept ones, so a list may stand for one value or for several."""
    if not isinstance(written, list | tuple):
        return written
    if takes_sizes(name) and len(written) > 1 and all(isinstance(size, int) for size in written):
        one, several = "-".join(map(str, written)), [[size] for size in written]
        raise ValueError(f"{name}: {list(written)} is ambiguous. Write {one} for one value, or {several} for several")
    is_one = name == "wrappers" and not any(isinstance(item, list | tuple) for item in written)
    return [written] if is_one or (takes_sizes(name) and not written) else written
