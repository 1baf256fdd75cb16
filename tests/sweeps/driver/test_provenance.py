"""Results of different code are never taken for one configuration."""

import json
import sys
import types
import zipfile
from pathlib import Path

import pytest

import qsweep
from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.spec.snapshot import digest
from qsweep.sweeps.store.directory import Directory

GAME = '''
import gymnasium, numpy
import pay

class Cue(gymnasium.Env):
    """One step, which pays for the action that the observation shows."""
    action_space, observation_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Box(0, 1, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        return numpy.float32([self.cue]), {}

    def step(self, action):
        return numpy.float32([self.cue]), pay.REWARD * float(action == self.cue), True, False, {}

gymnasium.registry.pop("Cue-v0", None)
gymnasium.register("Cue-v0", Cue)
'''


@pytest.fixture
def cue(own_code, tiny):
    (own_code / "cue.py").write_text(GAME)
    (own_code / "pay.py").write_text("REWARD = 1")
    return lambda *rates, **keys: tiny({"lr": list(rates)}, {"env": "cue:Cue-v0", "updates": 100}, **keys)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("edit", "same"),
    [
        ('"""Doubles."""\r\ndef f(x,):  # why\r\n    "Twice x."\r\n\r\n    return (2 *\r\n x)', True),
        ("\ufeffdef f(x): return 2*x", True),
        ("def f(x):\n    return 3 * x", False),
        ("def f(x):\n    return 2.0 * x", False),
        ("def f(x):\n    return x * 2", False),
        ("def f(x):\n    2 * x", False),
    ],
)
def test_a_digest_ignores_comments_and_layout_and_nothing_else(edit, same):
    assert (digest(edit.encode(), "f.py") == digest(b"def f(x):\n    return 2 * x", "f.py")) == same


def test_an_edited_game_is_refused_and_a_plain_run_goes_to_the_next_folder(cue, own_code, capsys):
    old = run_in_process(cue(0.01), quiet=True).location
    before = files(own_code / "runs")
    (own_code / "pay.py").write_text("REWARD = 10")
    for spec in (cue(0.01), cue(0.01, 1e-6)):
        with pytest.raises(ValueError, match=r"pay\.py has changed"):
            run_in_process(spec, old, quiet=True)
    assert files(own_code / "runs") == before
    new = run_in_process(cue(0.01, 1e-6)).location
    assert "goes to runs/tiny-2, because" in (said := capsys.readouterr().err) and "pay.py has changed" in said

    tables = [qsweep.load(*order).table() for order in ((old, new), (new, old))]
    for table in tables:
        assert table["seeds"].tolist() == [2, 2, 2] and table["code"].nunique() == 2
        assert table["mean"][table["lr"] == 0.01].max() > 5 > 1 >= table["mean"][table["lr"] == 0.01].min()
        assert any("different versions" in note for note in table.attrs["notes"])
    assert tables[0]["code"].tolist() == tables[1]["code"].tolist()


def test_a_comment_is_no_edit_and_the_flag_passes_one_that_changes_nothing(cue, own_code):
    first = run_in_process(cue(0.01), quiet=True).location
    (own_code / "pay.py").write_text("# For a right answer.\nREWARD  =  1\n")
    assert run_in_process(cue(0.01, 0.02), quiet=True).location == first
    (own_code / "pay.py").write_text("REWARD = 1\nUNUSED = 2")
    assert run_in_process(cue(0.01, 0.02, 0.03), quiet=True, same_code=True).location == first
    assert run_in_process(cue(0.01, 0.02, 0.03, 0.04), quiet=True).location == first
    assert "code" not in qsweep.load(first).table()
    made_by = [trial.runs[0]["provenance"]["code"]["pay.py"] for trial in Directory(first).trials()]
    assert made_by[0] == made_by[1] != made_by[2] == made_by[3]


def test_an_edit_while_a_sweep_runs_does_not_reach_it(cue, own_code, drive):
    spec = cue(0.01).with_recipe("paper")
    driver = drive(spec, own_code / "out")
    (own_code / "pay.py").write_text("REWARD = 10")
    driver.work()
    assert qsweep.load(own_code / "out").table()["max"][0] <= 1


def test_runs_and_checkpoints_record_what_made_them(cue, own_code, drive):
    drive(cue(0.01), own_code / "out", stride=30).work(steps=2)
    with zipfile.ZipFile(next(own_code.rglob("*.zip"))) as archive:
        made_by = json.loads(archive.read("checkpoint.json"))["provenance"]
    assert made_by == Directory("out").trials()[0].runs[0]["provenance"]
    assert made_by["revision"] >= 1 and set(made_by["code"]) == {"cue.py", "pay.py"}
    assert {"python", "torch", "gymnasium"} <= set(made_by["versions"])


def test_another_revision_of_the_learner_is_refused_and_told_apart(tiny, tmp_path):
    for name in ("old", "new"):
        run_in_process(tiny(), tmp_path / name, quiet=True)
    for path in [tmp_path / "old/sweep.json", *tmp_path.glob("old/trials/*/trial.json")]:
        path.write_text(json.dumps(json.loads(path.read_text()) | {"revision": 0}))
    with pytest.raises(ValueError, match="revision 0 of qsweep's learner"):
        run_in_process(tiny(), tmp_path / "old", quiet=True, same_code=True)
    assert qsweep.load(tmp_path / "old", tmp_path / "new").table()["seeds"].tolist() == [2, 2]


@pytest.mark.parametrize("start", [".", ".."])
def test_the_winner_of_a_users_own_game_runs_as_a_spec(cue, own_code, monkeypatch, start):
    (own_code / "mine.yaml").write_text(cue(0.01, 0.001).model_dump_json())
    out = run_in_process(load_spec("mine.yaml"), quiet=True).location
    monkeypatch.chdir(start)
    winner = load_spec(f"{out}/winners/cue_Cue-v0.yaml")
    assert winner.code_folder == own_code
    again = run_in_process(winner, "again", quiet=True).location
    assert qsweep.load(again).table()["mean"][0] == qsweep.load(out).table()["mean"][0]


def test_a_game_that_is_edited_in_a_notebook_is_other_code(cue, tiny, monkeypatch):
    notebook = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)

    def run(cell):
        exec(GAME.replace("import pay", "").replace("pay.", "") + cell, vars(notebook))
        return Path(run_in_process(tiny(base={"env": "Cue-v0"}), quiet=True).location).name

    cells = ["REWARD = 1", "\n# Again.\nREWARD = 1; OTHER = 2", "REWARD = 10", "REWARD = 1; Cue.close = lambda self: 0"]
    assert list(map(run, cells)) == ["tiny", "tiny", "tiny-2", "tiny-3"]
