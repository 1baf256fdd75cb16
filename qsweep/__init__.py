"""Hyperparameter sweeps for deep Q-learning. Importing this loads none of the libraries that do the work."""

from __future__ import annotations  # so that `inspect.signature` needs none of the types that are imported late

import json
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from time import monotonic
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qsweep.analysis.results import Results
    from qsweep.rl.policy import Policy
    from qsweep.sweeps.runner import SweepExit
    from qsweep.sweeps.tune.trainable import Trainable

__all__ = ["Policy", "Results", "Trainable", "load", "load_policy", "local_ray", "run", "tune"]
_CLASSES = {
    "Policy": "qsweep.rl.policy",
    "Results": "qsweep.analysis.results",
    "Trainable": "qsweep.sweeps.tune.trainable",
}


def __getattr__(name: str) -> Any:
    if name not in _CLASSES:
        raise AttributeError(f"module 'qsweep' has no attribute {name!r}")
    return getattr(import_module(_CLASSES[name]), name)


def run(
    spec: str | os.PathLike[str] | Mapping[str, Any],
    /,
    *overrides: str,
    out: str | os.PathLike[str] | None = None,
    address: str | None = None,
    quiet: bool = False,
    same_code: bool = False,
    **settings: Any,
) -> Results:
    """Run a sweep, or go on with it, as `qsweep run` does. Warns if some trials failed.

    `spec` is a YAML file, a preset's name or a mapping. `overrides` are `KEY=VALUE` strings, and keyword arguments are
    the same with Python values: `run("quickstart", lr=[1e-3, 1e-4], seeds=5)`.

    In a process that is connected to Ray, the sweep runs on that cluster unless `address` names another, or `local`.
    """
    started = monotonic()
    from qsweep.sweeps.driver_process import run_apart
    from qsweep.sweeps.runner import Launch
    from qsweep.sweeps.spec.schema import load_spec

    loaded = load_spec(spec, [*overrides, *_overrides(settings)])
    return _results(run_apart(loaded, out, address, quiet=quiet, same_code=same_code, launch=Launch(started)))


def tune(
    env: str | Sequence[str],
    /,
    *overrides: str,
    time: str | None = None,
    shared: bool = False,
    out: str | os.PathLike[str] | None = None,
    address: str | None = None,
    quiet: bool = False,
    same_code: bool = False,
    **settings: Any,
) -> Results:
    """Tune a game or several, as `qsweep tune` does: `tune("Acrobot-v1", time="2m", steps=50_000)`.

    The other arguments are those of `run`. `load_policy` takes the result.
    """
    started = monotonic()
    from qsweep.sweeps.driver_process import cluster_of, run_apart
    from qsweep.sweeps.runner import Launch, runs_here
    from qsweep.sweeps.tuning import plan_tuning

    tuning = plan_tuning(
        env if isinstance(env, str) else ",".join(env),
        [*overrides, *_overrides(settings)],
        time,
        shared=shared,
        out=None if out is None else os.fspath(out),
        here=runs_here(cluster_of(address)),
        same_code=same_code,
    )
    launch = Launch(started, is_timed=tuning.is_timed)
    return _results(run_apart(tuning.spec, tuning.out, address, quiet=quiet, same_code=same_code, launch=launch))


def _overrides(settings: Mapping[str, Any]) -> list[str]:
    return [f"{name}={json.dumps(value, default=_listed, ensure_ascii=False)}" for name, value in settings.items()]


def _results(outcome: SweepExit) -> Results:
    if outcome.interrupted:
        raise KeyboardInterrupt(f"the sweep in {outcome.location} was stopped. The same call goes on with it")
    if outcome.failed:
        warnings.warn(f"{outcome.failed} failed in {outcome.location}: see the column `error` of .runs", stacklevel=2)
    return load(outcome.location)


@contextmanager
def local_ray() -> Iterator[None]:
    """In place of `ray.init()`: a private Ray that stays on loopback, and ends with the block or the process."""
    from qsweep.cluster.connect import connect

    with connect("local", watched=False):
        yield


def _listed(value: Any) -> Any:
    """numpy's numbers and arrays, and ranges, as JSON can hold them."""
    return value.tolist() if hasattr(value, "tolist") else list(value)


def load(*directories: str | os.PathLike[str], metric: str | None = None) -> Results:
    """Read sweep directories, or other programs' logs. `metric` is the column of Ray Tune's or the tag to rank by."""
    from qsweep.analysis import results

    return results.load(*directories, metric=metric)


def load_policy(source: str | os.PathLike[str] | Results, /, **where: Any) -> Policy:
    """The best policy of a sweep, among the runs with given settings: `load_policy("runs/x", env="Acrobot-v1")`.

    `source` is a sweep directory, its `Results`, or one run's folder or `policy.pt`.
    """
    from qsweep.policies import saved_policies

    found = saved_policies(source, where)
    if len(found) > 1:
        raise ValueError(f"choose one environment with env=: {', '.join(one.policy.config.env for one in found)}")
    return found[0].policy
