"""Logs that Stable-Baselines3 and a SummaryWriter write, for games whose returns are known beforehand."""

import json
import os
import shutil
import zipfile
from collections import OrderedDict

import gymnasium
import numpy as np
import pytest
import yaml
from stable_baselines3 import A2C, DQN
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from torch.utils.tensorboard import SummaryWriter

from qsweep.analysis.results import load


class Counter(gymnasium.Env):
    """Episodes take 10 steps, and the nth returns `pay` times n."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)
    spec = gymnasium.envs.registration.EnvSpec("Counter-v0")

    def __init__(self, pay=1):
        self.pay, self.steps = pay, 0

    def reset(self, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        ended = self.steps % 10 == 0
        return np.zeros(1, np.float32), self.pay * self.steps / 10 * ended, ended, False, {}


def train(folder, seed, killed_at=None, **settings):
    """200 steps: episodes return 1 to 20, and two test phases 150 and 350."""
    folder.mkdir(parents=True)
    tests = Monitor(Counter(100), str(folder / "eval"))
    callback = EvalCallback(tests, n_eval_episodes=2, eval_freq=100, log_path=str(folder / "eval"), verbose=0)
    model = DQN("MlpPolicy", Monitor(Counter(), str(folder)), seed=seed, buffer_size=9, learning_starts=999, **settings)
    model.learn(2e2, callback if not killed_at else lambda *_: model.num_timesteps < killed_at)
    if killed_at:
        with (folder / "monitor.csv").open("a") as file:
            file.write("99")
    else:
        model.save(folder / "model")


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stable") / "logs"
    train(folder / "dqn" / "seed1", 1, tensorboard_log=str(folder.parent / "board"))
    train(folder / "dqn" / "seed2", 2)
    train(folder / "dqn" / "seed3", 3, killed_at=105)
    return folder


def test_stable_baselines(logs):
    runs = load(logs).runs
    assert runs[["env", "seed", "status", "steps", "method", "buffer_size"]].to_numpy().tolist() == [
        ["Counter-v0", 1, "finished", 200, "dqn", 9],
        ["Counter-v0", 2, "finished", 200, "dqn", 9],
        ["Counter-v0", 3, "unfinished", 100, "dqn", 9],
    ]
    assert runs["mean"].fillna(0).tolist() == [350, 350, 0]
    assert load(logs).table(by="run", window="second-half")["mean"].tolist() == [15.5, 15.5, 8]
    assert load(logs).table()["status"].tolist() == ["unfinished (1 of 3)"]
    assert load(logs).curves("evaluation")["step"].tolist() == [100, 200] * 2
    assert load(*(logs / "dqn").iterdir(), logs).table()["seeds"].tolist() == [3]


def test_the_tensorboard_files_of_stable_baselines(logs):
    assert load(logs.parent / "board").runs[["mean", "method"]].to_numpy().tolist() == [[350, "DQN"]]
    # The mean of all episodes so far, after each fourth one.
    assert load(logs.parent / "board").curves()["return"].tolist() == [2.5, 4.5, 6.5, 8.5, 10.5]


def test_monitors_alone_are_told_apart_by_their_folders(logs, tmp_path):
    for name, seed in {"a_lr0.01_seed0": 1, "a_lr0.01_seed1": 3, "b_batch_32/0": 2, "b_batch_64/0": 2}.items():
        (tmp_path / name).mkdir(parents=True)
        text = (logs / "dqn" / f"seed{seed}" / "monitor.csv").read_text()
        (tmp_path / name / "monitor.csv").write_text("\ufeff" + text, newline="\r\n")
    assert load(tmp_path).runs[["method", "status", "mean"]].to_numpy().tolist() == [
        ["a_lr0.01", "finished", 15.5],
        ["a_lr0.01", "unfinished", 8],
        ["b_batch_32", "finished", 15.5],
        ["b_batch_64", "finished", 15.5],
    ]


def test_numbered_monitors_that_ran_one_after_the_other_are_runs(logs, tmp_path):
    for seed in (1, 2):
        shutil.copy(logs / "dqn" / f"seed{seed}" / "monitor.csv", tmp_path / f"{seed}.monitor.csv")
    assert load(tmp_path).table()[["seeds", "mean", "steps"]].to_numpy().tolist() == [[2, 15.5, 200]]


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def zoo_run(folder, seed, config, steps=200):
    """Laid out as RL Zoo does, which dumps its settings with Python's tags."""
    pays = iter([1, 3])
    games = make_vec_env(lambda: Counter(next(pays)), 2, monitor_dir=str(folder))
    A2C("MlpPolicy", games, n_steps=50).learn(steps)
    (folder / "Counter-v0").mkdir()
    arguments = OrderedDict(algo="a2c", env="Counter-v0", n_timesteps=-1, seed=seed, log_folder="logs")
    (folder / "Counter-v0" / "args.yml").write_text(yaml.dump(arguments))
    (folder / "Counter-v0" / "config.yml").write_text(yaml.dump(OrderedDict(config, n_timesteps=2e2, n_envs=2)))


