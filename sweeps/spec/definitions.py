"""Digests of code that exists only in this process, as a notebook's does. There is no file to read it from."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from qsweep.rl.imports import import_attribute, is_library


def definition(name: str) -> list[str] | None:
    """The tokens of `__main__:attribute`, or of a game that the user has registered here. None for any other name."""
    module, _, attribute = name.rpartition(":")
    gymnasium = sys.modules.get("gymnasium") if module in ("", "__main__") else None
    if game := gymnasium and gymnasium.registry.get(attribute):
        entry_point = game.entry_point
        if isinstance(entry_point, str):
            entry_point = import_attribute(entry_point) if _is_own(entry_point.partition(":")[0]) else None
        is_own = _is_own(getattr(entry_point, "__module__", ""))
        return list(_tokens([entry_point, game.kwargs, game.max_episode_steps], set())) if is_own else None
    return list(_tokens(import_attribute(name), set())) if module == "__main__" else None


def _is_own(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    return module == "__main__" or bool(file and not is_library(file))


def _tokens(value: Any, seen: set[int]) -> Iterator[str]:
    """A function stands for its bytecode and the globals that it reads, and a class for its members and bases."""
    if isinstance(value, str | bytes | int | float | None | np.generic):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield value.tobytes().hex()
    elif isinstance(value, CodeType):
        yield from _each([value.co_code, value.co_names, *value.co_consts], seen)
    elif isinstance(value, set | frozenset):
        yield from sorted(_each(value, seen))
    elif isinstance(value, tuple):
        yield from _each(value, seen)
    elif id(value) not in seen:
        seen.add(id(value))
        yield getattr(value, "__qualname__", type(value).__qualname__)
        yield from _each(_parts(value), seen)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | Mapping):
        return [*value, *value.values()] if isinstance(value, Mapping) else value
    if isinstance(value, property | staticmethod | classmethod):
        return [value.fget if isinstance(value, property) else value.__func__]
    if isinstance(value, type) and _is_own(value.__module__):
        return [*value.__bases__, *((name, own) for name, own in vars(value).items() if name not in _NOT_CODE)]
    if isinstance(value, FunctionType) and _is_own(value.__module__):
        code = value.__code__
        read = [value.__globals__[name] for name in sorted(_names(code)) if name in value.__globals__]
        closed = [cell.cell_contents for cell in value.__closure__ or ()]
        code = code.replace(co_consts=(None, *code.co_consts[1:])) if value.__doc__ else code
        return [code, value.__defaults__, value.__kwdefaults__, *read, *closed]
    return []


_NOT_CODE = ("__doc__", "__firstlineno__", "__slotnames__")


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _each(values: Iterable[Any], seen: set[int]) -> Iterator[str]:
    return (token for value in values for token in _tokens(value, seen))
