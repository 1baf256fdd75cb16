"""Real kills of real sweeps on Ray. Whatever happens, the results equal those of an undisturbed sweep."""

import json
import os
import random
import signal
import time
from unittest import mock

import pytest

from qsweep.rl.learner import Learner
from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.status import describe_sweep
from qsweep.sweeps.store.directory import Directory

OFTEN = {"QSWEEP_CHECKPOINT_SECONDS": "0.2"}
KINDS = ["worker", "ctrl-c", "everything", "full disk", "sigterm", "driver"]
HUNG = """
import pathlib, time, gymnasium

class Hung(gymnasium.Wrapper):
    def __init__(self, env, after):
        super().__init__(env)
        self.left = after

    def step(self, action):
        self.left -= 1
        if not self.left:
            pathlib.Path(__file__).with_name("hangs").touch()
            time.sleep(10**6)
        return super().step(action)
"""


def write_spec(folder, rates, updates):
    base = {
        "recipe": "paper",
        "model": "DDQN-PCA",
        "pca_components": 8,
        "pca_states": 100,
        "layers": [16],
        "batch_size": 16,
    }
    base |= {"updates": updates, "replay_size": 2000, "eval_every": updates // 4, "eval_episodes": 1}
    spec = {"name": "kills", "base": base, "space": {"lr": rates, "n_step": [1, 3]}, "seeds": 2}
    spec["resources"] = {"cpus": max(1, len(os.sched_getaffinity(0)) // 2)}  # so a large machine is not done at once
    (path := folder / "kills.yaml").write_text(json.dumps(spec))
    return path


def runs(out):
    return [(trial.id, seed, run) for trial in Directory(out).trials() for seed, run in trial.runs.items()]


def updates(out):
    return sum(run["updates"] for _, _, run in runs(out))


def strike(kind, driver, out):
    """Returns whether the driver lives on."""
    if kind == "worker":
        driver.until(driver.workers)[0].kill()
        return True
    if kind == "full disk":
        with (ballast := out.parent / "ballast").open("wb", buffering=0) as file:

            def keep_full():
                with pytest.raises(OSError, match="No space"):
                    while True:
                        file.write(bytes(1 << 20))
                return driver.process.poll() is not None

            driver.until(keep_full)
        ballast.unlink()
        assert driver.wait() == 2
        assert "No space left on device" in driver.stderr
    elif kind in ("ctrl-c", "sigterm"):
        driver.interrupt() if kind == "ctrl-c" else driver.process.terminate()
        assert driver.wait() == (130 if kind == "ctrl-c" else 143)
        assert "running" not in {run["status"] for _, _, run in runs(out)}
    else:
        driver.look()
        driver.kill_all() if kind == "everything" else driver.process.kill()
        assert driver.wait() == -signal.SIGKILL
    assert "failed" not in {run["status"] for _, _, run in runs(out)}
    return False


@pytest.fixture
def ordeal(tmp_path, small_disk, qsweep, results, finished_files):
    def suffer(spec, kills):
        """Each kill is (kind, the share of the sweep after which it comes, seconds more)."""
        run_in_process(load_spec(spec), tmp_path / "undisturbed", quiet=True)
        total, out = updates(tmp_path / "undisturbed"), (small_disk or tmp_path) / "sweep"
        driver, finished = None, {}
        for number, (kind, share, delay) in enumerate(kills):
            if kind == "full disk" and not small_disk:
                continue
            again = ("resume", out) if number % 2 else ("run", spec, "--out", out)
            driver = driver or qsweep(*again, env=OFTEN)
            driver.until(lambda d=driver: "configurations" in d.stderr)
            if share is not None:
                before = updates(out)
                driver.until(lambda b=before, s=share: (now := updates(out)) != b and now >= s * total)
            time.sleep(delay)
            print(f"{number + 1}: {kind} at {updates(out) / total:.0%}")
            finished = finished_files(out) | finished
            driver = driver if strike(kind, driver, out) else None
        assert (driver or qsweep("resume", out, env=OFTEN)).wait() == 0
        assert finished.items() <= finished_files(out).items()
        expected = results(tmp_path / "undisturbed")
        for part, found in results(out).items():
            assert found == expected[part]
        return finished

    return suffer


def test_one_kill_of_each_kind(tmp_path, ordeal):
    kills = [(kind, 0.02 + 0.1 * number, 0) for number, kind in enumerate(KINDS[:5])]
    ordeal(write_spec(tmp_path, [0.001, 0.003, 0.0003], 4000), kills)


@pytest.mark.drill
def test_twenty_kills_at_random_moments(tmp_path, ordeal):
    rng = random.Random(0)
    kinds = rng.sample(KINDS * 4, 24)[:20]
    shares = sorted(rng.uniform(0, 0.65) for _ in kinds)
    # One in five comes while Ray or its workers start.
    kills = [
        (kind, None, rng.uniform(0, 6)) if rng.random() < 0.2 else (kind, share, rng.uniform(0, 0.3))
        for kind, share in zip(kinds, shares, strict=True)
    ]
    assert ordeal(write_spec(tmp_path, [0.001, 0.003, 0.0003, 0.0001, 0.002], 12_000), kills)


@pytest.mark.drill
def test_a_timed_race_outlives_every_kind_of_kill_and_keeps_its_limit(tmp_path, qsweep):
    """Which trials it draws depends on the clock, so each run is compared with the same run made undisturbed."""
    spec, out = write_spec(tmp_path, {"loguniform": [1e-4, 1e-2]}, 2000), tmp_path / "sweep"
    arguments = ["run", spec, "search=gp", "scheduler=race", "seeds=5", "confirm.top=1", "confirm.seeds=3"]
    driver, ran = None, 0.0
    for kind in ("worker", "everything", "ctrl-c", "driver", "sigterm", None):
        if not driver:
            driver, started = qsweep(*arguments, "--time", "4m", "--out", out, env=OFTEN), time.monotonic()
        before = updates(out)
        driver.until(lambda b=before: updates(out) > b + 3000)
        if not (kind and strike(kind, driver, out)):
            assert kind or driver.wait() == 0
            driver, ran = None, ran + time.monotonic() - started
    assert 0.9 * 240 < Directory(out).clock().seconds <= min(ran, 240)
    assert "state:        finished" in describe_sweep(str(out))
    [entry] = Directory(out).winners().values()
    [winner] = [trial for trial in Directory(out).trials() if trial.id == entry["winner"]]
    raced = [seed for seed, run in winner.runs.items() if run["status"] == "finished" and seed < 10_000]
    run_in_process(load_spec(out / entry["spec"], seeds=len(raced)), tmp_path / "again", quiet=True)
    [again] = Directory(tmp_path / "again").trials()
    assert [winner.runs[seed]["logs"] for seed in raced] == [again.runs[seed]["logs"] for seed in raced]
    assert winner.runs[10_000]["status"] == "finished"


@pytest.mark.drill
def test_requests_reach_a_driver_on_ray_even_past_a_game_that_hangs(tmp_path, qsweep):
    (tmp_path / "hung.py").write_text(HUNG)
    base = {"steps": 3000, "env": "CartPole-v1", "wrappers": ["hung:Hung"]}
    spec = {"base": base, "space": {"wrappers.Hung.after": [2500, *range(10**6, 10**6 + 500)]}, "seeds": 1}
    (tmp_path / "spec.yaml").write_text(json.dumps(spec | {"confirm": {"top": 1, "seeds": 2}}))
    driver = qsweep("run", "spec.yaml", "--out", out := tmp_path / "sweep")
    driver.until((tmp_path / "hangs").exists)
    assert qsweep("stop", out, Directory(out).trials()[0].id).wait() == 0
    driver.until(lambda: sum(run["status"] == "finished" for _, _, run in runs(out)) > 2)
    assert qsweep("stop", out).wait() == 0 and driver.wait() == 130
    driver, before = qsweep("resume", out), updates(out)
    driver.until(lambda: updates(out) > before)
    finish = qsweep("finish", out)
    assert finish.wait() == driver.wait() == 0
    assert "on 2 fresh seeds" in finish.stdout and "untried" in describe_sweep(str(out))


def test_a_killed_atari_trial_goes_on_with_its_replay(tmp_path, qsweep, results):
    pytest.importorskip("ale_py")
    settings = [
        "recipe=paper",
        "env=ALE/Breakout-v5",
        "model=DQN-GS",
        "observation=frames",
        "history=4",
        "sticky_actions=0.25",
    ]
    settings += ["batch_size=4", "update_every=1", "replay_size=300", "updates=1500"]
    out = tmp_path / "killed"
    train = qsweep("train", *settings, "--out", out, env=OFTEN)

    def saved():
        return max((int(path.stem.split("-")[0]) for path in out.glob("trials/*/checkpoints/*/*.zip")), default=0)

    train.until(lambda: saved() > 300)  # the ring has gone round
    train.kill_all()
    assert train.wait() == -signal.SIGKILL

    spec = load_spec({"name": "train", "seeds": 1}, settings)
    with mock.patch.object(Learner, "load", autospec=True, side_effect=Learner.load) as load:
        run_in_process(spec, out, quiet=True)
    load.assert_called_once()
    run_in_process(spec, tmp_path / "undisturbed", quiet=True)
    assert results(out) == results(tmp_path / "undisturbed")
