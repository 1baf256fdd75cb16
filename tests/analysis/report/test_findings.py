import numpy as np
import pytest

from qsweep.analysis.report import findings
from qsweep.analysis.results import load
from qsweep.analysis.stats import pruning
from qsweep.analysis.stats.learning import best_test_phase, learning

ENV = "CartPole-v0"


@pytest.mark.parametrize(
    ("name", "best", "expected"),
    [
        ("lr", 0.2, "Yes: lr=0.2 is the highest of 3 values"),
        ("lr", 0.1, "Not in lr"),
        ("weight_decay", 0, "Not in weight_decay"),
    ],
)
def test_a_winner_is_on_an_edge_only_if_there_is_room_beyond_it(sweep, name, best, expected):
    writer = sweep()
    for value in (0, 0.1, 0.2):
        writer.seeds({name: value}, [9 if value == best else 1])
    study = load(writer.path).study()
    assert findings.edges(study, study.rankings[ENV]).startswith(expected)


def test_a_winner_that_ties_exactly_with_its_neighbour_is_on_no_edge(sweep):
    writer = sweep()
    for size in (1000, 2000, 3000):
        writer.seeds({"replay_size": size}, [1, 2])
    study = load(writer.path).study()
    assert findings.edges(study, study.rankings[ENV]) == "Not in replay_size."


@pytest.mark.parametrize(("best", "expected"), [(1.5e-5, "near the low end"), (1e-4, "Not in lr")])
def test_the_edge_of_a_sampled_range_is_measured_on_its_scale(sweep, best, expected):
    writer = sweep(space={"lr": {"loguniform": [1e-5, 1e-1]}})
    writer.seeds({"lr": best}, [9])
    writer.seeds({"lr": 0.01}, [1])
    study = load(writer.path).study()
    assert expected in findings.edges(study, study.rankings[ENV])


def test_one_setting_for_all_goes_by_rank_and_not_by_the_size_of_rewards(sweep):
    writer = sweep()
    for env, scores in {"A-v0": [9000, 8000, 1000, 0], "B-v0": [1, 3, 4, 2], "C-v0": [1, 4, 2, 3]}.items():
        for lr, score in enumerate(scores):
            writer.seeds({"env": env, "lr": lr}, [score - 0.01, score + 0.01])
    writer.seeds({"env": "A-v0", "lr": 9}, [-5, -6])
    study = load(writer.path).study()
    chosen = findings.compromise(study)
    assert chosen.settings == {"lr": 1}
    assert findings.gives_up(chosen.entries["A-v0"], study.rankings["A-v0"][0]) == (8000, 9000, "1000.00, a clear loss")


def test_a_lucky_test_phase_is_the_best_one_but_is_not_learning(sweep):
    writer, rng = sweep(objective={"measure": "best-evaluation"}), np.random.default_rng(0)
    curves = {0.1: np.linspace(5, 100, 40), 0.2: np.linspace(5, 50, 40), 0.3: np.full(40, 5.0), 0.4: np.full(40, 5.0)}
    curves[0.4][29] = 120
    for lr, curve in curves.items():
        writer.run({"lr": lr}, rng.normal(5, 1, 400), tests=curve)
    study = load(writer.path).study()
    found = learning(study, ENV)
    assert ({entry.settings["lr"] for entry in found.learned}, found.judged) == ({0.1, 0.2}, 4)
    value, update, run = best_test_phase(study.runs)
    assert (value, update, run.settings["lr"]) == (120, 750, 0.4)


def test_where_nothing_learns_nothing_is_said_to(sweep):
    writer, rng = sweep(), np.random.default_rng(0)
    for lr in range(12):
        writer.run({"lr": lr}, rng.normal(16, 8, 1000))
    assert not learning(load(writer.path).study(), ENV).learned


def test_what_asha_cut_and_saved(sweep):
    writer = sweep(updates=900, scheduler={"grace": 100, "reduction": 3})
    for lr, updates in enumerate([100, 100, 300, 900]):
        writer.seeds({"lr": lr}, [lr, lr], status="finished" if updates == 900 else "pruned", updates=updates)
    study = load(writer.path).study()
    cuts = pruning.cuts(study, ENV)
    assert cuts.rungs == [(100, 4, 2, 1), (300, 2, 1, 2)]
    assert (cuts.used, cuts.saved) == (2800, 4400)
    assert cuts.saved_seconds == pytest.approx(4400 * 2 / 900)
    assert pruning.replay(study, ENV) is None


@pytest.mark.parametrize("slow_starters_win", [False, True])
def test_the_replay_shows_whether_early_scores_predict_final_ones(sweep, slow_starters_win):
    writer = sweep(updates=2700)
    for lr in range(18):
        early = -lr if slow_starters_win else lr
        for seed in range(2):
            writer.run({"lr": lr}, [early] * 10 + [100 + lr + seed / 100] * 17, seed)
    replay = pruning.replay(load(writer.path).study(), ENV)
    assert [outcome.grace for outcome in replay.outcomes] == [100, 300, 900]
    first = replay.outcomes[0]
    assert first.correlation == pytest.approx(-1 if slow_starters_win else 1)
    assert first.cost < 0.5
    if slow_starters_win:
        assert first.same < pruning.ORDERS / 4
        assert replay.safe is None
    else:
        assert (first.same, first.worst_loss, replay.safe) == (pruning.ORDERS, 0, first)


def test_the_replay_starts_at_the_first_test_phase_and_never_sets_variants_against_each_other(sweep):
    writer = sweep(objective={"measure": "evaluation"})
    for lr in range(6):
        writer.run({"variant": "plain", "lr": lr, "eval_every": 200}, [0] * 4, tests=[lr] * 5)
    replay = pruning.replay(load(writer.path).study(), ENV)
    assert [(outcome.grace, outcome.correlation) for outcome in replay.outcomes] == [(200, 1), (600, 1)]
    writer.run({"variant": "mine", "lr": 9, "eval_every": 200}, [0] * 4, tests=[9] * 5)
    assert pruning.replay(load(writer.path).study(), ENV) is None


def test_variants_are_set_against_the_first_and_not_taken_apart_into_their_settings(sweep):
    writer = sweep(variants={"whole": {}, "short": {"n_step": 1}, "flat": {"priority": 0}})
    for variant, n_step, priority, score in ("whole", 3, 0.5, 10), ("short", 1, 0.5, 4), ("flat", 3, 0, 9):
        writer.seeds({"variant": variant, "n_step": n_step, "priority": priority}, [score, score + n_step])
    results = load(writer.path)
    effects = results.glm()
    assert effects[["level", "reference"]][1:].values.tolist() == [["flat", "whole"], ["short", "whole"]]
    assert effects["coef"][1:].tolist() == pytest.approx([-1, -7]) and "aliased" not in str(effects.attrs["notes"])
    study = results.study()
    assert findings.edges(study, study.rankings[ENV]).endswith("within a variant.")


def test_the_order_of_equal_scores_does_not_choose_the_setting_for_all(sweep):
    writer = sweep()
    for env, scores in ("A-v0", [0, 0, 0, 0]), ("B-v0", [3, 1, 2, 4]):
        for rate, score in enumerate(scores, 1):
            writer.seeds({"env": env, "lr": rate}, [score])
    assert findings.compromise(load(writer.path).study()).settings == {"lr": 4}
