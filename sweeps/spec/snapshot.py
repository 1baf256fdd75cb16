"""A user's own code as it was when a driver started. Every worker runs just that, whatever is edited meanwhile."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, Self

from qsweep.sweeps.spec.definitions import definition
from qsweep.sweeps.spec.user_code import home_of, modules_named, own_files, parse, texts

Digests = dict[str, str]
"""By the relative path of each file."""


@dataclass(frozen=True)
class Snapshot:
    sources: dict[str, bytes]  # by absolute path
    digests: dict[str, Digests]  # for each module that is named, with all that it imports, and each definition

    @classmethod
    def take(cls, folder: Path, written: Any) -> Self:
        """Of all that the settings `written` name."""
        sources: dict[str, bytes] = {}
        digests = {}
        for name in set(texts(written)):
            if tokens := definition(name):
                digests[name] = {name: _hash(tokens)}
        for module in modules_named(written):
            if home := home_of(module, folder.resolve()):
                files = {name: path for name, path in own_files(home, [module]).items() if name.endswith(".py")}
                sources |= {str(path): path.read_bytes() for path in files.values() if str(path) not in sources}
                digests[module] = {name: digest(sources[str(path)], str(path)) for name, path in files.items()}
        return cls(sources, dict(sorted(digests.items())))

    def used_by(self, settings: Mapping[str, Any]) -> dict[str, Digests]:
        names = [*modules_named(settings), settings["env"], *(text for text in texts(settings) if ":" in text)]
        return {name: self.digests[name] for name in names if name in self.digests}

    def install(self) -> None:
        """From now on, this process imports these sources in place of their files."""
        loaders = {
            name: vars(module).get("__loader__")
            for name, module in list(sys.modules.items())
            if type(module) is ModuleType
        }
        loaded = {name: loader for name, loader in loaders.items() if isinstance(loader, _Loader)}
        # A notebook may run a second sweep after an edit.
        if any(self.sources.get(loader.path, loader.source) != loader.source for loader in loaded.values()):
            for name in loaded:
                del sys.modules[name]
        sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _Finder)]
        if self.sources:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(self.sources))


def digest(source: bytes, name: str) -> str:
    """Of what the code does. Comments, docstrings and layout do not count, nor does Python's version."""
    return _hash(_tokens(parse(source, name)))


def version(digests: Digests) -> str:
    """A short name for one state of a module and all that it imports."""
    return _hash(map(str, sorted(digests.items())))[:6]


def _hash(tokens: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(tokens).encode()).hexdigest()[:12]


def _tokens(tree: ast.AST) -> Iterator[str]:
    """Not `ast.dump`, whose text changes with Python's version."""
    stack: list[Any] = [tree]
    while stack:
        node = stack.pop()
        if isinstance(node, ast.Constant):
            yield ascii(node.value)
        elif isinstance(node, ast.AST):
            yield type(node).__name__
            stack += [part for field in ast.iter_fields(node) if field[1] not in (None, []) for part in field]
        elif isinstance(node, list):
            yield str(len(kept := [item for item in node if not _is_docstring(item)]))
            stack += kept
        else:
            yield ascii(node)


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


class _Loader(SourceFileLoader):
    source: bytes

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.source, self.path)


class _Finder:
    def __init__(self, sources: dict[str, bytes]) -> None:
        self._sources = sources
        self._names = {Path(path).parent.name if path.endswith("__init__.py") else Path(path).stem for path in sources}

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.rpartition(".")[2] in self._names else None
        if not spec or spec.origin not in self._sources:
            return None
        spec.loader = loader = _Loader(name, spec.origin)
        loader.source = self._sources[spec.origin]
        return spec
