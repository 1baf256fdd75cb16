"""What a user typed that can have no effect, so that none of it is dropped in silence."""

from collections.abc import Collection, Sequence
from typing import Any

from qsweep.rl.config import Config
from qsweep.sweeps.spec.dimensions import Range, identity
from qsweep.sweeps.spec.nested import value_of
from qsweep.sweeps.spec.schema import Spec


def check_swept(spec: Spec, corners: Sequence[Config], held: Collection[str] = ()) -> None:
    """Refuse a swept setting that makes no difference anywhere, unless the directory already `held` it as such."""
    for name, values in spec.space.items():
        if name not in held and (isinstance(values, Range) or len(values) > 1):
            seen = {identity(value_of(config.settings, name)) for config in corners}
            if len(seen) == 1:
                raise ValueError(f"{name} is swept, but has no effect in any configuration: {_why(name, corners)}")


def unused(spec: Spec, corners: Sequence[Config]) -> list[str]:
    """A sentence for each fixed setting that no configuration takes as it was typed."""
    single = {name: values[0] for name, values in spec.space.items() if isinstance(values, list) and len(values) == 1}
    return [
        f"{name} has no effect here: {_why(name, corners)}"
        for name, value in (spec.base | single).items()
        if value not in (None, {}, ()) and not any(_takes(config, name, value) for config in corners)
    ]


def _takes(config: Config, name: str, value: Any) -> bool:
    own = value_of(config.settings, name)
    return own is not None and (name != "model" or own == value)


def _why(name: str, corners: Sequence[Config]) -> str:
    config, parent = corners[0], name.partition(".")[0]
    if parent in config.inapplicable:
        return config.inapplicable[parent]
    if (value := value_of(config.settings, name)) is None:
        return f"{parent} does not list that wrapper" if parent == "wrappers" else "it is never set"
    return f"with the other settings as they are, {name} is always {value}"
