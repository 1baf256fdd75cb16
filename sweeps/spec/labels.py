"""What a trial is called: on the screen, and in TensorBoard."""

import re
from typing import Any

from qsweep.rl.config import Config
from qsweep.sweeps.spec.dimensions import identity
from qsweep.sweeps.spec.nested import value_of
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.variants import VARIANT, varies


def varied(spec: Spec, settings: dict[str, Any], variant: str | None = None) -> dict[str, Any]:
    """The variant and the swept settings that apply, as numbers, booleans and text."""
    names = [*spec.space, *(name for name, values in spec.variants.get(variant or "", {}).items() if varies(values))]
    shown = {name: _flat(value) for name in names if (value := value_of(settings, name)) is not None}
    return {VARIANT: variant} | shown if variant else shown


def label(spec: Spec, settings: dict[str, Any], variant: str | None = None) -> str:
    shown = varied(spec, settings, variant)
    shown.pop("env", None)
    return ", ".join(f"{name}={value}" for name, value in shown.items()) or settings["model"] or settings["trainer"]


def board_folder(spec: Spec, config: Config, trial: str, variant: str | None) -> str:
    settings = " ".join(map(file_name, label(spec, config.settings, variant).split(", ")))[:200]
    return f"tensorboard/{file_name(config.env)}/{settings} {trial}"


def file_name(text: str) -> str:
    return re.sub(r"[^\w.,=+-]|^\.", "_", text, flags=re.ASCII)[:200]


def _flat(value: Any) -> Any:
    if isinstance(value, list):
        return "-".join(str(_flat(item)) for item in value) or "none"
    return identity(value) if isinstance(value, dict) else value
