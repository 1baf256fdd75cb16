"""What a trial is called: on the screen, and in TensorBoard."""

import re
from typing import Any

from qsweep.rl.config import Config
from qsweep.sweeps.spec.dimensions import identity
from qsweep.sweeps.spec.nested import value_of
from qsweep.sweeps.spec.schema import Spec


def varied(spec: Spec, settings: dict[str, Any]) -> dict[str, Any]:
    """The swept settings that apply, as numbers, booleans and text."""
    return {name: _flat(value) for name in spec.space if (value := value_of(settings, name)) is not None}


def label(spec: Spec, settings: dict[str, Any]) -> str:
    shown = varied(spec, settings)
    shown.pop("env", None)
    return ", ".join(f"{name}={value}" for name, value in shown.items()) or settings["model"] or settings["trainer"]


def board_folder(spec: Spec, config: Config, trial: str) -> str:
    settings = " ".join(map(file_name, label(spec, config.settings).split(", ")))[:200]
    return f"tensorboard/{file_name(config.env)}/{settings} {trial}"


def file_name(text: str) -> str:
    return re.sub(r"[^\w.,=+-]|^\.", "_", text, flags=re.ASCII)[:200]


def _flat(value: Any) -> Any:
    if isinstance(value, list):
        return "-".join(str(_flat(item)) for item in value) or "none"
    return identity(value) if isinstance(value, dict) else value
