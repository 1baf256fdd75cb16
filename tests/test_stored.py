"""What commit 61ee3f4 stored, in format 1: one finished trial, and one stopped after 1,206 of 4,000 updates."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import qsweep
from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.store.directory import Directory
from qsweep.sweeps.worker.training import Training

FINISHED, STOPPED = "lttf65bsc7", "4kxsgrmcuh"


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "format-1.zip", tmp_path / "stored")
    return tmp_path / "stored"


def test_its_table_is_the_same(stored):
    table = qsweep.load(stored).table()
    assert table[["trial", "status", "updates"]].to_numpy().tolist() == [
        [FINISHED, "finished", 4000],
        [STOPPED, "pending", 1206],
    ]
    assert table["mean"].tolist() == pytest.approx([9.65036232, 9.73584906])


def test_its_policy_has_the_same_values(stored):
    policy = qsweep.load_policy(stored)
    for frame in (np.zeros((80, 80), np.uint8), np.eye(80, dtype=np.uint8)[::-1] * 255):
        policy.act(frame)
    assert policy.values(policy.observer.replay.current).ravel() == pytest.approx([1.4296676, 9.490927], rel=1e-4)


def test_it_goes_on_from_its_checkpoint(stored, monkeypatch):
    reports, step = [], Training.step
    monkeypatch.setattr(Training, "step", lambda self: reports.append(report := step(self)) or report)
    episodes = stored / f"trials/{STOPPED}/seed-0/episodes.csv"
    before = episodes.read_text()
    run_in_process(load_spec(Directory(stored).manifest()["spec"]), stored, quiet=True)
    assert reports[0].checkpointed == 1206
    assert episodes.read_text().startswith(before)
    assert {trial.id: trial.runs[0]["updates"] for trial in Directory(stored).trials()} == {
        FINISHED: 4000,
        STOPPED: 4000,
    }
