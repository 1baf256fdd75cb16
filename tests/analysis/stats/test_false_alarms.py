"""How often the GLM and the ≈ mark find an effect in simulated sweeps. With `-s`, the drills print it."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from qsweep.analysis.runs import NO_LOG, Run, Scale, Sweep
from qsweep.analysis.stats.glm import models
from qsweep.analysis.study import Study

RATES, SIZES = (0.001, 0.002, 0.003, 0.004), (1, 2, 3, 4, 5)
CASES = {
    "independent runs": {},
    "copies": {"copies": 5},
    "good and bad seeds": {"luck": 2},
    "copies, good and bad seeds": {"copies": 5, "luck": 2},
    "some copies, unequal seeds": {"copies": 3, "luck": 2, "unequal": True},
    "ASHA, copies at the first rung": {"copies": 5, "luck": 2, "asha": True},
    "sampled, copies": {"copies": 5, "luck": 2, "sampled": True},
    "sampled, unequal seeds": {"luck": 2, "sampled": True, "unequal": True},
}


class Simulated(Sweep):
    """Four rates by five replay sizes, on three seeds. A run's noise has a deviation of 1, and a seed's of `luck`.

    The `copies` largest sizes give the same runs. With `unequal` seeds, the two higher rates have five. The highest
    rate adds `effect`. Under `asha`, the better third go on from the first rung, each in its own way.
    """

    layout = "simulated"

    def __init__(self, rng, copies=1, luck=0, unequal=False, asha=False, sampled=False, effect=0, grid=(RATES, SIZES)):
        super().__init__(SimpleNamespace(location="simulated"))
        rates, sizes = grid
        if sampled:
            self.scales = {"lr": Scale(0.001, 0.004, False)}
            rates = np.sort(rng.uniform(0.001, 0.004, 10)).tolist()
        seeds, noise = rng.normal(0, luck, 5), rng.normal(size=(len(rates), len(sizes), 5))
        noise[:, -copies:] = noise[:, -1:]
        noise[-1] += effect
        bar = np.quantile(noise[:, :, :3].mean(axis=2), 2 / 3)
        self.episodes = {}
        for (i, lr), (j, size) in itertools.product(enumerate(rates), enumerate(sizes)):
            settings = {"env": "A-v0", "lr": lr, "replay_size": size}
            pruned = asha and noise[i, j, :3].mean() < bar
            for seed in range(5 if unequal and i >= len(rates) / 2 else 3):
                name, rows = f"{i}-{j}/{seed}", [[100, seeds[seed] + noise[i, j, seed], 10]]
                rows += [[300, rng.normal(), 10]] * (asha and not pruned)
                self.episodes[name] = np.array(rows)
                status = "pruned" if pruned else "finished"
                self.runs.append(Run(self, name, settings, status, rows[-1][0], seed=seed, trial=f"{i}-{j}"))

    def logs(self, runs, kind):
        return (self.episodes[run.name] if kind == "episodes" else NO_LOG for run in runs)


def studies(count, **case):
    rng = np.random.default_rng(0)
    return (Study([Simulated(rng, **case)]) for _ in range(count))


def glm_alarms(count, **case):
    """The shares of sweeps in which lr is found to matter, and in which its last coefficient is."""
    fits = [models(study)["A-v0"].fit for study in studies(count, **case)]
    last = [[effect for effect in fit.effects if effect["factor"] == "lr"][-1] for fit in fits]
    return np.mean([(fit.shares["lr"][1] < 0.05, e["p_value"] < 0.05) for fit, e in zip(fits, last, strict=True)], 0)


def told_apart(count, **case):
    """The mean share of rows without a ≈, among those that do not have the first row's lr."""
    rankings = [study.rankings["A-v0"] for study in studies(count, **case)]
    return np.mean([np.mean([not e.tied for e in r if e.settings["lr"] != r[0].settings["lr"]]) for r in rankings])


def test_the_glm_raises_a_false_alarm_five_times_in_100():
    rates = [glm_alarms(150, **case) for case in list(CASES.values())[3:]]
    assert np.max(rates) < 0.11  # 5% and three standard errors
    assert np.mean(rates) == pytest.approx(0.05, abs=0.02)


def test_good_and_bad_seeds_do_not_hide_an_effect():
    assert glm_alarms(30, luck=10, effect=2).min() > 0.9
    assert told_apart(30, luck=10, effect=8) > 0.9


@pytest.mark.parametrize("grid", [(RATES[:2], SIZES[:1]), (RATES, SIZES)])
def test_equal_configurations_are_seldom_told_apart(grid):
    assert told_apart(300, grid=grid, luck=2, copies=len(grid[1])) < 0.09


@pytest.mark.drill
@pytest.mark.parametrize("case", CASES)
def test_the_glm_on_many_sweeps(case):
    alarms = glm_alarms(2000, **CASES[case])
    print(f"\n{case}: {alarms[0]:.1%} for the factor, {alarms[1]:.1%} for a coefficient")
    assert alarms == pytest.approx([0.05, 0.05], abs=0.02)


@pytest.mark.drill
@pytest.mark.parametrize(
    ("rates", "sizes", "case"),
    [(2, 1, "independent runs"), (2, 1, "good and bad seeds"), *((4, 5, case) for case in list(CASES)[:5])],
)
def test_the_mark_on_many_sweeps(rates, sizes, case):
    alarms, power = (told_apart(1000, grid=(RATES[:rates], SIZES[:sizes]), effect=e, **CASES[case]) for e in (0, 4))
    print(f"\n{rates} by {sizes}, {case}: {alarms:.1%} with no effect, {power:.0%} with an effect of 4")
    assert alarms < 0.07 < power
