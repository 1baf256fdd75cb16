"""Carrying to a worker the games and classes that exist only in this process, as those of a notebook do.

What is packed is code, so it goes straight to the sweep's own workers and is never stored.
"""

import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from qsweep.rl.config import Config
from qsweep.rl.imports import import_attribute, is_library


def pack_definitions(configs: Iterable[Config]) -> bytes | None:
    """The games that `configs` name with no module, and whatever they name as `__main__:attribute`; or None."""
    ids, names = set(), set()
    for config in configs:
        module, _, name = config.env.rpartition(":")
        if module in ("", "__main__") and not config.is_atari and not config.has_compiled_form:
            ids.add(name)
        names |= {name for name in config.code if name.startswith("__main__:")}
    specs = [spec for name in sorted(ids) if (spec := _registered(name))]
    names -= {f"__main__:{spec.id}" for spec in specs}
    if not specs and not names:
        return None
    import cloudpickle

    attributes = {name.partition(":")[2].partition(".")[0] for name in names}
    definitions = specs, {attribute: import_attribute(f"__main__:{attribute}") for attribute in sorted(attributes)}
    # A worker cannot import the user's own modules either, so what the definitions take from them goes along.
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [module for name, module in list(sys.modules.items()) if name not in registered and _is_own(name, module)]
    for own in modules:
        cloudpickle.register_pickle_by_value(own)
    try:
        return cloudpickle.dumps(definitions)
    except Exception as error:
        raise ValueError(
            f"{', '.join(sorted({spec.id for spec in specs} | names))} cannot be sent to the workers: {error}. Define"
            " it in a file beside the spec, and name it as module:id"
        ) from error
    finally:
        for own in modules:
            cloudpickle.unregister_pickle_by_value(own)


def unpack_definitions(packed: bytes) -> None:
    """On a worker: let the names in `pack_definitions` mean what they meant there."""
    import cloudpickle
    import gymnasium

    specs, attributes = cloudpickle.loads(packed)
    gymnasium.registry.update({spec.id: spec for spec in specs})
    vars(sys.modules["__main__"]).update(attributes)


def _registered(name: str) -> Any:
    """The registry's entry. An entry point in the user's own code is loaded, so that it is sent by value."""
    gymnasium = sys.modules.get("gymnasium")
    spec = gymnasium.registry.get(name) if gymnasium else None
    if spec and isinstance(spec.entry_point, str):
        entry_point, module = import_attribute(spec.entry_point), spec.entry_point.partition(":")[0]
        if module == "__main__" or _is_own(module, sys.modules[module]):
            return replace(spec, entry_point=entry_point)
    return spec


def _is_own(name: str, module: Any) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    ours = name == "__main__" or name.partition(".")[0] == "qsweep" or getattr(module, "__name__", None) != name
    return isinstance(file, str) and file.endswith(".py") and not ours and not is_library(file)
