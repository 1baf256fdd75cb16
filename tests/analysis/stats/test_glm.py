import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.formula.api import ols

from qsweep.analysis.results import load
from qsweep.analysis.runs import Scale
from qsweep.analysis.stats.linear import fit

RANGES = {"lr": {"loguniform": [1e-5, 1e-1]}, "gamma": {"uniform": [0.8, 1.0]}}


def effects(table):
    return {(row.factor, row.level): row.coef for row in table.itertuples() if row.factor != "Intercept"}


def notes(table):
    return " ".join(table.attrs["notes"])


def test_planted_effects_and_their_shares_are_recovered_for_each_environment(sweep):
    writer = sweep()
    for (env, sign), loss, n_step in itertools.product({"A-v0": 1, "B-v0": -1}.items(), ["MSE", "Huber"], [10, 3]):
        score = 100 + sign * 8 * (loss == "MSE") + 4 * (n_step == 10)
        writer.seeds({"env": env, "loss": loss, "n_step": n_step}, [score - 1, score + 1])
    table = load(writer.path).glm()
    assert table["coef"].tolist() == pytest.approx([100, 8, 4, 100, -8, 4])
    assert table["reference"].tolist()[1:3] == ["Huber", 3]
    assert table["share"].tolist()[1:3] == pytest.approx([16 / 21, 4 / 21])
    assert table["r2"][0] == pytest.approx(20 / 21)


@pytest.mark.parametrize("seeds", [3, 10])
def test_intervals_of_coefficients_cover_the_truth_95_times_in_100(seeds):
    rng = np.random.default_rng(0)
    loss, lr = map(np.array, zip(*list(itertools.product([0, 1], [1e-4, 1e-3, 1e-2])) * seeds, strict=True))
    covered = []
    for _ in range(600):
        scores = 20 + 5 * loss - 3 * np.log10(lr / 1e-3) + rng.normal(0, 4, len(lr))
        result = fit(scores, {"loss": loss.tolist(), "lr": lr.tolist()}, {"lr": Scale(1e-4, 1e-2, True)}, False)
        covered += [e["ci_low"] < truth < e["ci_high"] for e, truth in zip(result.effects, (20, 5, -3), strict=True)]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)


def test_sampled_settings_enter_as_numbers_and_once_for_each_configuration(sweep):
    writer, rng = sweep(space=RANGES), np.random.default_rng(0)
    for lr, gamma in zip(10 ** rng.uniform(-5, -1, 20), rng.uniform(0.8, 1, 20), strict=True):
        writer.seeds({"lr": lr, "gamma": gamma}, 7 * np.log10(lr) + 50 * gamma + rng.normal(0, 0.01, 2))
    table = load(writer.path).glm()
    assert effects(table) == pytest.approx({("lr", "per decade"): 7, ("gamma", "per unit"): 50}, abs=0.1)
    assert table["n"][0] == 20
    assert "curved" not in notes(table)


def test_a_peak_inside_a_range_is_not_taken_for_no_effect(sweep):
    writer, rng = sweep(space={"lr": RANGES["lr"]}), np.random.default_rng(0)
    for power in np.linspace(-5, -1, 15):
        writer.seeds({"lr": 10**power}, [-10 * (power + 3) ** 2 + rng.normal()])
    table = load(writer.path).glm()
    assert table["share"][1] < 0.01
    assert "The effect of lr is curved" in notes(table)


def test_interactions(sweep):
    writer = sweep()
    for a, b in itertools.product([False, True], repeat=2):
        writer.seeds({"dueling": a, "batch_norm": b}, [2 * a + 10 * a * b + noise for noise in (-1, 1)])
    results = load(writer.path)
    expected = {("dueling", True): 2, ("batch_norm", True): 0, ("dueling:batch_norm", "True:True"): 10}
    assert effects(results.glm(interactions=True)) == pytest.approx(expected)
    assert effects(results.glm("dueling")) == pytest.approx({("dueling", True): 7})


def test_aliased_factors_get_a_statement_and_one_coefficient(sweep):
    writer = sweep()
    writer.seeds({"lr": 0.1, "batch_size": 32}, [1, 2, 3])
    writer.seeds({"lr": 0.2, "batch_size": 64}, [5, 6, 7])
    table = load(writer.path).glm()
    assert effects(table) == pytest.approx({("lr", 0.2): 4})
    assert "batch_size is aliased with lr" in notes(table)


