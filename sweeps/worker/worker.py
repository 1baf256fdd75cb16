"""A process that trains one job after another."""

from collections.abc import Callable

from qsweep.sweeps.worker.job import Job, WorkerOptions
from qsweep.sweeps.worker.own_training import OwnTraining
from qsweep.sweeps.worker.seed_process import Launcher
from qsweep.sweeps.worker.user_setup import UserSetup
from qsweep.sweeps.worker.watchdog import WatchedTraining


class Worker:
    def __init__(self, setup: UserSetup, stopping: Callable[[], bool] | None = None) -> None:
        """`setup` finds the user's code on this machine. `stopping` is given by a driver in this process."""
        self._launcher = Launcher(setup)
        self._stopping = stopping

    def training(self, job: Job, options: WorkerOptions) -> WatchedTraining | OwnTraining:
        if job.config.trainer:
            return OwnTraining(job, options, self._launcher)
        return WatchedTraining(job, options, self._stopping)

    def close(self) -> None:
        self._launcher.close()
