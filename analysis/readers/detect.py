"""Which program wrote a directory. A reader is imported only when it is needed, as some load large libraries."""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import cast

from qsweep.analysis.readers import authors, libraries, tune
from qsweep.analysis.runs import Sweep, tell_apart
from qsweep.sweeps.store.directory import MANIFEST, Directory
from qsweep.sweeps.store.storage import Storage


def _stable_baselines(storage: Storage, names: Collection[str], metric: str | None) -> Sweep:
    from qsweep.analysis.readers.stable_baselines import StableBaselinesSweep

    wants_events = metric and any("tfevents" in name for name in names)
    return StableBaselinesSweep(storage, () if wants_events else names)


def _tensorboard(storage: Storage, names: Collection[str], metric: str | None) -> Sweep:
    from qsweep.analysis.readers.tensorboard import TensorBoardSweep

    return TensorBoardSweep(storage, names, metric)


_READERS: dict[str, Callable[[Storage, Collection[str], str | None], Sweep]] = {
    authors.FILE.pattern: lambda storage, names, _: authors.AuthorsSweep(storage, names),
    r"params\.json": tune.TuneSweep,
    r".*monitor\.csv|evaluations\.npz": _stable_baselines,
    r".*tfevents.*": _tensorboard,
}
"""By the name of a file that gives the program away. The first that finds runs wins: Ray Tune writes events too."""


def read_sweeps(locations: Sequence[str | os.PathLike[str]], metric: str | None = None) -> list[Sweep]:
    """With names, settings and units that fit together."""
    sweeps = [_read(location, metric) for location in locations]
    if metric and not any(sweep.takes_metric for sweep in sweeps):
        raise ValueError("--metric names a column of Ray Tune's or a tag of TensorBoard's, and these logs are neither")
    tell_apart(sweeps)
    others = [sweep for sweep in sweeps if isinstance(sweep, libraries.LibrarySweep)]
    libraries.complete(others)
    if own := [sweep for sweep in sweeps if sweep.layout == "qsweep"]:
        from qsweep.analysis.readers.alignment import align
        from qsweep.analysis.readers.own import OwnSweep

        align(cast("list[OwnSweep]", own), others)
    return sweeps


def _read(location: str | os.PathLike[str], metric: str | None) -> Sweep:
    directory = Directory(location)
    storage = directory.storage
    if not storage.remote and not Path(storage.location).is_dir():
        problem = "is a file. Give the sweep's directory" if Path(storage.location).exists() else "does not exist"
        raise FileNotFoundError(f"{location} {problem}")
    if storage.find(MANIFEST) is not None:
        from qsweep.analysis.readers.own import OwnSweep

        return OwnSweep(directory)
    names = storage.sizes()
    if inside := sorted(posixpath.dirname(name) for name in names if posixpath.basename(name) == MANIFEST):
        raise ValueError(f"{location} is not a sweep directory, but holds some: {', '.join(inside[:8])}")
    files = {posixpath.basename(name) for name in names}
    for pattern, reader in _READERS.items():
        if any(map(re.compile(pattern).fullmatch, files)) and (sweep := reader(storage, names, metric)).runs:
            return sweep
    raise ValueError(
        f"{location} is not a sweep directory: it has no {MANIFEST}, and no runs of Ray Tune, Stable-Baselines3, "
        "TensorBoard or Ge and Ouyang"
    )
