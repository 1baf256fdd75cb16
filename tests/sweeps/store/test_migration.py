"""What earlier releases stored opens, resumes and extends.

format-1.zip is by 38650c4: a grid, TPE with ASHA and confirmation that has gained a seed, and a CNN that was stopped
after 105 of 120 updates, each with its spec and its tables. format-1-pca.zip is by 61ee3f4: one finished PCA trial,
and one stopped after 1,206 of 4,000 updates.
"""

import itertools
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qsweep
from qsweep.sweeps.runner import run_in_process, stored_spec
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.status import describe_sweep
from qsweep.sweeps.store.directory import FORMAT, Directory
from qsweep.sweeps.store.storage import Folder
from qsweep.sweeps.worker.training import Training

HERE = Path(__file__).parent


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(HERE / "format-1.zip", tmp_path / "runs")
    shutil.unpack_archive(HERE / "format-1-pca.zip", tmp_path / "runs" / "pca")
    return tmp_path / "runs"


@pytest.fixture
def reports(monkeypatch):
    made, step = [], Training.step
    monkeypatch.setattr(Training, "step", lambda self: made.append(report := step(self)) or report)
    return made


def saved(folder):
    return json.loads(folder.with_suffix(".json").read_text())


def assert_same_tables(folder):
    for by in ("config", "run"):
        expected = saved(folder)[by]
        table = json.loads(qsweep.load(folder).table(top=0, by=by).to_json(orient="split", double_precision=15))
        assert table["columns"] == expected["columns"]
        for row, own in zip(table["data"], expected["data"], strict=True):
            assert row == [pytest.approx(value, rel=1e-12) if isinstance(value, float) else value for value in own]


def logged(folder):
    """What format 1 logged."""
    old = ["update", "return", "length", "episodes", "loss", "sample_q", "epsilon", "lr"]
    return {path.relative_to(folder): pd.read_csv(path).filter(old).to_dict() for path in folder.rglob("*.csv")}


@pytest.mark.parametrize("name", ["grid", "tpe", "cnn"])
def test_it_opens_with_the_same_tables_and_is_not_touched(stored, name):
    before = {path: path.read_bytes() for path in stored.rglob("*") if path.is_file()}
    assert_same_tables(stored / name)
    assert re.search(f"state: +{'stopped' if name == 'cnn' else 'finished'}", describe_sweep(str(stored / name)))
    assert before == {path: path.read_bytes() for path in stored.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["grid", "tpe"])
def test_its_old_spec_trains_nothing_anew_and_says_so(stored, name, monkeypatch, reports, capsys):
    monkeypatch.chdir(stored.parent)
    before, steps = logged(stored / name), qsweep.load(stored / name).curves()["step"]
    for _ in range(2):
        assert run_in_process(load_spec(saved(stored / name)["spec"])).location == str(stored / name)
        assert "so it stays on those: recipe=paper" in capsys.readouterr().err
    assert not reports and Directory(stored / name).manifest()["format"] == FORMAT
    assert logged(stored / name) == before and qsweep.load(stored / name).curves()["step"].equals(steps)
    assert_same_tables(stored / name)


def test_the_steps_that_a_migration_works_out_are_those_that_a_run_logs(stored, tmp_path):
    spec = stored_spec(str(stored / "grid"))
    for out in (stored / "grid", tmp_path / "new"):
        run_in_process(spec, out, quiet=True)
    old, new = (qsweep.load(out) for out in (stored / "grid", tmp_path / "new"))
    assert old.runs.set_index("run")["steps"].to_dict() == new.runs.set_index("run")["steps"].to_dict()
    for curve in ("evaluation", "loss"):
        assert old.curves(curve)["step"].tolist() == new.curves(curve)["step"].tolist()
    early = [results.curves().query("update <= 10")[["run", "step"]].to_numpy().tolist() for results in (old, new)]
    assert early[0] and early[0] == early[1]
    assert qsweep.load(stored / "grid", tmp_path / "new").table()["seeds"].tolist() == [2] * 6


@pytest.mark.parametrize(("name", "more", "trials"), [("grid", "lr=0.01,0.001,0.1", 8), ("tpe", "search.samples=8", 8)])
def test_it_extends(stored, name, more, trials):
    before = logged(stored / name)
    run_in_process(load_spec(saved(stored / name)["spec"], [more], seeds=4), stored / name, quiet=True)
    after, table = logged(stored / name), qsweep.load(stored / name).table()
    assert all(after[path] == rows for path, rows in before.items())
    assert len(table) == trials and set(table["status"]) <= {"finished", "pruned"}
    assert set(table["seeds"][table["status"] == "finished"]) == {4}
    assert name == "grid" or [trial.rungs[0].seeds for trial in Directory(stored / name).trials()] == [2] * 6 + [4] * 2


@pytest.mark.parametrize(("name", "saved_at", "budget"), [("cnn", 105, 120), ("pca", 1206, 4000)])
def test_it_goes_on_from_its_checkpoint(stored, reports, name, saved_at, budget):
    before = logged(stored / name)
    run_in_process(stored_spec(str(stored / name)), stored / name, quiet=True)
    assert reports[0].checkpointed == saved_at
    for path, columns in logged(stored / name).items():
        assert all(before[path][column].items() <= rows.items() for column, rows in columns.items())
    assert set(qsweep.load(stored / name).runs[["status", "updates"]].itertuples(index=False)) == {("finished", budget)}


def test_a_migration_that_is_killed_at_any_write_loses_nothing(stored, tmp_path, monkeypatch, results):
    spec, write = stored_spec(str(stored / "tpe")), Folder.write
    run_in_process(spec, whole := shutil.copytree(stored / "tpe", tmp_path / "whole"), quiet=True)
    for allowed in itertools.count(1, 6):
        left = iter(range(allowed))

        def dying(*arguments, left=left, **keywords):
            if next(left, None) is None:
                raise KeyboardInterrupt
            write(*arguments, **keywords)

        monkeypatch.setattr(Folder, "write", dying)
        with pytest.raises(KeyboardInterrupt):
            run_in_process(spec, stored / "tpe", quiet=True)
            raise KeyboardInterrupt
        assert_same_tables(stored / "tpe")
        if Directory(stored / "tpe").manifest()["format"] == FORMAT:
            break
    assert allowed > 30 and results(stored / "tpe") == results(whole)


def test_a_log_that_was_cut_shows_by_its_score_and_is_trained_again(stored):
    trial, grid = saved(stored / "tpe")["config"]["data"][0][-1], stored / "tpe"
    (log := grid / f"trials/{trial}/seed-0/episodes.csv").write_bytes(log.read_bytes()[:200])
    for text in (describe_sweep(str(grid)), qsweep.load(grid).text()):
        assert f"{trial}/seed-0: episodes.csv is damaged" in text
    run_in_process(stored_spec(str(grid)), grid, quiet=True)
    assert "unreadable" not in set(qsweep.load(grid).runs["status"]) and log.stat().st_size > 1000


def test_the_pca_sweep_has_its_table_and_its_policy_the_same_values(stored):
    table = qsweep.load(stored / "pca").table()
    expected = [["lttf65bsc7", "finished", 4000], ["4kxsgrmcuh", "pending", 1206]]
    assert table[["trial", "status", "updates"]].to_numpy().tolist() == expected
    assert table["mean"].tolist() == pytest.approx([9.65036232, 9.73584906])
    frames = np.zeros((80, 80), np.uint8), np.eye(80, dtype=np.uint8)[::-1] * 255
    assert qsweep.load_policy(stored / "pca").q_values([frames])[0] == pytest.approx([1.4296676, 9.490927], rel=1e-4)
