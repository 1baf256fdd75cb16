"""Which directory a sweep goes to: a new one, or one that holds the same sweep or a part of it."""

import itertools
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

from qsweep.sweeps.spec.dimensions import Dimension, Range, identity
from qsweep.sweeps.spec.schema import Spec, load_spec
from qsweep.sweeps.spec.space import probes
from qsweep.sweeps.store.directory import FORMAT, MANIFEST, Directory, to_json
from qsweep.sweeps.store.lock import LOCK

_LIBRARIES = ("qsweep", "torch", "numpy", "numba", "gymnasium", "ray", "optuna")
_NOT_CONTENT = (LOCK, f".{MANIFEST}.", "lost+found", ".DS_Store")


def choose_directory(spec: Spec, out: str | None) -> Directory:
    """`out`, or else the first of runs/NAME, runs/NAME-2... that can take the sweep."""
    if out is not None:
        check_directory(spec, directory := Directory(out))
        return directory
    for number in itertools.count(1):
        directory = Directory(Path("runs", spec.name if number == 1 else f"{spec.name}-{number}"))
        try:
            check_directory(spec, directory)
        except ValueError:
            continue
        break
    return directory


def check_directory(spec: Spec, directory: Directory) -> None:
    """Raise ValueError unless the directory is empty, or `spec` repeats or extends what it holds."""
    storage = directory.storage
    if not storage.remote and Path(storage.location).is_file():
        raise ValueError(f"{storage.location} is a file. Choose another --out")
    names = [name for name in storage.names() if not name.startswith(_NOT_CONTENT)]
    if names and MANIFEST not in names:
        raise ValueError(f"{storage.location} holds something other than a sweep ({names[0]!r}). Choose another --out")
    if names:
        held = load_spec(directory.manifest()["spec"])
        if "trials" in names and (difference := _difference(held, spec)):
            raise ValueError(
                f"{storage.location} holds a different sweep: {difference}. "
                "Values, samples and seeds can be added to a sweep; for anything else, choose another --out"
            )


def write_manifest(spec: Spec, directory: Directory, planned: int) -> None:
    held = directory.manifest() if directory.storage.find(MANIFEST) else {}
    manifest = {
        "format": FORMAT,
        "name": spec.name,
        "spec": spec.model_dump(mode="json"),
        "planned": planned,
        "versions": held.get("versions") or {"python": python_version()} | {name: version(name) for name in _LIBRARIES},
        "created": held.get("created") or datetime.now(UTC).isoformat(timespec="seconds"),
    }
    if manifest != held:
        directory.storage.write(MANIFEST, to_json(manifest))


def _difference(held: Spec, spec: Spec) -> str | None:
    """The first thing that `held` has and `spec` lacks."""
    for name in {**held.base, **held.space, **spec.base, **spec.space}:
        if name == "device" and name not in held.space and name not in spec.space:
            continue  # a sweep may move between a GPU and a CPU
        if name == "device" and (name in held.space) != (name in spec.space):
            return "only one of the two sweeps the device"
        if not _covers(_values(spec, name), had := _values(held, name)):
            shown = f"{had.kind} [{had.low}, {had.high}]" if isinstance(had, Range) else ", ".join(map(str, had))
            return f"there, {name} is {shown}"
    if held.seeds > spec.seeds:
        return f"it has {held.seeds} seeds"
    if (held.search.samples or 0) > (spec.search.samples or 0):
        return f"it has {held.search.samples} samples"
    if (held.search.method, held.search.seed) != (spec.search.method, spec.search.seed):
        return f"its search is {held.search.method}, with seed {held.search.seed}"
    for section in ("scheduler", "objective"):
        if (had := getattr(held, section)) != getattr(spec, section):
            return f"its {section} is {had.model_dump(exclude_none=True) if had else 'none'}"
    return None


def _values(spec: Spec, name: str) -> Any:
    if name in spec.space or name in spec.base:
        return spec.space.get(name) or [spec.base[name]]
    # Some defaults depend on the game or the model.
    return list({repr(value): value for value in (getattr(config, name) for config in probes(spec))}.values())


def _covers(wide: Dimension, narrow: Dimension) -> bool:
    if isinstance(wide, Range):
        ends = [narrow.low, narrow.high] if isinstance(narrow, Range) else narrow
        return all(end is not None and wide.low <= end <= wide.high for end in ends)
    return not isinstance(narrow, Range) and set(map(identity, narrow)) <= set(map(identity, wide))
