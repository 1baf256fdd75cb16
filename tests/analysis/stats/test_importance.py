"""Effects planted among ten idle settings. With `-s`, the drills print how often they are found."""

from types import SimpleNamespace

import numpy as np
import pytest

from qsweep.analysis.results import Results, load
from qsweep.analysis.runs import NO_LOG, Run, Scale, Sweep
from qsweep.analysis.stats.importance import importance

SCALES = {
    "lr": Scale(1e-5, 1e-1, True),
    "gamma": Scale(0.9, 1, False),
    "a": Scale(0, 1, False),
    "b": Scale(0, 1, False),
}
EFFECTS = {
    "peak": (["lr"], lambda x: 3 * np.exp(-(((x["lr"] - 0.5) / 0.15) ** 2))),
    "cliff": (["gamma"], lambda x: -3 * (x["gamma"] > 0.8)),
    "interaction": (["a", "b"], lambda x: 14 * (x["a"] - 0.5) * (x["b"] - 0.5)),
}


class Planted(Sweep):
    """One seed for each sampled trial, with noise of deviation 0.5. `copies` repeats each, in an inert setting.

    Under `asha` scores treble between rungs, and the best third go on from each, so survivors look far better.
    """

    layout = "simulated"

    def __init__(self, effects, trials, seed=0, asha=False, copies=1):
        super().__init__(SimpleNamespace(location="planted"))
        rng = np.random.default_rng(seed)
        self.scales = {name: SCALES[name] for effect in effects for name in EFFECTS[effect][0]}
        self.scales |= {f"idle{number}": Scale(0, 1, False) for number in range(10)}
        places = {name: rng.random(trials) for name in self.scales}
        merit = sum(EFFECTS[effect][1](places) for effect in effects) + np.zeros(trials)
        scores = [3**rung * (5 + merit + rng.normal(0, 0.5, trials)) for rung in range(3 if asha else 1)]
        rungs = np.zeros(trials, int)
        for rung, own in enumerate(scores[:-1]):
            rungs[(rungs == rung) & (own > np.quantile(own[rungs == rung], 2 / 3))] += 1
        self.episodes = {}
        for trial, copy in np.ndindex(trials, copies):
            settings = {name: scale.value(float(places[name][trial])) for name, scale in self.scales.items()}
            log = np.array([[100 * 3**rung, scores[rung][trial], 10] for rung in range(rungs[trial] + 1)])
            self.episodes[name := f"{trial}-{copy}"] = log
            status = "finished" if len(log) == len(scores) else "pruned"
            self.runs.append(Run(self, name, {"env": "A-v0", "size": copy} | settings, status, int(log[-1, 0]), 0))

    def logs(self, runs, kind):
        return (self.episodes[run.name] if kind == "episodes" else NO_LOG for run in runs)


def fitted(*arguments, **options):
    return importance(Results([Planted(*arguments, **options)]).study(), "A-v0")


def clear(result):
    return {name for name, effect in result.effects.items() if effect.is_clear}


def test_a_peak_a_cliff_and_an_interaction_are_found_under_asha():
    frame = Results([Planted(list(EFFECTS), 300, asha=True)]).importance().set_index("setting")
    assert set(frame.index[frame["clear"]]) == {"lr", "gamma", "a", "b"}
    assert frame["interacts_with"].dropna().to_dict() == {"a": "b", "b": "a"}
    assert frame["r2"].iloc[0] > 0.6
    assert set(frame["budget"]) == {100}
    low, high = map(float, frame["best"]["lr"].split(" to "))
    assert 2e-4 < low < 1e-3 < high < 5e-3
    gammas, scores = np.array(frame["curve"]["gamma"]).T
    assert scores[gammas < 0.975].min() - scores[gammas > 0.985].max() > 1.5


def test_nothing_is_claimed_on_noise_though_trials_have_copies():
    result = fitted([], 40, copies=3)
    assert not clear(result)
    assert result.r2 < 0.1
    assert "does not predict" in result.quality


def test_the_commands_and_the_report_on_a_cliff_that_a_line_cannot_describe(sweep, command, tmp_path):
    writer = sweep(space={"gamma": {"uniform": [0.9, 1]}})
    for place, gamma in enumerate(np.linspace(0.9, 1, 30).round(4).tolist()):
        writer.seeds(
            {"gamma": gamma, "loss": ["Huber", "MSE"][place % 2]},
            [place / 100 + (9 if gamma > 0.98 else 100 + place % 7)],
        )
    out = command("importance", writer.path).out
    assert "0.9 to 0.97" in out
    assert "█▁" in out.replace("▂", "▁").translate(dict.fromkeys(map(ord, "▃▄▅▆▇")))
    assert "as gamma goes from 0.9 to 1." in command("glm", writer.path).out
    assert "▁" not in command("importance", writer.path, "--format", "latex", "--where", "gamma=0.9,1").out
    page = load(writer.path).report(tmp_path / "report.html").read_text()
    assert "best at 0.9 to 0.97" in page
    assert "No clear effect: loss. The model predicts" in page


def test_too_few_trials_give_no_fit():
    result = fitted(["cliff"], 10)
    assert not result.effects
    assert result.remarks[0].startswith("No fit: to hold some out, it takes 15 distinct configurations, not 10")


@pytest.mark.drill
@pytest.mark.parametrize("asha", [False, True])
@pytest.mark.parametrize(
    ("effects", "trials"), [(["peak"], 60), (["cliff"], 60), (["interaction"], 100), (list(EFFECTS), 200)]
)
def test_how_often_effects_are_found(effects, trials, asha):
    planted = {name for effect in effects for name in EFFECTS[effect][0]}
    results = [fitted(effects, trials, seed + 100 * asha, asha) for seed in range(10)]
    found, false = sum(planted <= clear(own) for own in results), sum(bool(clear(own) - planted) for own in results)
    pairs = [set(map(frozenset, own.interactions)) for own in results]
    right, wrong = sum(frozenset("ab") in own for own in pairs), sum(bool(own - {frozenset("ab")}) for own in pairs)
    r2 = np.mean([own.r2 for own in results])
    print(
        f"\n{effects}, {asha=}, of 10: {found} found, {false} with an idle one; pairs {right}, {wrong} wrong; {r2:.2f}"
    )
    assert found >= 8
    assert false <= 2


@pytest.mark.drill
def test_how_often_noise_is_taken_for_an_effect():
    alarms = sum(bool(clear(fitted([], trials, seed, seed % 2))) for trials in (20, 60) for seed in range(50))
    print(f"\n{alarms} of 100 searches on noise")
    assert alarms <= 5
