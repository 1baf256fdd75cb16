"""`trainer:`, with real processes and no Ray."""

import csv
import json
import os
import shutil
import signal
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from qsweep import load, load_policy
from qsweep.rl.config import Config
from qsweep.sweeps.driver.timing import duration
from qsweep.sweeps.runner import prepare, run_in_process, user_setup
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.status import describe_sweep
from qsweep.sweeps.store.directory import Directory
from qsweep.sweeps.worker.job import Decision
from qsweep.sweeps.worker.worker import Worker

EXAMPLES = Path(__file__).parents[3] / "examples"

HABITS = """
import ctypes, os, sys
import numpy as np

calls, drawn_on_import = [], np.random.default_rng().random()

def train(params, seed, report):
    calls.append(seed)
    habit = params["habit"] if seed == 0 else "plain"
    if habit == "silent": return
    if habit == "returns": return np.float32(7)
    report(step=np.int64(4), score=np.array([1.0]), calls=len(calls), own=drawn_on_import, drawn=np.random.rand())
    print("printed by", seed)
    if habit == "early": return 99
    if habit == "exits": sys.exit()
    if habit == "exits badly": sys.exit(3)
    if habit == "raises": 1 / 0
    if habit == "segfault": ctypes.string_at(0)
    if habit == "nan": report(step=6, score=float("nan"))
    if habit == "backwards": report(step=3, score=1)
    if habit == "array": report(step=6, score=np.ones(3))
    if habit == "text": report(step=6, score=1, note="3")
    for step in range(8, 10**9 if habit == "endless" else 13, 4):
        report(step=float(step), score=step, **{"=odd,name": 1, "lost": float("nan")})
    print("tidied up")
"""

CURVES = """
import time
from pathlib import Path

def train(params, seed, report):
    try:
        for step in range(params["every"], 10**6, params["every"]):
            with Path("turns").open("a") as file:
                print(params["x"], params["every"], seed, step, file=file)
            if params.get("fails") == seed and step > 20 and not Path("mended").exists():
                raise KeyError("unlucky")
            # Seed 0 alone would rank the trials the other way round.
            report(step=step, score=params["x"] * (3 if seed else -1) + step / 1000, loss=1 / step)
    finally:
        Path(f"stopped-{params['x']}-{params['every']}-{seed}").write_text(str(step))
"""

STUBBORN = """
import os, subprocess, sys, time
from pathlib import Path

def train(params, seed, report):
    with Path("starts").open("a") as file:
        print(seed, file=file)
    report(step=1, score=seed)
    if seed == 1 and not Path("mended").exists():
        helper = subprocess.Popen(["sleep", "600"])
        Path("pids.new").write_text(f"{os.getpid()} {helper.pid} {os.getppid()}")
        Path("pids.new").rename("pids")
        time.sleep(600)
    report(step=2, score=seed + 0.5)
"""


def spec_of(folder, source, base=None, **keys):
    (folder / "mine.py").write_text(source)
    return load_spec({"base": {"trainer": "mine:train"} | (base or {}), "seeds": 2} | keys)


def trials_by(out, name):
    return {trial.settings["params"][name]: trial for trial in Directory(out).trials()}


def rows(out, trial, seed, file):
    return list(csv.DictReader((out / f"trials/{trial.id}/seed-{seed}/{file}").read_text().splitlines()))


def test_each_habit_of_a_function_has_its_outcome_and_touches_no_other_seed(own_code, tmp_path):
    expected = {
        "plain": ("finished", 12, 12, None),
        "endless": ("finished", 12, 12, None),
        "early": ("finished", 4, 1, None),
        "exits": ("finished", 4, 1, None),
        "returns": ("finished", 10, 7, None),
        "nan": ("diverged", 6, 1, None),
        "silent": ("failed", 0, None, "ended without a score"),
        "exits badly": ("failed", 4, 1, "mine.py, line 16: it called sys.exit(3)"),
        "raises": ("failed", 4, 1, "mine.py, line 17: ZeroDivisionError"),
        "segfault": ("failed", 4, 1, "Segmentation fault"),
        "backwards": ("failed", 4, 1, "line 20: ValueError: report: step went back from 4 to 3"),
        "array": ("failed", 4, 1, "score must be one number"),
        "text": ("failed", 4, 1, "note must be one number"),
    }
    spec = spec_of(own_code, HABITS, {"steps": 10}, space={"params.habit": list(expected)})
    out = tmp_path / "out"
    assert run_in_process(spec, out, quiet=True).failed == 7
    trials = trials_by(out, "habit")
    for habit, (status, steps, score, error) in expected.items():
        first, second = trials[habit].runs.values()
        assert (first["status"], first["steps"], first["score"]) == (status, steps, score), habit
        assert error in first["error"] if error else first["error"] is None
        assert (second["status"], second["score"]) == ("finished", 12)
    assert 'File "mine.py", line 18' in trials["segfault"].runs[0]["traceback"]
    assert list(trials["plain"].runs[0]["provenance"]["code"]) == ["mine.py"]
    assert (out / f"trials/{trials['plain'].id}/seed-1/output.txt").read_text() == "printed by 1\ntidied up\n"

    def scalars(habit, seed):
        return {row["name"]: float(row["value"]) for row in rows(out, trials[habit], seed, "scalars.csv")}

    runs = [scalars("plain", 0), scalars("plain", 1), scalars("segfault", 1)]
    assert all(run.keys() == {"calls", "own", "drawn", "_odd_name"} and run["calls"] == 1 for run in runs)
    assert len({run["own"] for run in runs}) == 3, "each seed runs the module anew"
    assert runs[0]["drawn"] != runs[1]["drawn"] == runs[2]["drawn"], "numpy's global generator follows the seed"


