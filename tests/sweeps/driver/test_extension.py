import pytest

from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.store.directory import Directory

RANGE = {"lr": {"loguniform": [1e-4, 1e-2]}}


def test_more_values_and_seeds_run_only_what_is_new(tiny, tmp_path, results, finished_files):
    run_in_process(tiny({"lr": [0.01]}), out := tmp_path / "sweep", quiet=True)
    before = finished_files(out)
    larger = tiny({"lr": [0.01, 0.001], "gamma": [0.9, 0.99]}, seeds=3)
    run_in_process(larger, out, quiet=True)
    run_in_process(larger, tmp_path / "at once", quiet=True)
    assert before and before.items() < finished_files(out).items()
    for part in ("files", "runs", "policies"):
        assert results(out)[part] == results(tmp_path / "at once")[part]


@pytest.mark.parametrize("method", ["random", "tpe"])
def test_more_samples_keep_the_first_ones(tiny, tmp_path, finished_files, method):
    run_in_process(tiny(RANGE, search={"method": method, "samples": 2}), tmp_path, quiet=True)
    before = finished_files(tmp_path)
    run_in_process(tiny(RANGE, search={"method": method, "samples": 5}), tmp_path, quiet=True)
    assert before and before.items() < finished_files(tmp_path).items()
    assert len({trial.settings["lr"] for trial in Directory(tmp_path).trials()}) == 5


def test_under_asha_only_the_survivors_gain_seeds(tiny, tmp_path):
    space = {"lr": [0.03, 0.01, 0.003, 0.001, 0.0001, 0.00001]}
    for seeds in (2, 3):
        run_in_process(tiny(space, scheduler={"grace": 100}, seeds=seeds), tmp_path, quiet=True)
    endings = {tuple(run["status"] for run in trial.runs.values()) for trial in Directory(tmp_path).trials()}
    assert endings == {("pruned",) * 2, ("finished",) * 3}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"space": {"lr": [0.01]}}, "lr is 0.01, 0.001"),
        ({"base": {"gamma": 0.5}}, "gamma is 0.99"),
        ({"base": {"updates": 400}}, "updates is 300"),
        ({"seeds": 1}, "2 seeds"),
        ({"objective": "auc"}, "objective"),
        ({"scheduler": {"grace": 100}}, "scheduler is none"),
        ({"search": {"method": "random", "samples": 2}}, "search is grid"),
    ],
)
def test_a_different_sweep_is_refused(tiny, tmp_path, change, cause):
    held = {"space": {"lr": [0.01, 0.001]}}
    run_in_process(tiny(**held), tmp_path, quiet=True)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(ValueError, match=cause):
        run_in_process(tiny(**held | change), tmp_path, quiet=True)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("thesis.tex", "...", "something other than a sweep"),
        ("sweep.json", '{"method": "bayes"}', "another program's"),
        ("sweep.json", '{"format": 99, "spec": {}}', "Upgrade"),
    ],
)
def test_a_directory_that_holds_something_else_is_left_alone(tiny, tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=cause):
        run_in_process(tiny(), tmp_path, quiet=True)
    with pytest.raises(ValueError, match="is a file"):
        run_in_process(tiny(), tmp_path / name, quiet=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: content}


def test_without_out_each_sweep_finds_its_own_directory(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    places = [run_in_process(tiny(base={"lr": lr}), quiet=True).location for lr in (0.1, 0.01, 0.1, 0.01)]
    assert places == [str(tmp_path / "runs" / name) for name in ("tiny", "tiny-2")] * 2