def test_a_setting_that_does_not_apply_gets_no_coefficient_of_its_own(sweep):
    writer = sweep()
    for model, layers, score in [("DQN-GS", None, 10), ("DQN-PCA", [32], 20), ("DQN-PCA", [64], 25)]:
        writer.seeds({"model": model, "layers": layers}, [score - 1, score + 1])
    table = load(writer.path).glm()
    assert effects(table) == pytest.approx({("model", "DQN-PCA"): 10, ("layers", (64,)): 5})
    assert "layers does not apply to some runs" in notes(table)


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ({0.1: [1], 0.2: [2]}, "too few"),
        ({0.1: [1, 2]}, "no setting varies"),
        ({0.1: [3, 3], 0.2: [3]}, "every score is 3"),
    ],
)
def test_what_cannot_be_fitted_is_said_plainly(sweep, command, scores, message):
    writer = sweep()
    for lr, own in scores.items():
        writer.seeds({"lr": lr}, own)
    assert load(writer.path).glm().empty
    assert message in command("glm", writer.path).out


def test_a_pruned_sweep_is_fitted_at_a_budget_that_all_reached(sweep):
    writer = sweep()
    for seed in range(2):
        writer.run({"lr": 0.1}, [10 + seed] * 2, seed, "pruned", updates=200)
        writer.run({"lr": 0.2}, [13 + seed] * 2 + [500] * 8, seed)
        writer.run({"lr": 0.3}, [15 + seed] * 2 + [-99] * 3, seed, "diverged", updates=500)
        writer.run({"lr": 0.4}, [1], seed, "running", updates=50)
        writer.run({"lr": 0.5}, [99], seed, ["diverged", "pruned"][seed], updates=30)
    table = load(writer.path).glm()
    assert effects(table) == pytest.approx({("lr", 0.2): 3, ("lr", 0.3): 5, ("lr", 0.5): -0.5})
    assert table["budget"][0] == 200
    assert "after 200 updates" in notes(table)
    assert "not being that far yet: 2 runs" in notes(table)


def test_a_diverged_run_counts_against_its_setting_and_a_failed_one_does_not(sweep):
    writer = sweep()
    writer.seeds({"lr": 0.1}, [10, 20])
    writer.seeds({"lr": 0.1}, [99], first=2, status="failed")
    writer.seeds({"lr": 0.2}, [30])
    writer.seeds({"lr": 0.2}, [99], first=1, status="diverged", updates=10)
    table = load(writer.path).glm()
    assert effects(table) == pytest.approx({("lr", 0.2): 5})
    assert "1 diverged" in notes(table)


def test_seeds_enter_as_blocks_as_in_statsmodels(sweep):
    writer, rng, rows = sweep(), np.random.default_rng(0), []
    for (lr, seeds), loss in itertools.product({1: 2, 2: 4, 3: 4}.items(), ["Huber", "MSE"]):
        scores = 10 * np.arange(seeds) + rng.normal(lr, 1, seeds)
        writer.seeds({"lr": lr, "loss": loss}, scores)
        rows += [{"lr": lr, "loss": loss, "seed": seed, "score": score} for seed, score in enumerate(scores)]
    expected = ols("score ~ C(lr) + C(loss) + C(seed, Sum)", pd.DataFrame(rows)).fit()
    table = load(writer.path).glm()
    for column, theirs in {"coef": expected.params, "std_err": expected.bse, "p_value": expected.pvalues}.items():
        assert table[column].tolist() == pytest.approx(theirs[:4].tolist())
    assert "compared within each seed" in notes(table)


def test_configurations_with_no_seed_in_common_are_independent_samples(sweep):
    writer, a, b = sweep(), [1, 2, 4], [3, 7, 6]
    writer.seeds({"lr": 1}, a)
    writer.seeds({"lr": 2}, b, first=3)
    assert load(writer.path).glm()["p_value"][1] == pytest.approx(stats.ttest_ind(a, b).pvalue)


def test_a_level_that_is_a_copy_of_another_gets_the_same_effect_and_narrows_no_interval(sweep):
    writer = sweep()
    for size, scores in {1: [1, 2, 4], 2: [5, 9, 8], 3: [5, 9, 8], 4: [5, 9, 8]}.items():
        writer.seeds({"replay_size": size}, scores)
    expected = stats.ttest_rel([1, 2, 4], [5, 9, 8]).pvalue
    assert load(writer.path).glm()["p_value"].tolist()[1:] == pytest.approx([expected] * 3)
