"""Run a sweep from its spec to its directory: on Ray, or in this process."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, Self

from qsweep.cluster.connect import connect
from qsweep.cluster.environment import TUNE_SETTINGS
from qsweep.sweeps.driver import destination
from qsweep.sweeps.driver.clock import Clock
from qsweep.sweeps.driver.estimate import Estimate, estimate
from qsweep.sweeps.driver.job_queue import JobQueue
from qsweep.sweeps.driver.progress import Progress
from qsweep.sweeps.driver.requests import Requests
from qsweep.sweeps.driver.timing import check_time
from qsweep.sweeps.driver.warm_start import with_starts
from qsweep.sweeps.spec.durations import read_duration, written_duration
from qsweep.sweeps.spec.schema import Spec, load_spec
from qsweep.sweeps.spec.space import probes
from qsweep.sweeps.store.directory import Directory
from qsweep.sweeps.store.lock import locked, probe
from qsweep.sweeps.store.migration import upgraded_manifest
from qsweep.sweeps.store.recorder import Recorder
from qsweep.sweeps.store.storage import StorageError
from qsweep.sweeps.store.stuck_runs import following_stuck_runs
from qsweep.sweeps.wording import counted
from qsweep.sweeps.worker.job import Decision, WorkerOptions
from qsweep.sweeps.worker.user_setup import UserSetup

CHECKPOINT_SECONDS = 45.0

Location = str | os.PathLike[str] | None
Engine = Callable[[JobQueue, WorkerOptions, UserSetup, str, Progress, Callable[[], None]], None]


class SweepExit(NamedTuple):
    location: str
    failed: int  # trials
    interrupted: int  # the signal that stopped the sweep, or 0
    code_folder: Path  # where the user's own modules lie


class Launch(NamedTuple):
    """How a driver was called for."""

    at: float  # by `time.monotonic`, which all processes share. A time limit counts from then
    search: Literal["finish", "reopen"] | None = None  # end it now, or go on with one that `finish` ended
    is_timed: bool = False  # the time limit is known to be enough


class Prepared(NamedTuple):
    """A sweep that has passed every check that needs no Ray. It can be pickled, for a driver in another process."""

    spec: Spec
    location: str
    user: UserSetup
    same_code: bool
    notes: list[str]
    trains: list[str]  # what will train on what
    launch: Launch

    @classmethod
    def of(
        cls, spec: Spec, out: Location, here: bool, same_code: bool, launch: Launch | None, sends: bool = True
    ) -> Self:
        """`sends`: other processes need what is defined in this one."""
        launch = launch or Launch(time.monotonic())
        chosen, work = prepare(spec, out, here, same_code, launch.search)
        user, location = user_setup(chosen, sends), chosen.directory.storage.location
        if not (chosen.trials or launch.is_timed or launch.search):
            check_time(work, user_setup(chosen) if spec.time else user, None if sends else 1, here)
        return cls(chosen.spec, location, user, same_code, chosen.notes + work.notes, work.descriptions(), launch)


def runs_here(address: str | None) -> bool:
    return (address or os.environ.get("RAY_ADDRESS") or "local").strip() == "local"


def run_sweep(
    spec: Spec,
    out: Location = None,
    address: str | None = None,
    *,
    quiet: bool = False,
    same_code: bool = False,
    launch: Launch | None = None,
) -> SweepExit:
    """Run what the directory lacks of the sweep. Without `out`, it is under runs/.

    `same_code`: what was edited in the user's own code since the directory's runs cannot change any result.
    """
    return run_prepared(Prepared.of(spec, out, runs_here(address), same_code, launch), address, quiet)


def run_prepared(sweep: Prepared, address: str | None, quiet: bool) -> SweepExit:
    """If the cluster is lost, this ends the process. `driver_process.py` runs it in one that can be spared."""
    return _run(sweep, partial(_on_ray, address), quiet)


def run_in_process(
    spec: Spec, out: Location = None, *, quiet: bool = False, same_code: bool = False, launch: Launch | None = None
) -> SweepExit:
    """The same without Ray, one job after another."""
    return _run(Prepared.of(spec, out, True, same_code, launch, sends=any(spec.trainers)), _in_process, quiet)


def stored_spec(location: str, folder: Path | None = None, time: str | None = None) -> Spec:
    """The spec of a sweep directory, whose own code is looked for in `folder`. A `time` of `+5m` adds that much."""
    spec = upgraded_manifest(Directory(location).manifest())["spec"]
    if time and time.startswith("+"):
        time = written_duration(Directory(location).clock().seconds + read_duration(time[1:]))
    return load_spec(spec | {"folder": folder and str(folder)}, time=time)  # never the folder that the directory names


def prepare(
    spec: Spec, out: Location, here: bool, same_code: bool, search: Literal["finish", "reopen"] | None = None
) -> tuple[destination.Destination, Estimate]:
    """Where the sweep goes, and the work that is left there. Makes every refusal that it can, and writes nothing."""
    chosen = destination.choose(with_starts(spec), None if out is None else os.fspath(out), same_code)
    chosen.direct(search)
    return chosen, estimate(chosen.spec, chosen.trials, chosen.held.get("spec", {}).get("space", ()), here=here)


def user_setup(chosen: destination.Destination, sends: bool = True) -> UserSetup:
    spec = chosen.spec
    return UserSetup.of(spec.code_folder, spec.modules, probes(spec) if sends else (), chosen.code.snapshot)


def _run(sweep: Prepared, engine: Engine, quiet: bool) -> SweepExit:
    spec, directory, progress = sweep.spec, Directory(sweep.location), Progress(quiet)
    storage = directory.storage
    options = WorkerOptions(
        storage.location,
        spec.objective.measure,
        spec.resources.cpus,
        checkpoint_seconds=_seconds("QSWEEP_CHECKPOINT_SECONDS", CHECKPOINT_SECONDS),
        stuck_seconds=_seconds("QSWEEP_STUCK_SECONDS", WorkerOptions.stuck_seconds),
    )
    signals: list[int] = []
    requests = Requests(storage)
    with locked(storage, progress.note) as token:
        # Another driver may have been here since the sweep was prepared.
        chosen = destination.check(spec, directory, sweep.same_code, sweep.user.snapshot)
        chosen.direct(sweep.launch.search)
        chosen.migrate()
        chosen.write_clock()
        clock = Clock(spec.time, chosen.clock, sweep.launch.at)
        options = replace(options, report_seconds=clock.report_seconds)
        recorder = Recorder(storage)
        try:
            queue = JobQueue(spec, chosen.code, directory, recorder, clock)
            chosen.write_manifest(queue.planned)
            with _stopping_on_signals(queue, signals), requests.watching():
                queue.begin()
                trains = [] if queue.finished else [f"Trains {line}" for line in sweep.trains]
                progress.note("\n".join([_opening(queue, storage.location), *sweep.notes, *trains]))
                if not queue.finished:
                    with progress.showing(queue), following_stuck_runs(storage, progress.name_stuck):
                        try:
                            tick = partial(_tick, queue, requests, progress)
                            engine(queue, options, sweep.user, token, progress, tick)
                        finally:
                            queue.jobs.suspend()
                            queue.record_clock()
                recorder.close()
        finally:
            recorder.close()
        if isinstance(queue.error, StorageError):
            raise StorageError(f"{queue.error}. The sweep has stopped; `qsweep resume` goes on from its checkpoints")
        if queue.error:
            raise queue.error
        chosen.write_manifest(queue.planned)  # a sampler may have run out of points
    signals += [signal.SIGINT] * requests.stopped
    failed = len({trial.id for trial, _ in queue.jobs.failures})
    return SweepExit(storage.location, failed, signals[0] if signals and not queue.finished else 0, spec.code_folder)


def _tick(queue: JobQueue, requests: Requests, progress: Progress) -> None:
    requests.serve(queue)
    queue.tick()
    progress.show()


def _on_ray(
    address: str | None,
    queue: JobQueue,
    options: WorkerOptions,
    user: UserSetup,
    token: str,
    progress: Progress,
    tick: Callable[[], None],
) -> None:
    with connect(address, variables=TUNE_SETTINGS) as cluster:
        from qsweep.cluster.preflight import Preflight
        from qsweep.sweeps.tune.adapter import run_on_tune

        checks = Preflight(cluster, partial(probe, options.location, token), progress.note)
        run_on_tune(queue, options, user, cluster, checks, tick)


def _in_process(
    queue: JobQueue, options: WorkerOptions, user: UserSetup, token: str, progress: Progress, tick: Callable[[], None]
) -> None:
    from qsweep.sweeps.worker.worker import Worker

    with closing(Worker(user, lambda: queue.stopping)) as worker:
        while job := queue.next_job(cores=1):
            with closing(worker.training(job, options)) as training:
                while (decision := queue.accept(job, training.step())) == Decision.GO_ON:
                    tick()
                if decision == Decision.SAVE_AND_STOP:
                    training.save()
            tick()


def _opening(queue: JobQueue, location: str) -> str:
    spec = queue.spec
    seeds = f"1 to {len(spec.seeds)} seeds" if spec.race else counted(len(spec.seeds), "seed")
    size = f"{'configurations' if spec.is_open_ended else counted(queue.planned, 'configuration')} of {seeds}"
    size += f", within {written_duration(spec.time)}" if spec.time else ""
    return f"{spec.name}: {size}, in {location}" + (f" ({queue.settled:,} already done)" if queue.settled else "")


def _seconds(variable: str, default: float) -> float:
    text = os.environ.get(variable) or default
    try:
        if float(text) > 0:
            return float(text)
    except ValueError:
        pass
    raise ValueError(f"{variable} is {text!r}, but must be a number above 0")


def _stopping_on_signals(queue: JobQueue, signals: list[int]) -> AbstractContextManager[None]:
    """SIGINT, SIGTERM and SIGHUP stop the sweep at a checkpoint. A second Ctrl-C does not wait for that."""

    def stop(number: int) -> None:
        if signals and number == signal.SIGINT:
            raise KeyboardInterrupt
        signals.append(number)
        queue.stopping = True

    return stop_signals(stop)


@contextmanager
def stop_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """In the block, the signals that stop a sweep go to `handle`."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)
    in_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, lambda number, _: handle(number)) for number in numbers if in_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
