import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from qsweep.analysis.readers import columns
from qsweep.analysis.results import load
from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.store.logs import checksum


def test_a_real_sweep_scores_as_its_driver_did(tmp_path):
    spec = {
        "base": {"observation": "state", "updates": 150, "layers": 8, "batch_size": 8},
        "space": {"lr": [0.001, 0.01, 0.1]},
        "seeds": 2,
        "confirm": {"top": 2, "seeds": 2},
        "objective": "auc",
    }
    run_in_process(load_spec(spec), str(tmp_path / "real"), quiet=True)
    results = load(tmp_path / "real")
    assert len(results.runs) == 10
    for row in results.runs.itertuples():
        assert row.mean == pytest.approx(json.loads((tmp_path / "real" / row.run / "run.json").read_text())["score"])
    best = results.best()["CartPole-v0"]
    assert best.trial == json.loads((tmp_path / "real/winners.json").read_text())["CartPole-v0"]["winner"]
    assert (tmp_path / "real" / best.name / "policy.pt").exists()


@pytest.mark.parametrize("tail", ["1", "1000,", "1000,9", "1000,9999.0,1"])
def test_a_half_written_last_line_is_not_read(sweep, tail):
    writer = sweep()
    with (writer.run({}, [1, 2, 3, 5], status="running") / "episodes.csv").open("a") as file:
        file.write(tail)
    assert load(writer.path).runs["mean"].tolist() == [4]


def test_empty_runs_stray_files_and_a_move(sweep, tmp_path):
    writer = sweep()
    good = writer.run({"lr": 0.1}, [1, 3])
    writer.run({"lr": 0.2}, [])
    (writer.run({"lr": 0.3}, [], status="running") / "episodes.csv").write_text("update,ret")
    (writer.run({"lr": 0.4}, [], status="running") / "episodes.csv").write_text("update,return,length\n")
    for folder in (writer.path, writer.path / "trials", good.parent, good):
        (folder / ".DS_Store").write_bytes(b"\0\1")
    (good.parent / "seed-0 copy").mkdir()
    table = load(writer.path.rename(tmp_path / "moved [1]")).table(by="run")
    assert table["status"].tolist() == ["finished", "running", "running", "empty"]
    assert table["mean"].fillna(-1).tolist() == [3, -1, -1, -1]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace(",10\n", ",10.0\n"),
        lambda text: "".join(",".join(f'"{c}"' for c in line.split(",")[::-1]) + "\n" for line in text.split()),
    ],
)
def test_a_log_saved_by_another_program_reads_the_same(sweep, resave):
    writer = sweep()
    log = writer.run({}, [1, 2, 3, 5]) / "episodes.csv"
    writer.run({}, [7, 9], seed=1)
    log.write_bytes(resave(log.read_text()).encode())
    assert load(writer.path).runs["mean"].tolist() == [4, 9]


