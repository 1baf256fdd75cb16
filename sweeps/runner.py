"""Run a sweep from its spec to its directory: on Ray, or in this process."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from qsweep.cluster.connection import connect
from qsweep.sweeps.driver.estimate import plan
from qsweep.sweeps.driver.extension import check_directory, choose_directory, write_manifest
from qsweep.sweeps.driver.job_queue import JobQueue
from qsweep.sweeps.driver.progress import Progress
from qsweep.sweeps.spec.schema import Spec, load_spec
from qsweep.sweeps.spec.user_code import use_games
from qsweep.sweeps.store.directory import Directory
from qsweep.sweeps.store.lock import locked, probe
from qsweep.sweeps.store.recorder import Recorder
from qsweep.sweeps.store.storage import StorageError
from qsweep.sweeps.wording import counted
from qsweep.sweeps.worker.job import WorkerOptions

CHECKPOINT_SECONDS = 45.0

Engine = Callable[[JobQueue, WorkerOptions, str, Progress], None]


class SweepExit(NamedTuple):
    location: str
    failed: int  # trials
    interrupted: int  # the signal that stopped the sweep, or 0


def runs_here(address: str | None) -> bool:
    return (address or os.environ.get("RAY_ADDRESS") or "local").strip() == "local"


def run_sweep(
    spec: Spec, out: str | os.PathLike[str] | None = None, address: str | None = None, *, quiet: bool = False
) -> SweepExit:
    """Run what the directory lacks of the sweep. Without `out`, it is under runs/."""
    return _run(spec, out, partial(_on_ray, address), runs_here(address), quiet)


def resume_sweep(location: str, address: str | None = None, *, quiet: bool = False) -> SweepExit:
    return run_sweep(load_spec(Directory(location).manifest()["spec"]), location, address, quiet=quiet)


def run_in_process(spec: Spec, out: str | os.PathLike[str] | None = None, *, quiet: bool = False) -> SweepExit:
    """The same without Ray, one job after another."""
    return _run(spec, out, _in_process, True, quiet)


def _run(spec: Spec, out: str | os.PathLike[str] | None, engine: Engine, here: bool, quiet: bool) -> SweepExit:
    directory = choose_directory(spec, None if out is None else os.fspath(out))
    storage, progress = directory.storage, Progress(quiet)
    use_games(spec.folder, spec.envs, None if storage.remote else Path(storage.location))
    plan(spec, here=here)
    options = WorkerOptions(storage.location, spec.objective.measure, spec.resources.cpus, _checkpoint_seconds())
    signals: list[int] = []
    with locked(storage, progress.note) as lock:
        check_directory(spec, directory)  # another driver may have been here since
        recorder = Recorder(storage, lock.guard)
        try:
            queue = JobQueue(spec, directory, recorder)
            write_manifest(spec, directory, queue.planned)
            with _stopping_on_signals(queue, signals):
                progress.note(_opening(queue, storage.location))
                queue.begin()
                if not queue.finished:
                    with progress.showing(queue):
                        try:
                            engine(queue, options, lock.token, progress)
                        finally:
                            queue.suspend()
                recorder.close()
        finally:
            recorder.close()
        if isinstance(queue.error, StorageError):
            raise StorageError(f"{queue.error}. The sweep has stopped; `qsweep resume` goes on from its checkpoints")
        if queue.error:
            raise queue.error
        write_manifest(spec, directory, queue.planned)  # TPE may have run out of points
    failed = len({trial.id for trial, _ in queue.failures})
    return SweepExit(storage.location, failed, signals[0] if signals and not queue.finished else 0)


def _on_ray(address: str | None, queue: JobQueue, options: WorkerOptions, token: str, progress: Progress) -> None:
    with connect(address) as cluster:
        from qsweep.cluster.preflight import Preflight
        from qsweep.sweeps.tune.adapter import run_on_tune

        checks = Preflight(cluster, partial(probe, options.location, token), progress.note)
        run_on_tune(queue, options, cluster, checks, progress.show)


def _in_process(queue: JobQueue, options: WorkerOptions, token: str, progress: Progress) -> None:
    from qsweep.sweeps.worker.training import Training

    while job := queue.next_job(cores=1):
        training = Training(job, options)
        while queue.accept(job, training.step()):
            progress.show()
        training.close()


def _opening(queue: JobQueue, location: str) -> str:
    spec = queue.spec
    size = f"{counted(queue.planned, 'configuration')} of {counted(spec.seeds, 'seed')}"
    return f"{spec.name}: {size}, in {location}" + (f" ({queue.settled:,} already done)" if queue.settled else "")


def _checkpoint_seconds() -> float:
    text = os.environ.get("QSWEEP_CHECKPOINT_SECONDS") or CHECKPOINT_SECONDS
    try:
        if float(text) > 0:
            return float(text)
    except ValueError:
        pass
    raise ValueError(f"QSWEEP_CHECKPOINT_SECONDS is {text!r}, but must be a number above 0")


@contextmanager
def _stopping_on_signals(queue: JobQueue, signals: list[int]) -> Iterator[None]:
    """SIGINT and SIGTERM stop the sweep at a checkpoint. A second Ctrl-C does not wait for that."""

    def stop(number: int, frame: object) -> None:
        if signals and number == signal.SIGINT:
            raise KeyboardInterrupt
        signals.append(number)
        queue.stopping = True

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
