"""Whatever befalls a sweep, every command gives the same statuses and the same winner."""

import json
import random
import re
import shutil
from collections import Counter

import pytest

import qsweep
from qsweep.policies import saved_policies
from qsweep.sweeps.control import stop_trial
from qsweep.sweeps.runner import prepare, run_in_process, stored_spec
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.status import describe_sweep
from qsweep.sweeps.store.directory import Directory
from qsweep.sweeps.worker.job import Report

ENV = "CartPole-v0"
RATES = [0.01, 0.0001, 0.03, 0.001, 0.00001, 0.003, 0.1, 0.0003, 0.02, 0.002]
GAMES = """
import sys, gymnasium, numpy

class Base(gymnasium.Env):
    '''Five steps. Action 1 pays 1.'''
    action_space, observation_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Box(0, 1, (1,))

    def __init__(self, exits_at=0):
        self.left = exits_at

    def observe(self):
        return numpy.float32([0])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t, self.left = self.t + 1, self.left - 1
        if not self.left:
            sys.exit(0)
        return self.observe(), float(action), self.t == 5, False, {}

class Survivor(Base):
    '''Copy the cue for 1 a step. Three mistakes in a row end the episode, so a good player's never ends.'''
    observation_space = gymnasium.spaces.Box(0, 1, (5,))

    def observe(self):
        self.cue = int(self.np_random.integers(2))
        return numpy.float32([self.cue, 1 - self.cue, self.t == 0, self.t == 1, self.t == 2])

    def step(self, action):
        right = action == self.cue
        self.t = 0 if right else self.t + 1
        return self.observe(), float(right), self.t == 3, False, {}

gymnasium.register("Base-v0", Base)
gymnasium.register("Survivor-v0", Survivor)
"""


@pytest.fixture
def games(own_code):
    (own_code / "small.py").write_text(GAMES)


def agreed(out, driver=None):
    """The winner and whether the sweep has finished, after holding every command to the table."""
    results, status = qsweep.load(out), describe_sweep(str(out))
    table = results.table(top=0)
    first = table.iloc[0] if len(table) else None
    winner = (
        first["trial"]
        if len(table) and re.fullmatch(r"finished|confirm (pending|running).*", first["status"])
        else None
    )

    told = re.search(r"trials: +\d+: (.*)", status)[1]
    counts = Counter({name: int(count) for count, name in re.findall(r"(\d+) (\w+)", told)})
    counts["untried" if Directory(out).clock().ended else "pending"] -= max(
        0, Directory(out).manifest()["planned"] - len(table)
    )
    assert +counts == Counter("finished" if own.startswith("confirm") else own.split()[0] for own in table["status"])
    assert re.findall(r"best: .*, trial (\w+)", status) == [winner] * bool(winner)
    assert [run.trial for run in results.best().values()] == [winner] * bool(winner)
    if winner:
        assert saved_policies(out, {})[0].name.split("/")[1] == winner
    if driver:
        assert {t.id: t.status for t in driver.queue.trials.values()} == dict(
            zip(table["trial"], table["status"], strict=True)
        )

    finished = bool(re.search("state: +finished", status))
    assert not driver or driver.queue.finished == finished
    if finished:
        assert not {"pending", "running"} & set(results.runs["status"])
        assert Directory(out).winners()[ENV]["winner"] == winner
        named = [load_spec(path).base["lr"] for path in out.glob("winners/*")]
        assert named == [results.runs.set_index("trial")["lr"][[winner]].iloc[0] for _ in range(bool(winner))]
    elif driver:
        assert not list(out.glob("winners/*"))
    return winner, finished


