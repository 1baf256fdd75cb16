"""qsweep among a user's own Ray code. The tests that need Ray share one."""

import json
import math
import os
import runpy
import signal
import sys
import threading
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest

import qsweep
from qsweep.cluster.ray_internals import load_ray
from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.store.directory import Directory

EXAMPLES = Path(__file__).parents[3] / "examples"
SMALL = {"env": "CartPole-v1", "steps": 600, "layers": [16], "batch_size": 16, "eval_every": 200, "eval_episodes": 3}

NOTEBOOK = """
import gymnasium

PAYS = 3.0

class Corridor(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 1, PAYS, True, False, {}

gymnasium.register("Corridor-v0", Corridor)

def play_once(params, seed, report):
    game = gymnasium.make(params["env"])
    game.reset()
    report(step=params["steps"], score=2 * game.step(0)[1])
"""


@pytest.fixture
def trainable():
    load_ray()  # or Tune's Trainable would look for this machine's outside address
    return qsweep.Trainable


def test_it_learns_exactly_as_a_sweep_does_across_a_checkpoint(trainable, tmp_path):
    run_in_process(load_spec({"base": SMALL, "seeds": 2}), tmp_path / "sweep", quiet=True)
    swept = Directory(tmp_path / "sweep").trials()[0].runs[1]
    first, second = (trainable(SMALL | {"seed": np.int64(1)}) for _ in range(2))
    assert not first.train()["done"]
    second.restore(saved := first.save(str(tmp_path / "checkpoint")))
    second.train()
    last = second.train()
    assert last["done"] and (last["steps"], last["updates"]) == (swept["steps"], swept["updates"])
    assert (last["score"], last["loss"]) == (swept["score"], swept["metrics"]["loss"])
    assert qsweep.load_policy(Path(saved.checkpoint.path, "policy.pt")).config.env == "CartPole-v1"


def test_a_checkpoint_goes_on_under_other_hyperparameters(trainable, tmp_path):
    source = trainable(SMALL)
    source.train()
    saved = source.save(str(tmp_path))

    def last_result(**changes):
        clone = trainable(SMALL | changes)
        clone.restore(saved)
        assert clone.train()["steps"] == 400
        return clone.train()

    same = last_result()
    for change in ({"lr": 0.02}, {"gamma": 0.5}, {"n_step": 1}, {"tau": 0.1}, {"loss": "MSE"}):
        assert last_result(**change)["sample_q"] != same["sample_q"], change
    assert last_result(epsilon_end=0.5)["epsilon"] == 0.5
    assert last_result(update_every=10)["lr"] == 0, "annealing ends at zero, and never passes it"
    for change in ({"layers": [8]}, {"replay_size": 100}, {"priority": 0.5}):
        with pytest.raises(ValueError, match=f"cannot go on with {next(iter(change))}="):
            last_result(**change)


def test_bad_settings_are_refused_and_a_divergence_ends_the_trial(trainable):
    for config, message in [
        ({"learning_rate": 1}, "Did you mean lr"),
        ({"seed": -1}, "seed is -1"),
        ({"network": dict}, "text"),
    ]:
        with pytest.raises(ValueError, match=message):
            trainable(config)
    with pytest.warns(UserWarning, match="pca_states has no effect"):
        trainable.default_resource_request({"pca_states": 100})
    result = trainable(SMALL | {"lr": 1e30, "eval_every": 600}).train()
    assert result["done"] and math.isnan(result["score"])


@pytest.fixture(scope="module")
def ray():
    with qsweep.local_ray():
        import ray

        yield ray


def test_tunes_asha_and_optuna_run_it_and_the_table_needs_no_metric(ray, tmp_path):
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.optuna import OptunaSearch

    points = [{"lr": 0.01, "max_episode_steps": most} for most in (500, 400, 3)]  # no return can pass its limit
    space = {"lr": tune.loguniform(1e-3, 1e-2), "max_episode_steps": tune.randint(3, 501)}
    grid = tune.Tuner(
        qsweep.Trainable,
        param_space=SMALL | space,
        tune_config=tune.TuneConfig(
            metric="score",
            mode="max",
            search_alg=OptunaSearch(points_to_evaluate=points, seed=0),
            scheduler=ASHAScheduler(reduction_factor=2),
            num_samples=5,
            max_concurrent_trials=1,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(name="asha", storage_path=str(tmp_path), verbose=0),
    ).fit()
    assert not grid.errors
    table = qsweep.load(tmp_path / "asha").table(by="run")
    assert sorted(table["mean"]) == sorted(result.metrics["score"] for result in grid)
    assert list(table.query("max_episode_steps == 3")["status"]) == ["stopped"]
    assert table["status"][0] == "finished" and table["mean"][0] > 3
    family = {process.pid for process in psutil.Process().children(recursive=True)} | {os.getpid()}
    ends = {
        end.ip for link in psutil.net_connections() if link.pid in family for end in (link.laddr, link.raddr) if end
    }
    assert ends and ends <= {"127.0.0.1", "::ffff:127.0.0.1"}


def test_the_example_of_population_based_training(ray, tmp_path):
    train_population = runpy.run_path(str(EXAMPLES / "pbt.py"))["train_population"]
    grid = train_population(tmp_path / "pbt", steps=2000, population=2, interval=6)
    assert not grid.errors
    assert list((tmp_path / "pbt").glob("pbt_policy_*")), "a member was replaced by a changed copy of the other"
    for result in grid:
        reports = [json.loads(line) for line in Path(result.path, "result.json").read_text().splitlines()]
        assert (reports[-1]["steps"], reports[-1]["lr"]) == (2000, reports[-1]["config"]["lr"])
    assert list(qsweep.load(tmp_path / "pbt").table()["status"]) == ["finished"] * 2


def test_run_sends_a_notebooks_game_and_trainer_to_the_callers_cluster(ray, own_code, capsys):
    def state():
        return signal.getsignal(signal.SIGTERM), {k: v for k, v in os.environ.items() if k.startswith(("RAY", "TUNE"))}

    kept, before = ray.put("kept"), state()
    spec = {"base": {"env": "Corridor-v0", "steps": 100}, "space": {"trainer": ["none", "__main__:play_once"]}}
    with mock.patch.dict(notebook := vars(sys.modules["__main__"])):
        exec(NOTEBOOK, notebook)
        results = qsweep.run(spec, seeds=1)
    assert list(results.table()["mean"]) == [6, 3]
    assert "1 node" in capsys.readouterr().err, "it ran on the caller's cluster, and its progress reached sys.stderr"
    assert (ray.get(kept), state()) == ("kept", before)


def test_run_raises_whatever_befalls_its_driver(ray, own_code):
    with pytest.raises(ValueError, match="HOST:PORT"):
        qsweep.run({"base": SMALL}, address="head:port")

    def kill_driver():
        while not (locks := [path for path in own_code.glob("killed/sweep.lock") if path.stat().st_size]):
            threading.Event().wait(0.05)
        os.kill(json.loads(locks[0].read_text())["pid"], signal.SIGKILL)

    threading.Thread(target=kill_driver, daemon=True).start()
    with pytest.raises(ConnectionError, match="The same call goes on"):
        qsweep.run({"base": SMALL}, out="killed")