def test_the_zoo_and_nothing_in_it_is_run(tmp_path):
    trap = Trap(tmp_path / "ran")
    config = {"learning_rate": 1e-5, "train_freq": (1, "episode"), "policy_kwargs": "dict(net_arch=[8])", "x": trap}
    zoo_run(tmp_path / "a2c" / "Counter-v0_1", 7, config)
    zoo_run(tmp_path / "a2c" / "Counter-v0_2", 8, config, steps=100)
    runs = load(tmp_path).runs
    # The later half of the episodes of both games: 6 to 10, and three times those.
    assert runs[["seed", "status", "steps", "mean"]].to_numpy().tolist() == [
        [7, "finished", 200, 16],
        [8, "unfinished", 100, 9],
    ]
    assert runs[["method", "learning_rate", "train_freq"]].iloc[0].tolist() == ["a2c", 1e-5, (1, "episode")]

    np.savez(tmp_path / "evaluations.npz", timesteps=[1], results=np.array([trap], object))
    assert "evaluations.npz is damaged" in load(tmp_path).runs["error"][0]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("file", "text", "problem"),
    [
        ("monitor.csv", "#{}\nr,l,t\n1,2,3\nx,2,3\n", "monitor.csv is damaged"),
        ("monitor.csv", "r;l;t\n1;2;3\n", "columns must be r, l and t"),
        ("game/args.yml", "a: " + "[" * 99, "nested over 20 deep"),
        (
            "game/args.yml",
            "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)),
            "over",
        ),
    ],
)
def test_a_damaged_run_is_named(logs, tmp_path, file, text, problem):
    shutil.copytree(logs / "dqn" / "seed1", tmp_path / "run")
    (tmp_path / "run" / file).parent.mkdir(exist_ok=True)
    (tmp_path / "run" / file).write_text(text)
    [note] = [note for note in load(tmp_path).table().attrs["notes"] if note.startswith("Cannot read run")]
    assert problem in note


def test_a_model_that_is_cut_off_is_passed_over(logs, tmp_path):
    shutil.copytree(logs / "dqn" / "seed1", tmp_path / "run")
    (tmp_path / "run" / "model.zip").write_bytes(b"PK")
    with zipfile.ZipFile(tmp_path / "run" / "other.zip", "w") as archive:
        archive.writestr("data", json.dumps([1]))
    assert load(tmp_path).runs["mean"].tolist() == [350]