@pytest.mark.parametrize("history", range(12))
def test_after_each_step_of_a_random_history_every_command_agrees(tiny, drive, tmp_path, history):
    rng, out = random.Random(history), tmp_path / "sweep"
    method, scheduler = (
        ("grid", "random", "tpe")[history % 3],
        {"grace": 100, "reduction": 2} if history % 4 < 2 else None,
    )
    values, samples, seeds, confirm = 3, 3, 1, None

    def befall(job):
        driver.diverging = {rng.choice(job.seeds)} if rng.random() < 0.15 else set()
        return Report(error="RuntimeError: it broke") if rng.random() < 0.15 else None

    for step in range(9):
        for change in rng.sample(["values", "samples", "seeds", "confirm", "confirm", "nothing"], 2) if step else ():
            values, samples = values + (change == "values"), samples + (change in ("values", "samples"))
            seeds += change == "seeds" and seeds < 4
            if change == "confirm":
                confirm = (
                    None if confirm and rng.random() < 0.7 else {"top": rng.randint(1, 2), "seeds": rng.randint(2, 3)}
                )
        search = {"method": method} | ({} if method == "grid" else {"samples": samples + values})
        spec = tiny(
            {"lr": RATES[:values]}, {"updates": 220}, seeds=seeds, search=search, scheduler=scheduler, confirm=confirm
        )
        driver, killed = drive(spec, out, stride=100), step < 8 and rng.random() < 0.5
        driver.work(rng.randint(1, 12) if killed else 10**9, rng.randint(1, 3), befall)
        winner, finished = agreed(out, driver)
        assert finished or killed
        if step < 8 and rng.random() < 0.25 and (logs := sorted(out.glob("trials/*/*/episodes.csv"))) and finished:
            (log := rng.choice(logs)).write_bytes(log.read_bytes()[:100])
            agreed(out)
    if history == 0:
        page = qsweep.load(out).report(tmp_path / "report.html").read_text()
        rate = qsweep.load(out).table()["lr"][0]
        assert winner and float(re.search(r"lr\W+(?:</?\w+[^>]*>\W*)*([\d.e-]+)", page.partition("<h2")[2])[1]) == rate


