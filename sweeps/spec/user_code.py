"""A user's own modules, which settings name as `module:attribute`: finding them, and what they import."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib import invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from qsweep.rl.imports import is_library

_MOST_BYTES = 50_000_000
_NAME = re.compile(r"([^\W\d]\w*)(\.\w+)*:\S+")


def texts(value: Any) -> Iterator[str]:
    """Each text in a value of a spec, at any depth. A wrapper's name may be a key."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in [*value, *value.values()] if isinstance(value, Mapping) else value:
            yield from texts(item)


def modules_named(value: Any) -> list[str]:
    """The top-level module of each `module:attribute` in a value of a spec."""
    return sorted({match[1] for text in texts(value) if (match := _NAME.fullmatch(text))} - {"qsweep", "__main__"})


def modules_in(folder: Path, modules: Iterable[str]) -> dict[str, Path]:
    """The file or the package in `folder` of each of these modules that lies there. Imports nothing."""
    invalidate_caches()
    found = {}
    for name in modules:
        if spec := PathFinder.find_spec(name, [str(folder)]):
            found[name] = folder / name if spec.submodule_search_locations else Path(str(spec.origin))
    return found


def use_code(folder: Path, modules: Iterable[str], sweep: Path | None = None) -> None:
    """Let this process import those of `modules` that lie in `folder`, but none from the directory `sweep`."""
    folder = folder.resolve()
    found = modules_in(folder, modules)
    for path in found.values():
        if sweep and (path.is_relative_to(sweep.resolve()) or sweep.resolve().is_relative_to(path)):
            raise ValueError(f"{path} overlaps the sweep directory, from which no code is run. Keep the two apart")
    if found and str(folder) not in sys.path:
        sys.path.append(str(folder))  # last, so that a user's random.py shadows nothing


def home_of(module: str, folder: Path) -> Path | None:
    """Where a module of the user's lies: in `folder`, or where it is installed for editing. None for a library."""
    if modules_in(folder, [module]):
        return folder
    origin = spec.origin if (spec := find_spec(module)) and spec.has_location else None
    if not origin or is_library(origin):
        return None
    return Path(origin).parents[Path(origin).stem == "__init__"]


def own_files(folder: Path, modules: Iterable[str], pattern: str = "*.py") -> dict[str, Path]:
    """By relative path: the modules, those in `folder` that they import, and such packages' files of `pattern`."""
    roots, waiting = {}, modules_in(folder, modules)
    while waiting:
        name, roots[name] = waiting.popitem()
        imported = {module for source in _files(roots[name], "*.py") for module in _imports(source)}
        found = modules_in(folder, imported - roots.keys() - {"qsweep"})
        waiting |= {module: path for module, path in found.items() if path.is_file() or any(path.glob("*.py"))}
    return {
        path.relative_to(folder).as_posix(): path for root in sorted(roots.values()) for path in _files(root, pattern)
    }


def files_to_send(folder: Path, modules: Iterable[str], read: Mapping[str, bytes] | None = None) -> dict[str, bytes]:
    """What a worker on another machine needs: packages go whole, with their data. `read` has some files already."""
    paths = own_files(folder, modules, "*")
    if sum(path.stat().st_size for path in paths.values()) > _MOST_BYTES:
        raise ValueError(f"your code in {folder} is over 50 MB. Install it as a package on every node")
    return {name: (read or {}).get(str(path)) or path.read_bytes() for name, path in paths.items()}


def parse(source: bytes, name: str) -> ast.Module:
    try:
        return ast.parse(source, name)
    except SyntaxError as error:
        raise ValueError(f"{name}, line {error.lineno}: {error.msg}") from None


def _files(root: Path, pattern: str) -> list[Path]:
    paths = sorted(root.rglob(pattern)) if root.is_dir() else [root]
    hidden = (".", "__pycache__")
    return [p for p in paths if p.is_file() and not any(part.startswith(hidden) for part in p.relative_to(root).parts)]


def _imports(source: Path) -> Iterator[str]:
    """Text counts too, since gymnasium imports an `entry_point` that is given as `module:Class`."""
    for node in ast.walk(parse(source.read_bytes(), str(source))) if source.suffix == ".py" else ():
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
        elif isinstance(node, ast.Constant):
            yield from modules_named(node.value)
