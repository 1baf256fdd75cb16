"""A game that stops answering fails its own run, and one that is only slow does not."""

import re
import signal
import time

import pytest

from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.status import describe_sweep
from qsweep.sweeps.store.directory import Directory

GAME = """
import ctypes, pathlib, signal, time, traceback
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

def wait(how, seconds):
    if how == "python":
        time.sleep(seconds)
    elif how == "in pieces":
        for _ in range(round(100 * seconds)):
            time.sleep(0.01)
    else:  # native code that no signal ends
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        (ctypes.PyDLL if how == "with the GIL" else ctypes.CDLL)(None).sleep(int(seconds))

class Pausing(CartPoleEnv):
    '''Once it is in training, its first steps take `pauses` seconds.'''

    def __init__(self, pauses, how="python", render_mode=None):
        super().__init__()
        self.pauses, self.how = list(pauses), how

    def step(self, action):
        if self.pauses and any(frame.f_code.co_name == "advance" for frame, _ in traceback.walk_stack(None)):
            pathlib.Path(__file__).with_name("paused").touch()
            try:
                wait(self.how, self.pauses.pop(0))
            except Exception:
                pass
        return super().step(action)

gymnasium.register("Pausing-v0", Pausing)
"""


@pytest.fixture
def pausing(tiny, own_code):
    (own_code / "pausing.py").write_text(GAME)

    def make(*env_kwargs):
        spec = tiny({"env_kwargs": list(env_kwargs)}, {"env": "pausing:Pausing-v0"}, seeds=1)
        (own_code / "spec.yaml").write_text(spec.model_dump_json())
        return spec

    return make


def runs(out):
    return [trial.runs[0] for trial in Directory(out).trials()]


def train(qsweep, own_code, kwargs, env):
    settings = ("recipe=paper", "model=DQN", "observation=state", "layers=8", "updates=300", "env=pausing:Pausing-v0")
    started = qsweep(
        "train", *settings, f"env_kwargs={kwargs}", "--out", "out", env=env, prefix=["env", "-C", own_code]
    )
    started.until((own_code / "paused").exists)
    return started


def test_a_stuck_run_fails_where_it_stood_and_a_slow_one_finishes(pausing, tmp_path, monkeypatch):
    monkeypatch.setenv("QSWEEP_STUCK_SECONDS", "1")
    spec = pausing({"pauses": [1e6]}, {"pauses": [0.6, 2]})
    assert run_in_process(spec, tmp_path / "out", quiet=True).failed == 1
    stuck, slow = runs(tmp_path / "out")
    assert (stuck["status"], slow["status"]) == ("failed", "finished")
    assert "stuck for 1 s at pausing.py, line 8, in wait" in stuck["error"]
    assert "time.sleep(seconds)" in stuck["traceback"] and str(tmp_path) not in stuck["traceback"]
    assert not (tmp_path / "out" / "stuck").exists()


@pytest.mark.drill
def test_a_stuck_run_is_named_and_train_obeys_sigterm(pausing, own_code, qsweep):
    command = train(qsweep, own_code, '{"pauses": [1000000]}', {"QSWEEP_STUCK_SECONDS": "60"})
    command.until(lambda: "is stuck at pausing.py, line 8" in command.stderr)
    assert re.search(r"stuck: +\w+: at pausing.py, line 8", describe_sweep(str(own_code / "out")))
    command.process.terminate()
    assert command.wait() == 128 + signal.SIGTERM
    assert [run["status"] for run in runs(own_code / "out")] == ["pending"]


@pytest.mark.drill
def test_a_suspended_run_is_not_taken_for_a_stuck_one(pausing, own_code, qsweep):
    command = train(qsweep, own_code, '{"pauses": [1], "how": "in pieces"}', {"QSWEEP_STUCK_SECONDS": "4"})
    command.process.suspend()
    time.sleep(6)
    command.process.resume()
    assert command.wait() == 0


@pytest.mark.drill
def test_on_ray_the_others_finish_however_a_game_hangs(pausing, own_code, qsweep):
    pausing(*({"pauses": [1e6], "how": how} for how in ("python", "native", "with the GIL")), {"pauses": []})
    command = qsweep("run", own_code / "spec.yaml", "--out", own_code / "out", env={"QSWEEP_STUCK_SECONDS": "2"})
    assert command.until(lambda: command.process.poll() is not None, seconds=1200) and command.wait() == 1
    python, native, holding, healthy = runs(own_code / "out")
    assert "at pausing.py, line 8, in wait" in python["error"]
    assert "at pausing.py, line 14, in wait" in native["error"]
    assert "its worker died 5 times" in holding["error"]
    assert healthy["status"] == "finished"
