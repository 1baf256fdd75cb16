"""Which layout a directory has."""

import os
import posixpath
from pathlib import Path

from qsweep.analysis.readers.authors import AuthorsSweep
from qsweep.analysis.readers.tune import PARAMS, TuneSweep
from qsweep.analysis.runs import Sweep
from qsweep.sweeps.store.directory import MANIFEST, Directory


def read_sweep(location: str | os.PathLike[str], metric: str | None = None) -> Sweep:
    directory = Directory(location)
    storage = directory.storage
    if not storage.remote and not Path(storage.location).is_dir():
        problem = "is a file. Give the sweep's directory" if Path(storage.location).exists() else "does not exist"
        raise FileNotFoundError(f"{location} {problem}")
    if storage.find(MANIFEST) is not None:
        from qsweep.analysis.readers.own import OwnSweep  # only this layout needs pyarrow

        return OwnSweep(directory)
    names = storage.sizes()
    if inside := sorted(posixpath.dirname(name) for name in names if posixpath.basename(name) == MANIFEST):
        raise ValueError(f"{location} is not a sweep directory, but holds some: {', '.join(inside[:8])}")
    if (sweep := AuthorsSweep(storage, names)).runs:
        return sweep
    if any(posixpath.basename(name) == PARAMS for name in names):
        return TuneSweep(storage, names, metric)
    raise ValueError(
        f"{location} is not a sweep directory: it has no {MANIFEST}, no Ray Tune trials, and no logs of Ge and Ouyang's"
    )
