import gc
import os

import pytest

from qsweep.cluster.ray_internals import load_ray
from qsweep.sweeps.driver.job_queue import JobQueue
from qsweep.sweeps.runner import run_sweep
from qsweep.sweeps.store.directory import Directory


def test_the_driver_forgets_ended_trials_and_outlives_a_crash_of_tunes_loop(tiny, tmp_path, monkeypatch):
    load_ray()
    from ray.tune.execution.tune_controller import TuneController
    from ray.tune.experiment import Trial

    held, crashes, accept, step = [], [KeyError("an idle actor died")], JobQueue.accept, TuneController.step
    ended = []

    def counting(self, job, report):
        if report.done:
            ended.append(True)
        if len(ended) == 30 and not held:
            gc.collect()
            held.append(sum(type(thing) is Trial for thing in gc.get_objects()))
        return accept(self, job, report)

    def crashing(self):
        if len(ended) == 32 and crashes:
            raise crashes.pop()
        step(self)

    monkeypatch.setattr(JobQueue, "accept", counting)
    monkeypatch.setattr(TuneController, "step", crashing)
    spec = tiny({"lr": [n / 1000 for n in range(1, 36)]}, {"updates": 5}, seeds=1)
    assert run_sweep(spec, tmp_path, "local", quiet=True).failed == 0
    assert [trial.runs[0]["status"] for trial in Directory(tmp_path).trials()] == ["finished"] * 35
    assert not crashes and held[0] <= os.cpu_count() + 5


def test_a_fault_in_the_driver_is_raised_and_not_taken_for_a_workers_death(tiny, tmp_path, monkeypatch):
    faults, next_job = [], JobQueue.next_job

    def faulty(self, cores):
        if self.jobs.running and not faults:
            faults.append(ZeroDivisionError("in the driver"))
            raise faults[0]
        return next_job(self, cores)

    monkeypatch.setattr(JobQueue, "next_job", faulty)
    monkeypatch.setattr(JobQueue, "lose", lambda *arguments: faults.append(arguments))
    with pytest.raises(ZeroDivisionError, match="in the driver"):
        run_sweep(tiny({"lr": [0.1, 0.01]}), tmp_path, "local", quiet=True)
    assert len(faults) == 1
