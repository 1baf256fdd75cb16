import itertools
import json

import pytest

from qsweep.analysis.caveats import caveats
from qsweep.analysis.report.findings import what_matters
from qsweep.analysis.results import load
from qsweep.analysis.stats.glm import models
from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.spec.schema import load_spec

ENV = "CartPole-v0"
FROM_STATE = {"recipe": "paper", "env": ENV, "observation": "state", "model": "DQN"}


def said(directory):
    return " ".join(caveats(load(directory).study(), ENV))


def record(folder, **fields):
    file = folder / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


@pytest.mark.parametrize(
    "sizes",
    [[10_000, 20_000], pytest.param([10_000, 20_000, 50_000, 100_000, 1_000_000], marks=pytest.mark.drill)],
)
def test_a_replay_that_never_fills_adds_no_evidence(tmp_path, sizes):
    space = {"lr": [0.001, 0.001001, 0.001002, 0.001003], "replay_size": sizes}
    spec = load_spec({"base": FROM_STATE | {"updates": 2000}, "space": space, "seeds": 3})
    run_in_process(spec, str(tmp_path), quiet=True)
    results = load(tmp_path)
    table, alone = results.glm().set_index("factor"), results.glm(where={"replay_size": 10_000}).set_index("factor")
    for column in ("coef", "std_err", "p_value"):
        assert table[column]["lr"].tolist() == pytest.approx(alone[column]["lr"].tolist())
    assert table.loc[["replay_size"], ["coef", "p_value"]].to_numpy().tolist() == [[0, 1]] * (len(sizes) - 1)
    assert what_matters(models(results.study())[ENV], "updates") == (
        "No setting has an effect that stands out from the noise. No difference at all: replay_size."
    )
    for notes in (said(tmp_path), " ".join(table.attrs["notes"])):
        assert "runs are copies of others with the same seed" in notes
        assert "replay_size made no difference" in notes


def test_runs_that_play_the_same_episodes_are_copies_though_their_losses_differ_a_little(sweep):
    writer = sweep()
    for lr in (1, 2):
        for folder in writer.seeds({"lr": lr}, [10, 20, 30]):
            record(folder, metrics={"loss": 0.1 + lr * 1e-7})
    assert "3 runs are copies" in said(writer.path)


def test_equal_scores_from_other_episodes_are_no_copies(sweep):
    writer = sweep()
    for lr, seed in itertools.product(range(3), range(3)):
        writer.run({"lr": lr}, [10 + lr, 20 + seed, 500, 500], seed)
    assert said(writer.path) == ""


@pytest.mark.parametrize("same_values", [False, True])
def test_runs_that_all_fail_alike_are_copies_only_if_they_learnt_alike(sweep, same_values):
    writer = sweep()
    for lr in (1, 2):
        for seed, folder in enumerate(writer.seeds({"lr": lr}, [-200] * 3)):
            record(folder, metrics={"loss": 0.1, "sample_q": -50.0 - seed - (0 if same_values else lr / 10)})
    assert ("3 runs are copies" in said(writer.path)) == same_values


def test_a_real_run_whose_q_values_blow_up_is_named(tmp_path):
    spec = {"base": FROM_STATE | {"updates": 1500}, "space": {"lr": [0.0001, 0.05]}, "seeds": 3}
    run_in_process(load_spec(spec), str(tmp_path / "sweep"), quiet=True)
    results = load(tmp_path / "sweep")
    assert set(results.runs["status"]) == {"finished"}
    for text in (results.text(), results.report(tmp_path / "r.html").read_text()):
        text = " ".join(text.split())
        assert "Q-values grew far beyond what the rewards allow, which keeps a run from learning, in 3 runs" in text
        assert "With lr=0.05 they reached" in text


@pytest.mark.parametrize(
    ("q", "limit", "named"),
    [(-9e3, 100.0, True), (130.0, 100.0, False), (0.3, 0.0, False), (9e3, None, False), (None, 100.0, False)],
)
def test_q_values_are_named_only_if_far_beyond_a_known_limit(sweep, q, limit, named):
    writer = sweep()
    record(writer.run({}, [9, 9]), metrics={"sample_q": q, "q_limit": limit})
    assert ("They reached -9,000, where no state can be worth more than 100" in said(writer.path)) == named
    assert bool(said(writer.path)) == named


@pytest.mark.parametrize("steps", [4100, 8000])
def test_unequal_amounts_of_data_are_pointed_out(sweep, tmp_path, steps):
    writer = sweep()
    for place, (lr, every) in enumerate(itertools.product((1, 2), (4, 8))):
        for folder in writer.seeds({"lr": lr, "update_every": every}, [place, 9 - place**2]):
            record(folder, steps=4000 if every == 4 else steps)
    record(writer.run({"lr": 3, "update_every": 4}, [1], status="running", updates=10), steps=40)
    results = load(writer.path)
    for text in (said(writer.path), results.report(tmp_path / "r.html").read_text()):
        assert ("from 4,000 to 8,000 steps, depending on update_every." in text) == (steps == 8000)
    assert any("amounts of data" in note for note in results.glm().attrs["notes"]) == (steps == 8000)