def test_asha_judges_the_mean_at_the_first_report_past_a_rung_and_the_analysis_agrees(own_code, tmp_path, board):
    spec = spec_of(
        own_code,
        CURVES,
        {"env": "Pendulum-v1", "steps": 100},
        space={"params.x": [5, 6, 1, 2], "params.every": [7, 35]},
        scheduler={"grace": 10, "reduction": 2},
        confirm={"top": 1, "seeds": 2},
    )
    out = tmp_path / "out"
    assert not run_in_process(spec, out, quiet=True).failed
    cut = []
    for trial in Directory(out).trials():
        x, every = (trial.settings["params"][name] for name in ("x", "every"))
        past = {7: 14, 35: 35}[every]
        assert (trial.rungs[0].position, trial.rungs[0].score) == (10, pytest.approx(x + past / 1000))
        if not trial.rungs[0].passed:
            cut.append(x)
            assert [(run["status"], run["steps"]) for run in trial.runs.values()] == [("pruned", past)] * 2
            assert (own_code / f"stopped-{x}-{every}-1").read_text() == str(past), "report raised, and it tidied up"
    assert cut and 6 not in cut
    turns = [line.removeprefix("6 7 ") for line in (own_code / "turns").read_text().splitlines() if line[:3] == "6 7"]
    assert turns[:6] == ["0 7", "0 14", "1 7", "1 14", "0 21", "1 21"], "the seeds take turns"

    results = load(out)
    best = results.table().iloc[0]
    assert (best["params.x"], best["confirmed"], best["steps"]) == (6, pytest.approx(18.105), 105)
    effects = results.glm().query("factor == 'params.x'").set_index("level")["coef"]
    assert effects.iloc[-1] == pytest.approx(5, abs=0.01), "x of 6 against x of 1, whenever each reported"
    assert "Pendulum-v1" in results.report(tmp_path / "report.html").read_text()
    assert "on fresh seeds (params.x=6" in describe_sweep(str(out))
    curves = next(tags for run, tags in board(out).items() if "params.x=6 params.every=7" in run)
    assert [step for step, _ in curves["episode/test_return"]] == list(range(7, 106, 7))
    assert curves["user/loss"][0] == (7, pytest.approx(1 / 7))
    with pytest.raises(ValueError, match="a trainer reports none"):
        results.table(window="all")
    for source in (out, next(out.glob("trials/*/seed-10000"))):
        with pytest.raises(ValueError, match="trained by mine:train, so it has no policy"):
            load_policy(source)


def test_under_asha_a_failed_seed_leaves_the_others_and_alone_runs_again(own_code, tmp_path):
    params = {"x": 1, "every": 7, "fails": 0}
    spec = spec_of(own_code, CURVES, {"steps": 50, "params": params}, scheduler={"grace": 10})
    out = tmp_path / "out"
    assert run_in_process(spec, out, quiet=True).failed == 1
    assert [run["status"] for run in Directory(out).trials()[0].runs.values()] == ["failed", "finished"]
    (own_code / "mended").touch()
    (own_code / "turns").unlink()
    assert not run_in_process(spec, out, quiet=True).failed
    assert {line.split()[2] for line in (own_code / "turns").read_text().splitlines()} == {"0"}
    assert [int(row["step"]) for row in rows(out, Directory(out).trials()[0], 0, "evaluations.csv")] == [
        *range(7, 57, 7)
    ]


