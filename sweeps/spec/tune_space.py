"""The space that `qsweep tune` searches, from `tune_space.yaml`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qsweep.rl.config import Config
from qsweep.sweeps.spec.dimensions import one_value
from qsweep.sweeps.spec.yaml_text import read_yaml


def tune_space(untuned: Config) -> dict[str, Any]:
    """As a spec writes it. A setting that does not apply to the untuned configuration is left out."""
    written, settings = read_yaml(Path(__file__).with_suffix(".yaml")), untuned.settings
    space = {}
    for kind, convert in (("times", _multiple), ("values", _itself)):
        for name, values in written[kind].items():
            if settings[name] is not None and (kind == "values" or settings[name]):
                space[name] = _around(name, settings[name], values, convert)
    return space


def _around(name: str, usual: Any, values: Any, convert: Callable[[str, Any, Any], Any]) -> Any:
    if isinstance(values, dict):
        [(kind, ends)] = values.items()
        low, high = (convert(name, usual, end) for end in ends)
        return {kind: [min(low, usual), max(high, usual)]}
    listed = [convert(name, usual, value) for value in values]
    return [value for place, value in enumerate(listed) if value not in listed[:place]] + [usual] * (
        usual not in listed
    )


def _multiple(name: str, usual: float, factor: float) -> float:
    return max(1, round(usual * factor)) if isinstance(usual, int) else float(f"{usual * factor:.3g}")


def _itself(name: str, usual: Any, value: Any) -> Any:
    value = one_value(name, value)
    return list(value) if isinstance(value, tuple) else value
