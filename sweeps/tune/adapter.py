"""A queue on Ray Tune: its jobs through a Searcher, and its decisions through a TrialScheduler."""

import logging
import math
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from qsweep.cluster.connect import Cluster
from qsweep.cluster.preflight import Preflight
from qsweep.cluster.ray_internals import forget_trial, trial_actor
from qsweep.sweeps.driver.job_queue import JobQueue
from qsweep.sweeps.tune.actor import ActorSetup, SweepTrainable
from qsweep.sweeps.tune.capacity import Capacity
from qsweep.sweeps.worker.job import Decision, Job, WorkerOptions
from qsweep.sweeps.worker.user_setup import UserSetup

_DRAIN_SECONDS = 8.0  # that running jobs have to report, once the sweep is stopping
_CRASHES = 3  # of Tune's loop in a row, with no report in between


class _Unsaved:
    """Tune pickles its searcher, scheduler and stopper, for a restore that we never ask of it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return object, ()

    def __deepcopy__(self, memo: object) -> object:
        return self


class QueueSearcher(_Unsaved, Searcher):
    def __init__(self, queue: JobQueue, options: WorkerOptions, capacity: Capacity, setup: ray.ObjectRef) -> None:
        super().__init__()
        self.jobs: dict[str, Job] = {}  # by the id of the Tune trial
        self._queue, self._options, self._capacity, self._setup = queue, options, capacity, setup

    def suggest(self, trial_id: str) -> Any:
        queue, capacity = self._queue, self._capacity
        # A job is chosen only when it can start, so that its sampler knows as much as it can.
        with _halting(queue):
            job = queue.next_job(capacity.slots) if queue.jobs.busy < capacity.limit else None
            resources = capacity.reserve(job) if job else None
        if job is None:
            return None if queue.jobs.busy else Searcher.FINISHED
        self.jobs[trial_id] = job
        # On a large cluster, workers report less often and the driver keeps up.
        options = replace(
            self._options,
            report_seconds=min(
                5 * self._options.report_seconds, max(self._options.report_seconds, capacity.slots / 50)
            ),
        )
        return {"job": job, "options": options, "resources": resources, "setup": self._setup}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.jobs.pop(trial_id, None)

    def save(self, checkpoint_path: str) -> None:
        """The directory has the search's history."""


class QueueScheduler(_Unsaved, FIFOScheduler):
    def __init__(self, queue: JobQueue, jobs: dict[str, Job]) -> None:
        super().__init__()
        self.reports = 0
        self._queue, self._jobs = queue, jobs
        self._pending: list[Trial] = []
        self._ended: list[Trial] = []
        self._controller: Any = None

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._controller = tune_controller
        self._pending.append(trial)

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """The trial that takes a freed actor. An older one may have its own starting, which Tune would then discard."""
        self._pending = [trial for trial in self._pending if trial.status == Trial.PENDING]
        self._forget()
        return self._pending[-1] if self._pending else None

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        self.reports += 1
        with _halting(self._queue):
            decision = self._queue.accept(self._jobs[trial.trial_id], result["report"])
        if decision == Decision.SAVE_AND_STOP:
            _save(trial)
        return self.CONTINUE if decision == Decision.GO_ON else self.STOP

    def save_running(self) -> None:
        """The sweep ends without waiting for their next reports."""
        for trial in self._controller.get_trials() if self._controller else ():
            if trial.status == Trial.RUNNING:
                _save(trial)

    def end_overdue(self) -> None:
        """Free the cores of dismissed jobs that do not report, such as one whose game hangs."""
        overdue = self._queue.jobs.overdue
        for trial in self._controller.get_trials() if overdue else ():
            if self._jobs.get(trial.trial_id) in overdue and (actor := trial_actor(trial)):
                ray.kill(actor)

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> None:
        self._ended.append(trial)

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        """The worker has died. Its job returns as a new trial: Tune's own retry hangs after a death between jobs."""
        cause = _last_error(trial)
        with _halting(self._queue):
            self._queue.lose(self._jobs[trial.trial_id], cause)

    def _forget(self) -> None:
        """Tune keeps every ended trial, and walks them all at each step."""
        while self._ended:
            forget_trial(self._controller, trial := self._ended.pop())
            shutil.rmtree(str(trial.local_path), ignore_errors=True)