def test_when_a_worker_dies_its_finished_seeds_are_kept(own_code, tmp_path, drive):
    (own_code / "mended").touch()
    driver = drive(spec_of(own_code, STUBBORN, {"steps": 2}, scheduler={"grace": 1}), out := tmp_path / "out")
    queue = driver.queue
    with closing(Worker(user_setup(driver.chosen))) as worker:
        with closing(worker.training(job := queue.next_job(1), driver.options)) as training:
            while queue.trials[job.trial].search[0].status != "finished":
                assert queue.accept(job, training.step()) == Decision.GO_ON
        queue.lose(job, "killed")
        with closing(worker.training(job := queue.next_job(1), driver.options)) as training:
            while queue.accept(job, training.step()) == Decision.GO_ON:
                pass
    driver.recorder.close()
    assert (own_code / "starts").read_text().split() == ["0", "1", "1"]
    assert [run["score"] for run in Directory(out).trials()[0].runs.values()] == [0.5, 1.5]
    assert load(out).table()["mean"][0] == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_no_process_outlives_the_command_and_finished_seeds_are_kept(tmp_path, qsweep, number):
    (tmp_path / "mine.py").write_text(STUBBORN)
    command = ("train", "trainer=mine:train", "--seeds", 2)
    first = qsweep(*command)
    first.until(lambda: (tmp_path / "pids").exists() and "1 finished" in statuses(tmp_path))
    first.family |= {psutil.Process(int(pid)) for pid in (tmp_path / "pids").read_text().split()}
    os.killpg(first.process.pid, number)
    assert first.wait() == (-9 if number == signal.SIGKILL else 130)
    (tmp_path / "mended").touch()
    assert qsweep(*command).wait() == 0
    assert (tmp_path / "starts").read_text().split() == ["0", "1", "1"]


def statuses(folder):
    records = [json.loads(path.read_text()) for path in folder.glob("runs/*/trials/*/seed-*/run.json")]
    return f"{sum(record['status'] == 'finished' for record in records)} finished"


def test_the_function_gets_what_was_set_and_nothing_else():
    def params(**base):
        return load_spec({"base": {"trainer": "mine:train"} | base}).config({}).trainer_params

    assert params() == {}
    given = {"env": "Pendulum-v1", "env_kwargs": {"g": 3}, "steps": 5, "device": "cuda"}
    assert params(**given, **{"params.lr": 0.1}) == given | {"lr": 0.1}
    assert params(env="CartPole-v0") == {"env": "CartPole-v0"}
    config = Config(trainer="mine:train", env="Pendulum-v1", steps=5)
    assert Config.from_settings(config.settings).settings == config.settings


@pytest.mark.parametrize(
    ("source", "keys", "message"),
    [
        (STUBBORN, {"space": {"lr": [0.1, 0.2]}}, "lr is swept, but has no effect.*params.lr"),
        (STUBBORN, {"base": {"steps": 5, "params.steps": 6}}, "steps and params.steps would both reach"),
        (STUBBORN, {"base": {"trainer": "mine.py"}}, "module:function"),
        (STUBBORN, {"base": {"trainer": "mine:trian"}}, "Did you mean train"),
        (STUBBORN, {"objective": "auc"}, "scored by its reports"),
        (STUBBORN, {"objective": {"episodes": 5}}, "do not reach a trainer"),
        ("def train(params): pass", {}, "three arguments"),
        ("def train(params, seed, report): yield", {}, "no yield"),
        ("\n1 / 0", {}, "mine.py, line 2: ZeroDivisionError"),
    ],
)
def test_refusals_come_before_anything_trains(own_code, source, keys, message):
    with pytest.raises(ValueError, match=message):
        prepare(spec_of(own_code, source, **keys), None, True, False)


def test_a_dry_run_names_the_learners_settings_and_tries_the_function(own_code):
    def dry_run(habit, **base):
        spec = spec_of(own_code, HABITS, {"params.habit": habit} | base)
        chosen, work = prepare(spec, None, True, False)
        return work, duration(work, user_setup(chosen), 1, True)

    work, time = dry_run("plain", gamma=0.9, recipe="paper")
    assert [note.split()[0] for note in work.notes] == ["gamma", "recipe"]
    assert "mine:train, until it returns" in str(work) and "steps" not in str(work)
    assert time == "about 10 seconds on 1 core"
    with pytest.raises(ValueError, match="line 17: ZeroDivisionError"):
        dry_run("raises", steps=10)


def test_a_trainer_is_swept_beside_the_built_in_learner(own_code, tmp_path):
    base = {"env": "CartPole-v1", "steps": 300, "layers": [8], "params.habit": "plain"}
    (own_code / "mine.py").write_text(HABITS)
    spec = load_spec({"base": base, "space": {"trainer": ["none", "mine:train"]}, "seeds": 1})
    assert not prepare(spec, None, True, False)[1].notes
    run_in_process(spec, tmp_path / "out", quiet=True)
    assert sorted(load(tmp_path / "out").table()["steps"]) == [12, 300]


def test_the_ppo_example(own_code, tmp_path):
    for name in ("ppo.py", "ppo.yaml"):
        shutil.copy(EXAMPLES / name, own_code)
    small = ["steps=288", "params.n_steps=4", "params.batch_size=32", "params.n_epochs=1"]
    small += ["search.samples=1", "scheduler.grace=100", "confirm=none"]
    out = tmp_path / "out"
    assert not run_in_process(load_spec("ppo.yaml", small, seeds=1), out, quiet=True).failed
    (trial,) = Directory(out).trials()
    reports = rows(out, trial, 0, "evaluations.csv")
    assert [int(row["step"]) for row in reports] == list(range(32, 289, 32))
    assert all(-2000 < float(row["return"]) < 0 for row in reports)