def cleanrl(folder, seed, returns, first=0, new_style=False, **arguments):
    """An episode every 10 steps."""
    arguments = {"exp_name": "dqn", "seed": seed, "env_id": "Counter-v0", "total_timesteps": 200} | arguments
    with SummaryWriter(folder / f"Counter-v0__dqn__{seed}__170000000{seed}", filename_suffix=str(first)) as writer:
        rows = "\n".join(f"|{key}|{value}|" for key, value in arguments.items())
        writer.add_text("hyperparameters", f"|param|value|\n|-|-|\n{rows}")
        for episode, value in enumerate(returns, first):
            writer.add_scalar("charts/episodic_return", value, 10 * episode + 9, new_style=new_style)
            writer.add_scalar("losses/td_loss", 1 / (1 + episode), 10 * episode + 9)
    return sorted((folder / f"Counter-v0__dqn__{seed}__170000000{seed}").iterdir())[-1]


def test_cleanrl(tmp_path, command):
    cleanrl(tmp_path, 1, range(20), learning_rate=2.5e-4, wandb_entity=None, cuda=True)
    cleanrl(tmp_path, 2, range(0, 40, 2), new_style=True, learning_rate=2.5e-4, cuda=False)
    killed = cleanrl(tmp_path, 3, [1, 1, 5, 7, 99], learning_rate=2.5e-4)
    killed.write_bytes(killed.read_bytes()[:-70])  # in the middle of the last return
    runs = load(tmp_path).runs
    assert runs[["seed", "status", "steps", "mean", "learning_rate"]].to_numpy().tolist() == [
        [1, "finished", 200, 14.5, 2.5e-4],
        [2, "finished", 200, 29, 2.5e-4],
        [3, "unfinished", 39, 6, 2.5e-4],
    ]
    assert load(tmp_path).table()["seeds"].tolist() == [3]
    assert load(tmp_path, metric="-losses/td_loss").runs["mean"][2] == pytest.approx(-(1 / 3 + 1 / 4) / 2)
    assert "Did you mean losses/td_loss?" in command("table", tmp_path, "--metric", "losses/td").err

    cleanrl(tmp_path, 3, [3] * 18, first=2, learning_rate=2.5e-4)  # resumed from before the kill
    assert load(tmp_path).curves(where={"seed": 3})["return"].tolist() == [1, 1] + [3] * 18
    killed.write_bytes(killed.read_bytes()[:200] + bytes(80) + killed.read_bytes()[280:])
    assert "its event file is damaged" in load(tmp_path).runs["error"][2]


def test_a_seed_that_was_started_again_counts_once(tmp_path):
    for attempt, returns in enumerate([[1, 2], range(20), range(20)]):
        cleanrl(tmp_path / str(attempt), 1, returns)
    assert load(tmp_path).table()[["mean", "status"]].to_numpy().tolist() == [[14.5, "finished"]]
    assert load(tmp_path).compare()["seeds"].tolist() == [1]


def test_all_stand_beside_ours(logs, sweep, tmp_path, command):
    ours = sweep("ours", objective={"measure": "evaluation"})
    for seed in (0, 1):
        ours.run({"env": "games:Counter-v0"}, [1, 1, 40, 50 + seed], seed, tests=[500 + seed])
        cleanrl(tmp_path / "runs", seed, range(20))
    tested = load(ours.path, logs).compare(baseline="dqn", per_game=True)
    assert tested[["level", "mean", "seeds"]].to_numpy().tolist() == [["ours", 500.5, 2], ["dqn", 350, 2]]

    results = load(ours.path, logs, tmp_path / "runs")
    frame = results.compare(per_game=True)
    assert dict(zip(frame["level"], frame["mean"], strict=True)) == {
        "ours": 45.25,
        "dqn (Stable-Baselines3)": 15.5,
        "dqn (TensorBoard)": 14.5,
    }
    assert "Runs in runs have no test phase, so all are scored by their training episodes." in frame.attrs["notes"]
    assert results.compare("model")["level"][0] == "DQN-PCA"
    assert results.table()["source"].tolist() == ["qsweep", "TensorBoard", "Stable-Baselines3"]
    assert command("report", ours.path, logs, tmp_path / "runs", "--out", tmp_path / "report.html").code == 0
    assert "these logs are neither" in command("table", ours.path, "--metric", "reward").err