def _save(trial: Trial) -> None:
    """An actor takes calls in order, so this comes before the call by which Tune stops it."""
    if actor := trial_actor(trial):
        actor.save_training.remote()


@contextmanager
def _halting(queue: JobQueue) -> Iterator[None]:
    """A fault of our own stops the sweep. It must not pass for a crash of Tune's loop, which is tried again."""
    try:
        yield
    except Exception as error:
        queue.halt(error)
        raise


def _last_error(trial: Trial) -> str:
    return " ".join(Path(trial.error_file).read_text().split("\n", 1)[-1].split())[-400:]


class _Silent(TrialProgressCallback):
    """In place of Tune's own, which holds on to every trial even when it prints nothing."""

    def on_trial_result(self, *arguments: Any, **info: Any) -> None:
        pass

    on_trial_error = on_trial_complete = on_trial_result


class _Stopper(_Unsaved, tune.Stopper):
    """Tune calls this at every turn of its loop."""

    def __init__(self, queue: JobQueue, tick: Callable[[], None], scheduler: QueueScheduler) -> None:
        self._queue, self._tick, self._scheduler, self._deadline = queue, tick, scheduler, math.inf

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        queue = self._queue
        with _halting(queue):
            self._tick()
        self._scheduler.end_overdue()
        if not (queue.stopping or queue.error):
            return queue.finished and 0 < len(queue.jobs.overdue) == len(queue.jobs.dismissed)
        self._deadline = min(self._deadline, time.monotonic() + _DRAIN_SECONDS)
        if late := time.monotonic() > self._deadline:
            self._scheduler.save_running()
        return late or not any(queue.jobs.states[job].runs for job in queue.jobs.running)


def run_on_tune(
    queue: JobQueue,
    options: WorkerOptions,
    user: UserSetup,
    cluster: Cluster,
    checks: Preflight,
    tick_driver: Callable[[], None],
) -> None:
    """Run the queue until it is finished or stopped. `tick_driver` is called many times a second."""
    spec = queue.spec
    capacity = Capacity(spec, checks, shared=not cluster.embedded)
    setup = ray.put(ActorSetup(checks.inspect, user if cluster.embedded else user.for_other_machines()))

    def tick() -> None:
        try:
            capacity.refresh()
        except OSError as error:
            queue.halt(error)
        tick_driver()

    crashes = 0
    with _quiet(), capacity:
        while not (queue.finished or queue.stopping or queue.error):
            searcher = QueueSearcher(queue, options, capacity, setup)
            scheduler = QueueScheduler(queue, searcher.jobs)
            try:
                tune.Tuner(
                    SweepTrainable,
                    tune_config=tune.TuneConfig(
                        search_alg=searcher,
                        scheduler=scheduler,
                        num_samples=-1,
                        reuse_actors=True,
                        trial_dirname_creator=attrgetter("trial_id"),
                    ),
                    run_config=tune.RunConfig(
                        name=f"qsweep-{time.time_ns()}",
                        storage_path=str(cluster.scratch),
                        stop=_Stopper(queue, tick, scheduler),
                        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                        callbacks=[_Silent()],
                        verbose=0,
                    ),
                ).fit()
            except Exception as error:
                if queue.error:
                    return
                # Tune's loop does not survive the death of an idle actor, or a kill by Ray's memory monitor.
                crashes = 1 if scheduler.reports else crashes + 1
                if crashes >= _CRASHES or isinstance(error, tune.TuneError):
                    raise
                for job in [*queue.jobs.running, *queue.jobs.dismissed]:
                    queue.lose(job, " ".join(str(error).split())[:400])


@contextmanager
def _quiet() -> Iterator[None]:
    logger = logging.getLogger("ray.tune")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
