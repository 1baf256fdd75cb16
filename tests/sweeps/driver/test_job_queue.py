"""The driver's decisions, with real training in this process, and crashes at chosen moments."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from qsweep.sweeps.driver.job_queue import DEATHS
from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.status import describe_sweep
from qsweep.sweeps.store.directory import Directory
from qsweep.sweeps.worker.checkpoints import Checkpoints
from qsweep.sweeps.worker.job import Decision

RATES = {"lr": [0.03, 0.01, 0.003, 0.001, 0.0003, 0.0001, 0.00003, 0.00001]}
ASHA = {"grace": 100, "reduction": 2}


def statuses(out):
    return Counter(run["status"] for trial in Directory(out).trials() for run in trial.runs.values())


@pytest.mark.parametrize(
    "base",
    [
        {"eval_every": 100},
        {"observation": "pixels", "model": "DDQN-PCA", "pca_states": 100, "n_step": 3, "eval_every": 70},
    ],
)
def test_a_sweep_that_keeps_crashing_and_moving_ends_as_an_undisturbed_one(tiny, drive, tmp_path, results, base):
    spec = tiny({"lr": RATES["lr"][:5]}, base, scheduler=ASHA, confirm={"top": 2, "seeds": 2})
    run_in_process(spec, tmp_path / "undisturbed", quiet=True)
    out = tmp_path / "0"
    for move in range(1, 200):
        (driver := drive(spec, out)).work(steps=2 + move % 3)
        if driver.queue.finished:
            break
        out = Path(shutil.move(out, tmp_path / str(move)))
    assert move > 5 and statuses(out)["pruned"]
    assert results(out) == results(tmp_path / "undisturbed")


@pytest.mark.parametrize("suffix", ["state", "zip"])
@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
@pytest.mark.parametrize(("damaged", "restart"), [(0, 150), (1, 100), (2, 0)])
def test_a_damaged_checkpoint_falls_back(tiny, drive, tmp_path, results, suffix, damage, damaged, restart):
    run_in_process(tiny(), tmp_path / "undisturbed", quiet=True)
    out = tmp_path / "sweep"
    assert drive(tiny(), out).work(steps=4) == [50, 100, 150, 200]
    files = sorted(out.rglob(f"*.{suffix}"), reverse=True)
    assert len(files) == 2
    for path in files[:damaged]:
        content = bytearray(path.read_bytes())
        content[len(content) // 3] ^= 1
        path.unlink() if damage == "remove" else path.write_bytes(content if damage == "flip" else content[:100])
    assert drive(tiny(), out).work()[0] == restart + 50
    assert results(out) == results(tmp_path / "undisturbed")


@pytest.mark.parametrize("name", ["trial.json", "run.json"])
def test_what_has_a_damaged_record_runs_again(tiny, tmp_path, results, name):
    run_in_process(tiny(), tmp_path, quiet=True)
    before = results(tmp_path)
    next(tmp_path.rglob(name)).write_text('{"updates": "many"')
    assert "unreadable" in describe_sweep(str(tmp_path))
    run_in_process(tiny(), tmp_path, quiet=True)
    assert results(tmp_path) == before


def test_checkpoints_come_by_elapsed_time_and_go_when_the_trial_ends(tiny, tmp_path, monkeypatch):
    saved = []
    save = Checkpoints.save
    monkeypatch.setattr(Checkpoints, "save", lambda self, at, *rest: (saved.append(at), save(self, at, *rest)))
    monkeypatch.setenv("QSWEEP_CHECKPOINT_SECONDS", "1000")
    run_in_process(tiny(), tmp_path / "seldom", quiet=True)
    assert not saved
    monkeypatch.setenv("QSWEEP_CHECKPOINT_SECONDS", "1e-6")  # so small a run can end within a millisecond
    run_in_process(tiny(), tmp_path / "often", quiet=True)
    assert saved and not list(tmp_path.rglob("checkpoints")) and len(list(tmp_path.rglob("policy.pt"))) == 4


def test_a_worker_that_comes_back_from_the_dead_changes_nothing(tiny, drive, tmp_path, results):
    run_in_process(tiny(), tmp_path / "undisturbed", quiet=True)
    driver = drive(tiny(), out := tmp_path / "sweep")
    zombie = driver.worker(job := driver.queue.next_job(1))
    for _ in range(3):
        driver.queue.accept(job, driver.step(zombie))
    driver.queue.lose(job, "cut off")
    assert driver.work()[0] == 150
    while not driver.step(zombie).done:
        pass
    run_in_process(tiny(), out, quiet=True)  # clears away its checkpoints
    assert results(out) == results(tmp_path / "undisturbed")


def test_a_job_whose_workers_keep_dying_fails_alone_and_is_retried_on_resume(tiny, drive, tmp_path):
    driver = drive(spec := tiny({"lr": [0.1, 0.01]}), tmp_path)
    for _ in range(DEATHS):
        driver.queue.lose(driver.queue.next_job(1), "segmentation fault")
    driver.work()
    assert statuses(tmp_path) == {"failed": 2, "finished": 2}
    assert "segmentation fault" in Directory(tmp_path).trials()[0].runs[0]["error"]
    assert run_in_process(spec, tmp_path, quiet=True).failed == 0
    assert statuses(tmp_path) == {"finished": 4}


def test_an_interrupted_job_loses_nothing(tiny, drive, tmp_path):
    driver = drive(tiny(), tmp_path)
    training = driver.worker(job := driver.queue.next_job(1))
    assert driver.queue.accept(job, driver.step(training)) == Decision.GO_ON
    driver.queue.stopping = True
    assert driver.queue.accept(job, driver.step(training)) == Decision.SAVE_AND_STOP
    training.save()
    assert driver.work() == [] and statuses(tmp_path) == {"pending": 2}
    assert drive(tiny(), tmp_path).work()[0] == 150


@pytest.mark.parametrize(
    ("rates", "cores", "scheduler", "sizes"),
    [
        (1, 8, None, [1] * 5),
        (2, 4, None, [3, 2, 3, 2]),
        (3, 4, None, [3, 2, 5, 5]),
        (2, 2, None, [5, 5]),
        (1, 8, ASHA, [5]),
    ],
)
def test_seeds_spread_over_spare_cores_unless_a_scheduler_judges_them(
    tiny, drive, tmp_path, rates, cores, scheduler, sizes
):
    queue = drive(tiny({"lr": RATES["lr"][:rates]}, seeds=5, scheduler=scheduler), tmp_path).queue
    assert [len(job.seeds) for job in iter(lambda: queue.next_job(cores), None)] == sizes


def test_split_seeds_resume_from_their_own_checkpoints_on_fewer_cores(tiny, drive, tmp_path, results):
    run_in_process(spec := tiny(seeds=4), tmp_path / "undisturbed", quiet=True)
    drive(spec, out := tmp_path / "sweep").work(steps=8, cores=3)
    assert statuses(out) == {"finished": 2, "running": 1, "pending": 1}
    assert drive(spec, out).work()[0] == 100
    assert results(out) == results(tmp_path / "undisturbed")


def test_a_basis_is_fitted_by_one_job_while_the_others_wait(tiny, drive, tmp_path):
    pixels = {"observation": "pixels", "model": "DQN-PCA", "pca_components": 4, "pca_states": 50}
    driver = drive(tiny({"lr": [0.1, 0.01], "env": ["CartPole", "MountainCar"]}, pixels), tmp_path)
    first, other_game = driver.queue.next_job(4), driver.queue.next_job(4)
    assert first.basis != other_game.basis and driver.queue.next_job(4) is None
    driver.queue.accept(first, driver.worker(first).step())
    assert [path.stem for path in tmp_path.glob("bases/*")] == [driver.queue.next_job(4).basis] == [first.basis]


def test_asha_judges_the_mean_over_seeds_within_each_game_and_leaves_survivors_as_they_were(tiny, tmp_path, results):
    space, base = RATES | {"env": ["CartPole", "Acrobot"]}, {"max_episode_steps": 300, "lr_anneal": "linear"}
    run_in_process(tiny(space, base), tmp_path / "grid", quiet=True)
    run_in_process(tiny(space, base, scheduler=ASHA), tmp_path / "asha", quiet=True)
    whole, cut = results(tmp_path / "grid"), results(tmp_path / "asha")
    for env in ("CartPole-v0", "Acrobot-v1"):
        trials = [trial for trial in Directory(tmp_path / "asha").trials() if trial.settings["env"] == env]
        # Acrobot's scores are all far below CartPole's, so a shared rung would pass only its first arrivals.
        assert any(trial.rungs[0].passed for trial in trials[1:])
        for trial in trials:
            last, runs = trial.rungs[-1], trial.runs.values()
            ending = ("finished", 300) if last.passed else ("pruned", last.position)
            assert {(run["status"], run["updates"]) for run in runs} == {ending}
            assert last.passed or last.score == pytest.approx(sum(run["score"] for run in runs) / 2)
            log = f"trials/{trial.id}/seed-0/episodes.csv"
            assert whole["files"][log].startswith(cut["files"][log])
            assert (whole["files"][log] == cut["files"][log]) == last.passed
    assert statuses(tmp_path / "asha")["pruned"] >= 4


def test_a_divergence_is_marked_and_never_wins(tiny, tmp_path):
    space, base = {"lr": [1e30, 0.001]}, {"loss": "MSE", "grad_clip": 0}
    for name, scheduler in (("grid", None), ("asha", ASHA)):
        assert run_in_process(tiny(space, base, scheduler=scheduler), tmp_path / name, quiet=True).failed == 0
        assert statuses(tmp_path / name) == {"diverged": 2, "finished": 2}
        assert load_spec(tmp_path / name / "winners/CartPole-v0.yaml").base["lr"] == 0.001


@pytest.mark.parametrize(("scheduler", "other"), [(None, "finished"), (ASHA, "pruned")])
def test_one_seed_diverging_stops_the_others_only_under_asha(tiny, drive, tmp_path, scheduler, other):
    driver = drive(spec := tiny(scheduler=scheduler), tmp_path)
    training = driver.worker(job := driver.queue.next_job(1))
    driver.queue.accept(job, driver.step(training))
    driver.diverging = {0}
    while driver.queue.accept(job, driver.step(training)) == Decision.GO_ON:
        pass
    driver.work()
    run_in_process(spec, tmp_path, quiet=True)
    assert [run["status"] for run in Directory(tmp_path).trials()[0].runs.values()] == ["diverged", other]
    assert Directory(tmp_path).winners()["CartPole-v0"]["winner"] is None


def test_the_winner_is_the_best_candidate_on_fresh_seeds_and_runs_as_a_spec(tiny, tmp_path):
    run_in_process(tiny(RATES, confirm={"top": 4, "seeds": 3}), tmp_path / "sweep", quiet=True)
    directory = Directory(tmp_path / "sweep")
    trials, entry = {trial.id: trial for trial in directory.trials()}, directory.winners()["CartPole-v0"]

    def total(phase):
        return lambda trial: sum(run["score"] for run in trials[trial].runs.values() if run["phase"] == phase)

    assert entry["candidates"] == sorted(trials, key=total("search"), reverse=True)[:4]
    assert entry["winner"] == max(entry["candidates"], key=total("confirm"))
    for trial in trials.values():
        assert list(trial.runs) == [0, 1] + [10_000, 10_001, 10_002] * (trial.id in entry["candidates"])
    run_in_process(load_spec(tmp_path / "sweep" / entry["spec"]), tmp_path / "again", quiet=True)
    [again] = Directory(tmp_path / "again").trials()
    assert (again.id, again.runs[0]["score"]) == (entry["winner"], trials[again.id].runs[0]["score"])


def test_tensorboard_has_each_curve_under_a_readable_name(tiny, tmp_path, board):
    run_in_process(tiny({"layers": [[8, 4]], "lr": [0.01]}, {"eval_every": 150}), tmp_path, quiet=True)
    [trial] = Directory(tmp_path).trials()
    tags = board(tmp_path)[f"tensorboard/CartPole-v0/layers=8-4 lr=0.01 {trial.id}/seed-1"]
    steps = {tag: [step for step, _ in points] for tag, points in tags.items()}
    assert steps.pop("episode/test_return") == [150, 300]
    for tag in ("episode/return", "episode/length", "episode/score", "speed/updates_per_second"):
        assert steps.pop(tag) == [50, 100, 150, 200, 250, 300]
    assert steps == {f"learner/{name}": [100, 200, 300] for name in ("loss", "sample_q", "epsilon", "lr")}
    assert tags["episode/score"][-1][1] == pytest.approx(trial.runs[1]["score"])