@pytest.mark.parametrize("history", range(8))
def test_every_command_agrees_on_races_time_limits_and_requests(tiny, drive, tmp_path, history):
    rng, out = random.Random(history), tmp_path / "sweep"
    scheduler = ("race", "race", None, {"grace": 50, "reduction": 2})[history % 4]
    method, seconds, values, driver = ("gp", "grid", "tpe", "random")[(history + history // 4) % 4], 0, 6, None
    variants = {"plain": {}, "long": {"n_step": 3}} if history > 4 else {}

    def befall(job):
        driver.diverging = {rng.choice(job.seeds)} if rng.random() < 0.08 else set()
        driver.pace = rng.choice([1, 1, 3])
        if rng.random() < 0.05:
            driver.queue.finish()
        return Report(error="RuntimeError: it broke") if rng.random() < 0.08 else None

    for step in range(8):
        event = rng.choice(["time", "time", "values", "finish", "stop", "nothing"]) if step else "time"
        values += event == "values" and values < len(RATES)
        if event in ("time", "values"):
            seconds = max(seconds, round(Directory(out).clock().seconds)) + rng.randint(3, 40)
        if event == "stop" and (unfinished := [t.id for t in driver.queue.trials.values() if "ing" in t.status]):
            stop_trial(str(out), rng.choice(unfinished))
            agreed(out)
        keys = {"seeds": 3, "search": method, "scheduler": scheduler, "variants": variants, "time": f"{seconds}s"}
        spec = tiny({"lr": RATES[:values]}, {"updates": 100}, confirm={"top": 1, "seeds": 3, "untuned": True}, **keys)
        driver = drive(spec, out, search="finish" if event == "finish" else None)
        killed = step < 7 and rng.random() < 0.5
        driver.work(rng.randint(1, 12) if killed else 10**9, rng.randint(1, 3), befall)
        assert agreed(out, driver)[1] or killed


@pytest.mark.parametrize("damage", ["cut", "cut at a line", "changed", "removed"])
def test_a_damaged_log_is_named_and_trained_again(tiny, tmp_path, results, damage):
    run_in_process(tiny({"lr": RATES[:3]}), tmp_path, quiet=True)
    before, (winner, _) = results(tmp_path), agreed(tmp_path)
    content = (log := tmp_path / f"trials/{winner}/seed-1/episodes.csv").read_bytes()
    changed = {
        "cut": content[:200],
        "cut at a line": content[: content.rindex(b"\n", 0, -1) + 1],
        "changed": content.replace(b".0,", b".5,"),
    }
    log.write_bytes(changed[damage]) if damage in changed else log.unlink()
    assert agreed(tmp_path)[0] != winner
    for text in (describe_sweep(str(tmp_path)), qsweep.load(tmp_path).text()):
        assert f"trials/{winner}/seed-1: episodes.csv is damaged" in text
    run_in_process(stored_spec(str(tmp_path)), tmp_path, quiet=True)
    assert results(tmp_path) == before


def test_a_log_that_a_spreadsheet_saved_again_is_whole(tiny, tmp_path):
    run_in_process(tiny({"lr": RATES[:2]}), tmp_path, quiet=True)
    before = qsweep.load(tmp_path).text()
    for log in tmp_path.rglob("*.csv"):
        log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n").replace(b".0,", b","))
    assert agreed(tmp_path)[1] and qsweep.load(tmp_path).text() == before


def test_dropping_confirm_leaves_the_confirmed_winner(tiny, tmp_path):
    run_in_process(tiny({"lr": RATES}, seeds=1, confirm={"top": 10, "seeds": 2}), tmp_path, quiet=True)
    table = qsweep.load(tmp_path).table()
    assert table["mean"].idxmax() > 0  # the best on the tuning seed is another
    run_in_process(tiny({"lr": RATES}, seeds=1), tmp_path, quiet=True)
    assert agreed(tmp_path) == (table["trial"][0], True)


@pytest.mark.parametrize("failures", [1, 100])
def test_a_runner_up_is_confirmed_in_place_of_a_finalist_that_fails(tiny, drive, tmp_path, failures):
    failed = []

    def befall(job):
        if job.seeds[0] and len(failed) < failures:
            failed.append(job.trial)
            return Report(error="ValueError: an infinite reward")

    driver = drive(tiny({"lr": RATES[:3]}, confirm={"top": 1, "seeds": 2}), tmp_path)
    driver.work(befall=befall)
    winner, finished = agreed(tmp_path, driver)
    table = qsweep.load(tmp_path).table()
    assert finished and winner not in failed and table["trial"][table["mean"].idxmax()] == failed[0]
    assert bool(winner) == (table["status"][0] == "finished") == (failures == 1)
    for text in (describe_sweep(str(tmp_path)), " ".join(table.attrs["notes"])):
        assert "on a fresh seed, and cannot win" in text and ("No configuration was confirmed" in text) == (not winner)


def test_a_trial_that_diverged_under_asha_gains_no_pending_seed(tiny, tmp_path):
    for seeds in (1, 2):
        spec = tiny({"lr": [1e30, 0.001]}, {"loss": "MSE", "grad_clip": 0}, seeds=seeds, scheduler={"grace": 100})
        run_in_process(spec, tmp_path, quiet=True)
    assert agreed(tmp_path)[1]
    assert sorted(qsweep.load(tmp_path).runs["status"]) == ["diverged", "finished", "finished"]


def test_under_asha_a_new_trial_is_judged_on_the_seeds_that_the_old_ones_had(tiny, games):
    for rates, seeds in (([1e-6, 1e-5, 1e-4], 2), ([1e-6, 1e-5, 1e-4, 1e-3], 3)):
        spec = tiny({"lr": rates}, {"env": "small:Base-v0"}, seeds=seeds, scheduler={"grace": 100})
        run_in_process(spec, "out", quiet=True)
    *old, new = (trial.rungs[0] for trial in Directory("out").trials())
    assert [rung.seeds for rung in (*old, new)] == [2, 2, 2, 3]
    assert new.score < min(rung.score for rung in old)  # seed 2 starts badly, with any rate
    assert new.passed and qsweep.load("out").table()["lr"][0] == 1e-3


def test_an_agent_that_stopped_losing_leads(tiny, games):
    base = {"env": "small:Survivor-v0", "updates": 2000, "layers": [32], "batch_size": 32}
    run_in_process(tiny({"epsilon_end": [0.01, 0.5]}, base, confirm={"top": 2, "seeds": 2}), "out", quiet=True)
    table = qsweep.load("out").table()
    assert table["epsilon_end"].tolist() == [0.01, 0.5] and table["confirmed"][0] > 3 * table["confirmed"][1]
    assert Directory("out").winners()["small:Survivor-v0"]["winner"] == table["trial"][0]


def test_a_game_that_exits_fails_its_run_with_the_whole_traceback(tiny, games, own_code):
    spec = tiny({"env_kwargs.exits_at": [-1, 500]}, {"env": "small:Base-v0"})
    assert run_in_process(spec, "out", quiet=True).failed == 1
    [run] = [trial.runs[0] for trial in Directory("out").trials() if trial.runs[0]["status"] == "failed"]
    assert "sys.exit(0)" in run["error"] and 'File "small.py", line' in run["traceback"]
    assert 'File "/' not in run["traceback"] and "worker/training.py" in run["traceback"]
    assert run["traceback"].strip() in describe_sweep("out")


def test_a_copy_that_lacks_a_newer_setting_is_still_a_copy(tiny, tmp_path):
    run_in_process(tiny({"lr": RATES[:2]}, seeds=3), tmp_path / "new", quiet=True)
    for path in shutil.copytree(tmp_path / "new", tmp_path / "old").rglob("trial.json"):
        record = json.loads(path.read_text())
        del record["settings"]["dueling"], record["settings"]["priority_beta"]
        path.write_text(json.dumps(record))
    assert qsweep.load(tmp_path / "old", tmp_path / "new").table()["seeds"].tolist() == [3, 3]


@pytest.mark.parametrize("out", ["runs/tiny", None])
def test_a_value_with_no_sample_left_for_it_is_refused(tiny, own_code, out):
    search = {"method": "tpe", "samples": 2}
    run_in_process(tiny({"lr": RATES[:3]}, search=search), out, quiet=True)
    before = {path: path.read_bytes() for path in own_code.rglob("*") if path.is_file()}
    for attempt in (lambda spec: run_in_process(spec, out), lambda spec: prepare(spec, out, True, False)):
        with pytest.raises(ValueError, match=r"Raise search\.samples"):
            attempt(tiny({"lr": RATES[:4]}, search=search))
    assert before == {path: path.read_bytes() for path in own_code.rglob("*") if path.is_file()}


def test_a_swept_setting_with_no_effect_is_refused_and_a_fixed_one_is_named(tiny, tmp_path, capsys):
    with pytest.raises(ValueError, match=r"target_update is swept, but has no effect.*applies only"):
        run_in_process(tiny({"target_update": [100, 1000]}, {"model": "DDQN"}), tmp_path / "out")
    with pytest.raises(ValueError, match="model is always DQN"):
        run_in_process(tiny({"model": ["DQN-PCA", "DQN-GS"]}), tmp_path / "out")
    assert not (tmp_path / "out").exists()
    run_in_process(tiny(base={"channels": 16}), tmp_path / "out")
    assert re.findall(r"(\w+) has no effect here", capsys.readouterr().err) == ["channels"]


def test_a_dry_run_refuses_what_the_run_would_and_counts_only_new_work(tiny, tmp_path):
    run_in_process(tiny({"lr": RATES[:2]}), tmp_path, quiet=True)
    with pytest.raises(ValueError, match="holds a different sweep"):
        prepare(tiny({"lr": RATES[1:3]}), tmp_path, True, False)
    _, work = prepare(tiny({"lr": RATES[:3]}, seeds=3), tmp_path, True, False)
    assert (work.runs, work.updates) == (5, 1500) and "5 new, beside 4 that are done" in str(work)
