import gc
import os

from qsweep.cluster.access import load_ray
from qsweep.sweeps.driver.job_queue import JobQueue
from qsweep.sweeps.runner import run_sweep
from qsweep.sweeps.store.directory import Directory


def test_the_driver_forgets_ended_trials_and_outlives_a_crash_of_tunes_loop(tiny, tmp_path, monkeypatch):
    load_ray()
    from ray.tune.execution.tune_controller import TuneController
    from ray.tune.experiment import Trial

    held, crashes, end, step = [], [KeyError("an idle actor died")], JobQueue._end, TuneController.step
    ended = []

    def counting(self, *arguments):
        end(self, *arguments)
        ended.append(True)
        if len(ended) == 30:
            gc.collect()
            held.append(sum(type(thing) is Trial for thing in gc.get_objects()))

    def crashing(self):
        if len(ended) == 32 and crashes:
            raise crashes.pop()
        step(self)

    monkeypatch.setattr(JobQueue, "_end", counting)
    monkeypatch.setattr(TuneController, "step", crashing)
    spec = tiny({"lr": [n / 1000 for n in range(1, 36)]}, {"updates": 5}, seeds=1)
    assert run_sweep(spec, tmp_path, "local", quiet=True).failed == 0
    assert [trial.runs[0]["status"] for trial in Directory(tmp_path).trials()] == ["finished"] * 35
    assert not crashes and held[0] <= os.cpu_count() + 5
