"""Time limits, `finish`, `stop` and `ls`. A hand-worked driver's clock moves a second for each seed's stride."""

import json
import threading
import time
from collections import Counter

import pytest
from typer.testing import CliRunner

import qsweep
from qsweep.cli import app
from qsweep.sweeps import control
from qsweep.sweeps.runner import Launch, run_in_process, stored_spec
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.status import describe_sweep
from qsweep.sweeps.store.directory import Directory

RANGE = {"lr": {"loguniform": [1e-5, 1e-1]}}
RATES = {"lr": [0.03, 0.01, 0.003, 0.001, 0.0003, 0.0001]}
CONFIRM = {"top": 1, "seeds": 5}
SHORT = {"updates": 60}


def search(tiny, time, **keys):
    return tiny(RANGE, SHORT, **{"search": "gp", "scheduler": "race", "seeds": 5, "confirm": CONFIRM} | keys, time=time)


def statuses(out, phase="search"):
    runs = qsweep.load(out).runs
    return Counter(runs["status"][runs["phase"] == phase])


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(
    ("written", "seconds"), [("90s", 90), ("5M", 300), ("1h30m", 5400), ("1.5 hours", 5400), ("1:00:30", 3630)]
)
def test_a_time_is_read_as_people_type_it(written, seconds):
    assert load_spec(load_spec({}, time=written).stored()).time == seconds


@pytest.mark.parametrize("written", [300, "10:00", "5 months", "0s", "-5m", "9999d"])
def test_an_ambiguous_or_impossible_time_is_refused(written):
    with pytest.raises(ValueError, match=r"^time: .* must be"):
        load_spec({"time": written})


@pytest.mark.parametrize("pace", [1, 2.5])
def test_the_limit_holds_with_all_fresh_seeds_on_a_quiet_machine_and_on_a_busy_one(tiny, drive, tmp_path, pace):
    driver = drive(search(tiny, "150s"), tmp_path, stride=30)
    driver.pace = pace
    driver.work()
    assert 135 <= driver.seconds <= 150
    assert statuses(tmp_path, "confirm") == {"finished": 5}
    status = describe_sweep(str(tmp_path))
    assert "state:        finished" in status and "on fresh seeds" in status
    assert "mean less its standard error" in " ".join(qsweep.load(tmp_path).text().split())


def test_a_machine_that_slows_down_late_costs_fresh_seeds_and_not_time(tiny, drive, tmp_path):
    def slow_down(job):
        driver.pace = 3 if job.seeds[0] >= 10_000 else 1

    (driver := drive(search(tiny, "60s", confirm={"top": 2, "seeds": 5}), tmp_path, stride=30)).work(befall=slow_down)
    table = qsweep.load(tmp_path).table()
    assert driver.seconds <= 63 and 1 <= table["confirmed_seeds"][1] <= table["confirmed_seeds"].max() < 5
    drive(stored_spec(str(tmp_path)), tmp_path, search="finish").work()
    assert statuses(tmp_path, "confirm") == {"finished": 10}


def test_the_search_does_not_end_before_the_untuned_trial_has_a_score(tiny, drive, tmp_path):
    driver = drive(search(tiny, "5m", confirm=CONFIRM | {"untuned": True}), tmp_path, stride=60)
    untuned, drawn = driver.queue.next_job(2), driver.queue.next_job(2)
    driver.queue.accept(drawn, driver.step(driver.worker(drawn)))
    driver.queue.finish()
    driver.queue.accept(untuned, driver.step(driver.worker(untuned)))
    driver.work()
    assert statuses(tmp_path) == {"finished": 2} and statuses(tmp_path, "confirm")["finished"] >= 5


def test_only_the_time_that_drivers_ran_counts(tiny, drive, tmp_path):
    drivers = []
    while not (drivers and drivers[-1].queue.finished):
        drivers.append(drive(search(tiny, "60s"), tmp_path, stride=30))
        drivers[-1].work(steps=14)
    assert len(drivers) > 3 and 54 <= sum(driver.seconds for driver in drivers) <= 62
    assert drive(search(tiny, "60s"), tmp_path).work() == []


def test_a_grid_that_ran_out_of_time_ends_as_an_unlimited_one_when_it_gets_more(tiny, drive, tmp_path, results):
    run_in_process(tiny(RATES), tmp_path / "unlimited", quiet=True)
    drive(tiny(RATES, time="30s"), out := tmp_path / "limited").work()
    assert statuses(out) == {"finished": 4, "stopped": 2} and Directory(out).winners()["CartPole-v0"]["winner"]
    assert "3 untried" in describe_sweep(str(out)) and "state:        finished" in describe_sweep(str(out))
    for spec in (tiny(RATES, time="30s", seeds=3), tiny(RATES, time="20s")):
        with pytest.raises(ValueError, match=r"has run for 30s.*Raise it"):
            drive(spec, out)
    assert drive(stored_spec(str(out), time="+10m"), out).work()[0] == 200  # from its checkpoint
    assert results(out) == results(tmp_path / "unlimited")


