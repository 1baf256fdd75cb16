"""A process that trains one job after another."""

from qsweep.sweeps.worker.job import Job, WorkerOptions
from qsweep.sweeps.worker.own_training import OwnTraining
from qsweep.sweeps.worker.seed_process import Launcher
from qsweep.sweeps.worker.training import Training
from qsweep.sweeps.worker.user_setup import UserSetup


class Worker:
    def __init__(self, setup: UserSetup) -> None:
        """`setup` finds the user's code on this machine."""
        self._launcher = Launcher(setup)

    def training(self, job: Job, options: WorkerOptions) -> Training | OwnTraining:
        return OwnTraining(job, options, self._launcher) if job.config.trainer else Training(job, options)

    def close(self) -> None:
        self._launcher.close()
