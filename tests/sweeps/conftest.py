import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from qsweep.rl.learner import Learner
from qsweep.sweeps.driver import destination
from qsweep.sweeps.driver.clock import Clock
from qsweep.sweeps.driver.job_queue import JobQueue
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.store.directory import Directory
from qsweep.sweeps.store.recorder import Recorder
from qsweep.sweeps.worker.job import Decision, Report, WorkerOptions
from qsweep.sweeps.worker.training import Training

TINY = {
    "recipe": "paper",
    "model": "DQN",
    "observation": "state",
    "layers": [8],
    "batch_size": 8,
    "updates": 300,
    "replay_size": 500,
}


@pytest.fixture
def tiny():
    """Makes a spec whose trials take a few hundredths of a second."""

    def make(space=None, base=None, **keys):
        settings = {name: value for name, value in (TINY | (base or {})).items() if name not in (space or {})}
        return load_spec({"name": "tiny", "base": settings, "space": space or {}, "seeds": 2} | keys)

    return make


class Driver:
    """A job queue that is worked by hand. A step begins by saving, and ends at a rung or after `stride`."""

    def __init__(self, spec, out, stride=50, search=None):
        self.chosen = chosen = destination.choose(spec, str(out))
        chosen.direct(search)
        chosen.migrate()
        chosen.write_clock()
        self.seconds, self.pace = 0.0, 1.0  # by its own clock, and how far a seed's stride moves that
        clock = Clock(chosen.spec.time, chosen.clock, 0.0, lambda: self.seconds)
        self.recorder = Recorder(chosen.directory.storage)
        self.queue = JobQueue(chosen.spec, chosen.code, chosen.directory, self.recorder, clock)
        chosen.write_manifest(self.queue.planned)
        self.queue.begin()
        self.options = WorkerOptions(str(out), spec.objective.measure, 1, checkpoint_seconds=1000, report_seconds=1000)
        self.stride, self.diverging = stride, set()

    def worker(self, job):
        return Training(job, self.options)

    def step(self, training):
        advance = Learner.advance

        def briefly(learner, until, seconds):
            for index, seed in enumerate(learner.seeds):
                if seed in self.diverging:
                    learner.actor.replay.rows[index] = np.nan
            return advance(learner, min(until, learner.position + self.stride))

        training.save()
        with mock.patch.object(Learner, "advance", briefly):
            report = training.step()
        for run in report.runs.values():
            run["cpu_seconds"] = report.position / self.stride
        self.seconds += self.pace * len(report.runs)
        return report

    def work(self, steps=10**9, cores=1, befall=lambda job: None):
        """Then crash, unless all is done. `befall` may give a job's report in its place. Returns the positions."""
        positions = []
        while steps and (job := self.queue.next_job(cores)):
            training, going, instead = self.worker(job), True, befall(job)
            while steps and going:
                report = instead or self.step(training)
                assert instead or not report.error, report.traceback
                positions.append(report.position)
                going, steps = self.queue.accept(job, report) == Decision.GO_ON, steps - 1
                self.queue.tick()
                if job in self.queue.jobs.dismissed:  # its worker hears at once
                    going = False
                    if self.queue.accept(job, Report()) == Decision.SAVE_AND_STOP:
                        training.save()
        self.queue.record_clock()
        self.recorder.close()
        assert not self.recorder.error
        self.chosen.write_manifest(self.queue.planned)
        return positions


@pytest.fixture
def drive():
    return Driver


@pytest.fixture
def own_code(tmp_path, monkeypatch):
    """A current folder for a user's modules, which are forgotten afterwards with the games that they register."""
    import gymnasium

    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    for owner, name in ((sys, "path"), (sys, "meta_path")):
        monkeypatch.setattr(owner, name, list(getattr(owner, name)))
    with mock.patch.dict(gymnasium.registry):
        yield folder
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def read_board(folder):
    """Every scalar as it lies in the files, with nothing purged: {run: {tag: [(step, value)]}}."""
    runs = {}
    for path in sorted(Path(folder, "tensorboard").rglob("events.*")):
        tags = runs.setdefault(str(path.parent.relative_to(folder)), {})
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    timeless = None if value.tag.startswith("speed/") else value.simple_value
                    tags.setdefault(value.tag, []).append((event.step, timeless))
    return runs


def read_results(folder):
    """All that must not depend on what befell a sweep."""
    files = [path for pattern in ("*.csv", "*.yaml", "rungs.json") for path in Path(folder).rglob(pattern)]
    assert files
    return {
        "files": {str(path.relative_to(folder)): path.read_text() for path in files},
        "runs": {
            (trial.id, seed): (run["status"], run["updates"], run["score"])
            for trial in Directory(folder).trials()
            for seed, run in trial.runs.items()
        },
        "policies": sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("policy.pt")),
        "checkpoints": list(Path(folder).rglob("checkpoints")),
        "board": read_board(folder),
    }


@pytest.fixture
def board():
    return read_board


@pytest.fixture
def results():
    return read_results


@pytest.fixture
def finished_files():
    """When each file of each finished run was written."""

    def stamps(folder):
        records = [p for p in Path(folder).rglob("run.json") if json.loads(p.read_text())["status"] == "finished"]
        return {path: path.stat().st_mtime_ns for record in records for path in record.parent.glob("[!.]*")}

    return stamps


def heed_ctrl_c():
    """Tests that run in a shell's background inherit an ignored SIGINT, and would pass it on."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Command:
    """`qsweep ...` in a process group of its own, as a shell would start it."""

    def __init__(self, folder, arguments, env, prefix):
        self._out, self._err = (folder / f"{name}-{time.time_ns()}" for name in ("out", "err"))
        env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | env
        command = [*prefix, sys.executable, "-P", "-m", "qsweep", *map(str, arguments)]
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = psutil.Popen(
                command, cwd=folder, env=env, stdout=out, stderr=err, start_new_session=True, preexec_fn=heed_ctrl_c
            )
        self.family = {self.process}

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def stderr(self):
        return self._err.read_text()

    def look(self):
        """The processes that it has started, and that still live."""
        for member in list(self.family):
            with suppress(psutil.Error):
                self.family.update(member.children(recursive=True) if member is self.process else ())
        return [member for member in self.family if is_alive(member)]

    def until(self, condition, seconds=400):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert self.process.poll() is None or condition(), f"it ended too soon: {self.stderr}"
            assert time.monotonic() < deadline, self.stderr
            self.look()
            time.sleep(0.2)
        return result

    def workers(self):
        found = []
        for member in self.look():
            with suppress(psutil.Error):
                found += [member] if "ray::SweepTrainable" in " ".join(member.cmdline()) else []
        return found

    def interrupt(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def kill_all(self):
        for member in self.look():
            with suppress(psutil.NoSuchProcess):
                member.kill()

    def wait(self):
        """Its exit code, once it has left no process behind."""
        self.until(lambda: self.process.poll() is not None)
        deadline = time.monotonic() + 60
        while left := self.look():
            assert time.monotonic() < deadline, f"left behind: {left}"
            time.sleep(0.2)
        assert "Traceback" not in self.stderr, self.stderr
        return self.process.returncode


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def qsweep(tmp_path):
    started = []

    def start(*arguments, env=None, prefix=()):
        started.append(Command(tmp_path, arguments, env or {}, prefix))
        return started[-1]

    yield start
    for command in started:
        command.kill_all()


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 64 MB, or None without the right to mount one."""
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "none", folder], capture_output=True).returncode:
        yield None
        return
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)
