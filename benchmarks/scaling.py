"""How a sweep scales: with cores, with the number of trials, and with the number of workers.

python -m benchmarks.scaling cores      one sweep on one core and on two; needs a quiet machine, and Linux
python -m benchmarks.scaling trials     the driver's CPU time and memory over 2,000 very short trials
python -m benchmarks.scaling workers    the driver's CPU time for each result, with many workers reporting
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest import mock

import psutil

from qsweep.cluster.auth import write_token
from qsweep.cluster.environment import environment
from qsweep.cluster.node.process import Node, NodeOptions, private_folder
from qsweep.sweeps.driver.job_queue import JobQueue
from qsweep.sweeps.runner import run_sweep
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.worker.job import Decision, Job, Report

UPDATES = 30_000  # of each run in the quick start's grid, for `cores`: minutes, so that start-up is a small part
# It sleeps, so that two cores can carry many workers. Its episodes last 10 steps.
IDLE_GAME = """
import time, gymnasium, numpy

class Idle(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode=None):
        pass

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return numpy.zeros(1, "float32"), {}

    def step(self, action):
        time.sleep(0.005)
        return numpy.zeros(1, "float32"), 1.0, False, False, {}

gymnasium.register("Idle-v0", Idle, max_episode_steps=10)
"""


class Sample(NamedTuple):
    trial: str
    done: bool
    cpu: float  # seconds so far, in all of the driver's threads
    wall: float
    memory: int


@contextmanager
def sampled(enough: Callable[[list[Sample]], bool] = lambda samples: False) -> Iterator[list[Sample]]:
    """The state of this process, the driver, at each result that it takes, until there are `enough`."""
    samples: list[Sample] = []
    accept, process = JobQueue.accept, psutil.Process()

    def counting(queue: JobQueue, job: Job, report: Report) -> Decision:
        queue.stopping = queue.stopping or enough(samples)
        if not queue.stopping:
            memory = process.memory_info().rss
            samples.append(Sample(job.trial, report.done, time.process_time(), time.monotonic(), memory))
        return accept(queue, job, report)

    with mock.patch.object(JobQueue, "accept", counting):
        yield samples


def cores(folder: Path) -> None:
    allowed = sorted(os.sched_getaffinity(0))

    def timed(count: int, out: Path, *overrides: str) -> tuple[float, float]:
        """Seconds for the whole command, and from its first episode on."""
        command = [sys.executable, "-m", "qsweep", "run", "quickstart", *overrides, f"--out={out}", "--address=local"]
        pin, started = partial(os.sched_setaffinity, 0, allowed[:count]), time.monotonic()
        with subprocess.Popen(command, preexec_fn=pin, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            while run.poll() is None and not any(out.glob("trials/*/seed-*/episodes.csv")):
                time.sleep(0.1)
            first = time.monotonic()
        if run.returncode:
            raise SystemExit(f"failed: {' '.join(command)}")
        return time.monotonic() - started, time.monotonic() - first

    subprocess.run([sys.executable, "-m", "qsweep", "train", "updates=10", f"--out={folder}/warm"], capture_output=True)
    one, two = (timed(count, folder / str(count), f"updates={UPDATES}") for count in (1, 2))
    for name, slow, fast in zip(("whole command", "from the first episode"), one, two, strict=True):
        print(f"{name:<24}one core {slow:5.1f} s   two cores {fast:5.1f} s   {slow / fast:.2f}x")


def trials(folder: Path, count: int = 2000, parts: int = 4) -> None:
    base = {
        "recipe": "paper",
        "model": "DQN",
        "observation": "state",
        "layers": [4],
        "updates": 1,
        "batch_size": 2,
        "replay_size": 100,
    }
    spec = load_spec({"base": base, "space": {"lr": [(i + 1) * 1e-6 for i in range(count)]}, "seeds": 1})
    with sampled() as samples:
        run_sweep(spec, folder / "sweep", "local", quiet=True)
    ends = [sample for sample in samples if sample.done]
    assert len(ends) == count
    for part in range(parts):
        start, stop = part * count // parts, (part + 1) * count // parts
        first, last, steps = ends[start], ends[stop - 1], stop - 1 - start
        print(
            f"trials {start + 1:>5,} to {stop:>5,}:  driver CPU {(last.cpu - first.cpu) / steps * 1e3:5.1f} ms a trial"
            f"   wall {(last.wall - first.wall) / steps * 1e3:5.1f} ms   memory {last.memory / 2**20:.0f} MiB"
        )


def workers(folder: Path, count: int = 16, out: str | None = None, results: int = 300) -> None:
    (folder / "idle.py").write_text(IDLE_GAME)
    (folder / "spec.yaml").write_text(
        "base: {recipe: paper, env: 'idle:Idle-v0', model: DQN, observation: state, layers: [4]}"
    )
    rates = ",".join(f"{i + 1}e-4" for i in range(count))
    spec = load_spec(
        folder / "spec.yaml", [f"lr={rates}", "updates=100000", "batch_size=2", "replay_size=100"], seeds=3
    )

    def steady(samples: list[Sample]) -> list[Sample]:
        """Those since every worker has reported."""
        firsts = {sample.trial: at for at, sample in reversed(list(enumerate(samples)))}
        return samples[max(firsts.values()) :] if len(firsts) == count else []

    write_token(folder / "token")
    with environment(RAY_AUTH_TOKEN=None, RAY_AUTH_TOKEN_PATH=str(folder / "token")):
        node = Node(NodeOptions(private_folder(), cpus=count, memory=count * 2**30))
        try:
            with sampled(lambda samples: len(steady(samples)) > results) as samples:
                run_sweep(spec, out or folder / "sweep", node.ready()["address"], quiet=True)
        finally:
            node.stop()
    first, *rest = steady(samples)
    cpu, wall, results = rest[-1].cpu - first.cpu, rest[-1].wall - first.wall, len(rest)
    print(f"{count} workers, {results} results in {wall:.0f} s: driver CPU {cpu / results * 1e3:.1f} ms a result")


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (cores, trials, workers)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=measures)
    with TemporaryDirectory() as scratch:
        measures[parser.parse_args().measure](Path(scratch))