def test_fresh_seeds_never_steer_a_search_that_is_given_more_time(tiny, drive, tmp_path):
    searched = []
    for name, shift in (("high", 1000), ("low", -1000)):
        drive(search(tiny, "45s"), out := tmp_path / name, stride=30).work()
        fresh = list(out.glob("trials/*/seed-1000?/run.json"))
        assert fresh
        for path in fresh:
            path.write_text(json.dumps((run := json.loads(path.read_text())) | {"score": run["score"] + shift}))
        before = sum(statuses(out).values())
        drive(search(tiny, "90s"), out, stride=30).work()
        assert sum(statuses(out).values()) > before + 10
        searched.append([(trial.id, list(trial.runs)) for trial in Directory(out).trials()])
    assert searched[0] == searched[1]


def test_too_little_time_is_said_before_anything_is_written(tiny, tmp_path):
    with pytest.raises(
        ValueError, match=r"1m is too little time for an answer. One run takes about \d+ (minutes|hours)"
    ):
        run_in_process(tiny(base={"updates": 10**8}, time="1m"), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_finish_confirms_the_leader_of_a_stopped_sweep_which_then_stays_ended(tiny, drive, tmp_path, results):
    spec = tiny(RATES, confirm={"top": 1, "seeds": 2})
    drive(spec, out := tmp_path / "sweep").work(steps=14)
    drive(spec, out, search="finish").work(steps=2)  # killed while it confirms
    run_in_process(stored_spec(str(out)), out, quiet=True)
    assert statuses(out) == {"finished": 4, "stopped": 2} and statuses(out, "confirm") == {"finished": 2}
    said = command("finish", out).stdout
    assert "on 2 fresh seeds" in said and "winners/CartPole-v0.yaml" in said and "policy.pt" in said
    run_in_process(spec, out, quiet=True, launch=Launch(time.monotonic(), "reopen"))
    assert statuses(out) == {"finished": 12}


def test_finish_waits_for_the_first_trial_if_none_has_finished(tiny, drive, tmp_path):
    drive(tiny(RATES), tmp_path).work(steps=2)
    drive(tiny(RATES), tmp_path, search="finish").work()
    assert statuses(tmp_path) == {"finished": 2}


@pytest.fixture
def running(tiny, tmp_path):
    """A real driver in a thread, whose second trial would never end."""
    outcomes = []
    spec = tiny({"updates": [50, 10**9]}, seeds=1, confirm={"top": 1, "seeds": 2})
    thread = threading.Thread(target=lambda: outcomes.append(run_in_process(spec, tmp_path, quiet=True)), daemon=True)
    thread.start()
    while thread.is_alive() and len(list(tmp_path.glob("trials/*/seed-0"))) < 2:
        time.sleep(0.05)
    yield lambda: thread.join() or outcomes[0]
    control.request(str(tmp_path), "stop")


def test_stop_reaches_a_running_driver_which_saves(running, tmp_path):
    assert "running" in command("ls", tmp_path.parent).stdout.partition(f"{tmp_path} ")[2].split()[0]
    assert "Stopped" in command("stop", tmp_path).stdout
    assert running().interrupted and list(tmp_path.glob("trials/*/checkpoints/*/*.zip"))
    assert "No driver" in command("stop", tmp_path).stdout and not list(tmp_path.glob("requests/*"))


def test_finish_reaches_a_running_driver(running, tmp_path):
    assert "on 2 fresh seeds" in command("finish", tmp_path).stdout
    assert not running().interrupted and statuses(tmp_path) == {"finished": 1, "stopped": 1}


def test_one_trial_is_stopped_for_good_and_the_sweep_goes_on(running, tmp_path):
    short, endless = (trial.id for trial in Directory(tmp_path).trials())
    with pytest.raises(ValueError, match="unknown trial"):
        command("stop", tmp_path, "0")
    assert endless in command("stop", tmp_path, endless[:4]).stdout
    assert not running().interrupted and statuses(tmp_path, "confirm") == {"finished": 2}
    run_in_process(stored_spec(str(tmp_path)), tmp_path, quiet=True)
    assert statuses(tmp_path) == {"finished": 1, "stopped": 1} and not list(tmp_path.rglob("checkpoints"))
    with pytest.raises(ValueError, match="nothing left to stop"):
        command("stop", tmp_path, short)


def test_ls_lists_sweeps_and_passes_over_what_is_none(tiny, drive, tmp_path):
    run_in_process(tiny(base=SHORT), tmp_path / "whole", quiet=True)
    drive(tiny(RATES), tmp_path / "part").work(steps=7)
    (tmp_path / "notes.txt").write_text("")
    (tmp_path / "other").mkdir()
    (tmp_path / "other/sweep.json").write_text("{")
    rows = {row.split()[0].rpartition("/")[2]: row.split()[1:] for row in command("ls", tmp_path).stdout.splitlines()}
    assert {name: row[0] for name, row in rows.items()} == {
        "sweep": "state",
        "whole": "finished",
        "part": "stopped",
        "other": "unreadable",
    }
    assert "1/6" in rows["part"] and rows["whole"][-1] == f"{qsweep.load(tmp_path / 'whole').table()['mean'][0]:.2f}"
    with pytest.raises(ValueError, match="no sweep in"):
        command("ls", tmp_path / "nowhere")


def test_the_version_is_the_installed_one():
    from importlib.metadata import version

    assert command("--version").stdout == f"qsweep {version('qsweep')}\n"