def test_logs_that_are_parsed_together_stay_apart(sweep, monkeypatch):
    monkeypatch.setattr(columns, "_BATCH_BYTES", 500)
    writer, rng = sweep(), np.random.default_rng(0)
    returns = [rng.normal(size=rng.integers(1, 20)) for _ in range(30)]
    for seed, own in enumerate(returns):
        writer.run({}, own, seed)
    assert load(writer.path).runs["mean"].tolist() == pytest.approx([own[len(own) // 2 :].mean() for own in returns])


@pytest.mark.parametrize("file", ["episodes.csv", "run.json", "../trial.json"])
@pytest.mark.parametrize("damage", ["text", "binary", "folder"])
def test_an_unreadable_run_is_named_and_the_others_are_shown(sweep, command, file, damage):
    writer = sweep()
    writer.run({"lr": 0.1}, [1, 3])
    broken = writer.run({"lr": 0.2}, [5, 7]) / file
    if damage == "folder":
        broken.unlink()
        broken.mkdir()
    else:
        broken.write_bytes(b"update,return,length\n1,oops,3\n" if damage == "text" else b"\xff\x00\xfe\n\x80\n")
    result = command("table", writer.path, "--format", "json")
    assert result.code == 0
    assert "Cannot read trials/t1/" in result.err
    first = json.loads(result.out)[0]
    assert (first["mean"], first["status"]) == (3, "finished")


def test_wrong_paths_and_a_newer_format_get_clear_errors(sweep, command, tmp_path):
    writer = sweep()
    (tmp_path / "empty").mkdir()
    (writer.path / "sweep.json").write_text(json.dumps(writer.manifest | {"format": 99}))
    for path, message in {
        tmp_path / "nowhere": "does not exist",
        writer.path / "sweep.json": "is a file",
        tmp_path / "empty": "not a sweep directory",
        tmp_path: "holds some: sweep",
        writer.path: "has format 99",
    }.items():
        result = command("table", path)
        assert (result.code, result.out) == (2, "")
        assert message in result.err


def test_a_sweep_that_was_interrupted_or_has_not_started_says_so(sweep, command):
    writer = sweep()
    (writer.path / "sweep.json").write_text(json.dumps(writer.manifest | {"planned": 3}))
    assert "No run has started yet" in command("table", writer.path).out
    writer.run({}, [1, 2], status="running")
    out = command("table", writer.path).out
    assert "was interrupted" in out
    assert "Not started yet in sweep: 2 configurations" in out


def test_the_table_loads_nothing_heavy(sweep):
    writer = sweep()
    writer.seeds({}, [1, 2])
    script = "import sys; from qsweep.analysis.results import load; load(sys.argv[1]).text(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, writer.path], text=True).split()
    assert not {"torch", "numba", "ray", "pandas", "matplotlib", "statsmodels", "scipy.stats", "sklearn"} & set(loaded)


def authors_run(folder, model, notes, time="", **files):
    folder.mkdir(parents=True, exist_ok=True)
    prefix = f"CartPole_{model}_EpsilonGreedy"
    (folder / f"{prefix}_notes_cpu{time}.txt").write_text(f"GAME PARAMETERS\n{notes}\n")
    for kind, numbers in files.items():
        (folder / f"{prefix}_{kind}_cpu.csv").write_text("".join(f"{float(number)}\n" for number in numbers))
    return folder / prefix


def test_the_authors_full_repository(tmp_path):
    game = tmp_path / "CartPole-v0"
    old = "Game: CartPole-v0\nModel: DDQN_GS\nN Trains: 4\nHas target network: sort of\nInitial learning rate: 0.01"
    new = "game: CartPole-v0\nmodel: {}\nn_trains: 4\nlearning_rate: 0.001\nlayer_sizes: {}\nnum_parameters: 9"
    first = authors_run(
        game / "007", "DDQN_GS", old, "_04-04-2018__01_31", rewards=[99, 60], losses=[1, 2, 3, 6], sample_Q=[5, 7]
    )
    authors_run(
        game / "08", "DQN_PCA", new.format("DQN_PCA", "[128~ 64]"), rewards=[1, 70], losses=[1], durations=[2, 71]
    )
    authors_run(game / "08", "DQCNN_PCA_Mini", new.format("DQCNN-PCA-Mini", "Default"), rewards=[5], losses=[1] * 5)
    authors_run(game / "09", "DQN-PCA", new.format("DQN-PCA", "[32, 64, 64]"))
    broken = authors_run(game / "10", "DQN-PCA", new.format("DQN-PCA", "[128~64]"))
    broken.with_name(f"{broken.name}_rewards_cpu.csv").write_text("1.0\noops\n")
    with first.with_name(f"{first.name}_rewards_cpu.csv").open("a") as file:
        file.write("12")
    for stray in ("stats_cpu_04-04-2018.txt", "rewards_cpu.pdf", "rewards_cpu.clean.csv"):
        first.with_name(f"{first.name}_{stray}").write_text("mean: 3\n")
    for stray in ("good.clean.csv", "notes_and_data.csv"):
        (tmp_path / stray).write_text("a,b\n")

    results = load(tmp_path)
    table = results.table()
    assert table["mean"].tolist()[:3] == [70, 60, 5]
    assert table["model"].tolist()[:3] == ["DQN-PCA", "DDQN-GS", "DQCNN-PCA-Mini"]
    assert table["status"].tolist() == ["unfinished", "finished", "finished", "empty", "unreadable"]
    assert table["lr"].tolist()[:2] == [0.001, 0.01]
    assert table["layers"].tolist()[::3] == [(128, 64), (32, 64, 64)]
    assert table["run"][1] == "CartPole-v0/007"
    assert results.curves("sample_q")["sample_q"].tolist() == [5, 7]
    assert results.curves("loss", {"model": "ddqn_gs"})["loss"].tolist() == [1, 11 / 3]


def test_the_authors_returns_show_an_aborted_run_without_its_losses(tmp_path):
    notes = "model: DQN_GS\nn_trains: 100\nbatch_size: 32"
    authors_run(tmp_path / "1", "DQN_GS", notes, rewards=[30] * 43)  # 430 actions: 100 updates after the first batch
    authors_run(tmp_path / "2", "DQN_GS", notes, rewards=[30] * 42)
    assert load(tmp_path).runs[["updates", "status"]].to_numpy().tolist() == [[100, "finished"], [98, "unfinished"]]


def tune_trial(folder, params, rewards, iterations=None, done=False):
    folder.mkdir(parents=True)
    (folder / "params.json").write_text(json.dumps(params))
    steps = iterations or range(1, len(rewards) + 1)
    reports = [
        {"runner": {"reward": reward}, "training_iteration": step, "done": done and step == len(rewards)}
        for step, reward in zip(steps, rewards, strict=True)
    ]
    (folder / "result.json").write_text("".join(json.dumps(report) + "\n" for report in reports) + '{"runner": {"re')
    return folder


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_ray_tune_experiment(tmp_path, command):
    restored = tune_trial(tmp_path / "a", {"net": {"width": 1}, "seed": 7}, [1, 2, 90, 3, 5], [1, 2, 3, 3, 4])
    tune_trial(tmp_path / "b", {"net": {"width": 2}}, [8, 9], done=True)
    (tune_trial(tmp_path / "c", {"net": {"width": 3}}, [50]) / "error.txt").write_text("Traceback\nKeyError: 'x'\n")
    tune_trial(tmp_path / "d", {"net": {"width": 4}}, [1, 2, 3, float("nan")])
    tune_trial(tmp_path / "e", {"net": {"width": 5}}, [1, 1, 1, 1])
    for file in (tmp_path / "tuner.pkl", restored / "params.pkl"):
        file.write_bytes(pickle.dumps(Trap(tmp_path / "unpickled")))

    table = load(tmp_path, metric="runner/reward").table(by="run")
    assert table["net/width"].tolist() == [1, 5, 2, 3, 4]
    assert table["status"].tolist() == ["finished", "finished", "stopped", "failed", "diverged"]
    assert (table["mean"][0], table["seed"][0]) == (4, 7)
    assert "c failed: KeyError: 'x'" in table.attrs["notes"]
    assert load(tmp_path, metric="-runner/reward").table()["net/width"][0] == 5
    assert "needs --metric. It reports: runner/reward" in command("table", tmp_path).err
    assert "Did you mean runner/reward?" in command("glm", tmp_path, "--metric", "runner/rewards").err
    assert command("report", tmp_path, "--metric", "runner/reward", "--out", tmp_path / "r.html").code == 0
    assert not (tmp_path / "unpickled").exists()

    state = [[json.dumps({"relative_logdir": "a", "status": "RUNNING"}), "{}"]]
    (tmp_path / "experiment_state-1.json").write_text(json.dumps({"trial_data": state}))
    assert load(tmp_path, metric="runner/reward").runs["status"][0] == "unfinished"


def test_tune_ranges_are_recognised_with_their_scale(tmp_path):
    rng = np.random.default_rng(0)
    for trial in range(30):
        params = {"lr": 10 ** rng.uniform(-5, -1), "dropout": rng.uniform(0.01, 0.9), "depth": trial % 3}
        tune_trial(
            tmp_path / f"t{trial}", params, [2 * np.log10(params["lr"]) + params["dropout"] + rng.normal(0, 0.01)]
        )
    effects = load(tmp_path, metric="runner/reward").glm().set_index(["factor", "level"])["coef"]
    assert effects["lr", "per decade"] == pytest.approx(2, abs=0.02)
    assert effects["dropout", "per unit"] == pytest.approx(1, abs=0.05)
    assert effects["depth"].index.tolist() == [1, 2]


def rllib_trial(folder, params, rewards, done, timesteps=None):
    folder.mkdir()
    (folder / "params.json").write_text(json.dumps({"env": "Shop-v0"} | params))
    count = len(rewards)
    rows = [
        {"training_iteration": i, "timesteps_total": (timesteps or 100 * count) * i // count, "reward": reward}
        | {"done": done and i == count}
        for i, reward in enumerate(rewards, 1)
    ]
    (folder / "result.json").write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize(
    ("lengths", "done", "status"),
    [
        ((41, 40, 40), False, "unfinished"),
        ((41, 41, 40), False, "unfinished"),
        ((41, 20, 30), False, "unfinished"),
        ((41, 40, 39), True, "finished"),
    ],
)
def test_tune_trials_that_were_ended_together_have_one_status(tmp_path, lengths, done, status):
    for lr, (length, reward) in enumerate(zip(lengths, (5, 150, 300), strict=True)):
        rllib_trial(tmp_path / str(lr), {"lr": lr}, [reward] * length, done)
    table = load(tmp_path, metric="reward").table()
    assert (table["mean"].tolist(), set(table["status"])) == ([300, 150, 5], {status})


def test_a_tune_experiment_that_was_launched_twice_and_stops_by_timesteps(tmp_path):
    for address, iterations, reward in [("7f00aa10", 12, 50), ("7f55bb20", 10, 70)]:
        for k in range(2):
            params = {"callbacks": f"<function log at 0x{address}>"}
            rllib_trial(tmp_path / f"{address}-{k}", params, [reward + k] * iterations, True, 6000)
    table = load(tmp_path, metric="reward").table()
    assert table[["mean", "seeds", "status"]].to_numpy().tolist() == [[60.5, 4, "finished"]]
    assert "callbacks that differ only in a memory address" in table.attrs["notes"][-1]


def test_tune_trials_that_end_early_at_a_goal_lead_and_a_nan_diverges(tmp_path):
    for lr, rewards in enumerate([[9, 200], [9, 150, 196], [9, 20, 30, 40, 50], ["null", 9, 100, "null"]]):
        rllib_trial(tmp_path / str(lr), {"lr": lr}, rewards, True)
    table = load(tmp_path, metric="reward").table()
    assert table["lr"].tolist() == [0, 1, 2, 3]
    assert table["status"].tolist() == ["finished"] * 3 + ["diverged"]


def test_a_recorded_score_stands_only_while_its_log_is_whole(sweep):
    writer = sweep()
    for seed, returns in enumerate([[1, 1, 4, 6], [1, 1, 7, 9]]):
        folder = writer.run({}, returns, seed)
        record = json.loads((folder / "run.json").read_text()) | {"score": np.mean(returns[2:])}
        record["logs"] = {"episodes.csv": checksum((folder / "episodes.csv").read_bytes())}
        (folder / "run.json").write_text(json.dumps(record))
    assert load(writer.path).table(by="run")[["mean", "std"]].to_numpy().tolist() == [[8, 1], [5, 1]]
    assert load(writer.path).table(window="all")["mean"][0] == 3.75
    (folder / "episodes.csv").write_text((folder / "episodes.csv").read_text().replace(",9,", ",8,"))
    assert load(writer.path).table()["status"][0] == "unreadable (1 of 2)"
