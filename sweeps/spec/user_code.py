"""A user's `module:id` game, in a file beside the spec: finding it here, and carrying it to other machines."""

import sys
from collections.abc import Iterable
from importlib import invalidate_caches
from importlib.machinery import PathFinder
from modulefinder import ModuleFinder
from pathlib import Path

_MOST_BYTES = 50_000_000


def _modules_in(folder: Path, envs: Iterable[str]) -> dict[str, Path]:
    """The file or package in `folder` of each top-level module that `envs` name. Imports nothing."""
    invalidate_caches()
    found = {}
    for name in {env.partition(":")[0].partition(".")[0] for env in envs if ":" in env}:
        if name.isidentifier() and (spec := PathFinder.find_spec(name, [str(folder)])):
            found[name] = folder / name if spec.submodule_search_locations else Path(str(spec.origin))
    return found


def use_games(folder: Path, envs: Iterable[str], sweep: Path | None = None) -> None:
    """Let this process import the games among `envs` that lie in `folder`, but none from the directory `sweep`."""
    folder = folder.resolve()
    modules = _modules_in(folder, envs)
    for path in modules.values():
        if sweep and (path.is_relative_to(sweep.resolve()) or sweep.resolve().is_relative_to(path)):
            raise ValueError(f"{path} overlaps the sweep directory, from which no code is run. Keep the two apart")
    if modules and str(folder) not in sys.path:
        sys.path.append(str(folder))  # last, so that a user's random.py shadows nothing


def game_files(folder: Path, envs: Iterable[str]) -> dict[str, bytes]:
    """What a worker needs, by relative path: each game's module, those it imports from `folder`, and packages whole."""
    finder = ModuleFinder([str(folder)])
    roots = set(_modules_in(folder, envs).values())
    for root in roots:
        for source in sorted(root.rglob("*.py")) if root.is_dir() else [root]:
            try:
                finder.run_script(str(source))
            except SyntaxError as error:
                raise ValueError(f"{error.filename}, line {error.lineno}: {error.msg}") from None
    named = (f"{name}:" for name in [*finder.modules, *finder.badmodules] if name != "__main__")
    roots |= {path for path in _modules_in(folder, named).values() if path.is_file() or any(path.glob("*.py"))}
    paths = {
        path.relative_to(folder): path
        for root in roots
        for path in (root.rglob("*") if root.is_dir() else [root])
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in path.relative_to(folder).parts)
    }
    if sum(path.stat().st_size for path in paths.values()) > _MOST_BYTES:
        raise ValueError(f"the games in {folder} are over 50 MB. Install them as a package on every node")
    return {name.as_posix(): path.read_bytes() for name, path in paths.items()}


def use_game_files(files: dict[str, bytes], scratch: Path) -> None:
    """On a worker: write `files` into the empty folder `scratch`, and let this process import them."""
    for name, content in files.items():
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).write_bytes(content)
    use_games(scratch, (f"{Path(name).parts[0].removesuffix('.py')}:" for name in files))
