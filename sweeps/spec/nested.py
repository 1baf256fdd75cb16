"""Parts of settings with names of their own: `env_kwargs.gravity`, `params.alpha` and `wrappers.Shaped.bonus`."""

from collections.abc import Mapping
from typing import Any

MAPPINGS = ("env_kwargs", "params")
PARENTS = (*MAPPINGS, "wrappers")


def is_part(name: str) -> bool:
    parent, _, rest = name.partition(".")
    return parent in PARENTS and bool(rest)


def value_of(settings: Mapping[str, Any], name: str) -> Any:
    """Of a setting or of a part. None where it has none."""
    if not is_part(name):
        return settings.get(name)
    parent, *path = _path(name)
    value = settings.get(parent)
    if parent == "wrappers":
        wrapper = path.pop(0)
        value = next((arguments for own, arguments in _wrappers(value) if _is_called(own, wrapper)), None)
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def with_part(settings: Mapping[str, Any], name: str, value: Any = ...) -> dict[str, Any]:
    """A copy with that part set, or without `value`, removed. A wrapper that is not among the settings stays out."""
    parent, *path = _path(name)
    if parent != "wrappers":
        return {**settings, parent: _assigned(settings.get(parent), path, value)}
    wrappers = [
        {own: _assigned(arguments, path[1:], value) if _is_called(own, path[0]) else arguments}
        for own, arguments in _wrappers(settings.get(parent))
    ]
    return {**settings, parent: wrappers} if wrappers else dict(settings)


def _path(name: str) -> list[str]:
    parent, _, rest = name.partition(".")
    if parent != "wrappers":
        return [parent, *rest.split(".")]
    wrapper, _, argument = rest.rpartition(".")  # a wrapper's module may have dots
    if not wrapper:
        raise ValueError(f"{name} must name a wrapper and its argument, as in wrappers.Shaped.bonus")
    return [parent, wrapper, argument]


def _assigned(mapping: Any, path: list[str], value: Any) -> dict[str, Any]:
    copy = dict(mapping) if isinstance(mapping, Mapping) else {}
    if path[1:]:
        copy[path[0]] = _assigned(copy.get(path[0]), path[1:], value)
    elif value is ...:
        copy.pop(path[0], None)
    else:
        copy[path[0]] = value
    return copy


def _wrappers(value: Any) -> list[tuple[str, Any]]:
    """Each wrapper's name and arguments."""
    items: Any = value if isinstance(value, list | tuple) else [value] if value else []
    mappings = (item if isinstance(item, Mapping) else {str(item): {}} for item in items)
    return [pair for mapping in mappings for pair in mapping.items()]


def _is_called(wrapper: str, name: str) -> bool:
    return name in (wrapper, wrapper.rpartition(":")[2])
