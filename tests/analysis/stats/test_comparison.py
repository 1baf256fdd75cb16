import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from qsweep.analysis.results import load
from qsweep.analysis.stats.comparison import Comparison
from qsweep.analysis.stats.progress import progress
from qsweep.sweeps.spec.seeds import FRESH_SEEDS

SCALE = {"A-v0": (0, 100), "B-v0": (-200, -100)}
FRESH = FRESH_SEEDS[0]


@pytest.fixture
def two_games(sweep):
    """By SCALE, baseline has 0.1 0.2 0.3 and 0 0.5 0.5, and mine has 0.2 0.6 1 and 0.4 0.8 0.9."""
    writer = sweep()
    writer.seeds({"env": "A-v0", "variant": "baseline", "n_step": 1}, [10, 20, 30])
    writer.seeds({"env": "B-v0", "variant": "baseline", "n_step": 1}, [-200, -150, -150])
    writer.seeds({"env": "A-v0", "variant": "mine", "n_step": 3}, [20, 60, 100])
    writer.seeds({"env": "B-v0", "variant": "mine", "n_step": 3}, [-160, -120, -110])
    return writer


def notes(frame):
    return " ".join(frame.attrs["notes"])


def test_the_aggregates_as_worked_out_by_hand(two_games):
    frame = load(two_games.path).compare("variant", "baseline", SCALE)
    assert frame["level"].tolist() == ["mine", "baseline"]
    assert frame["iqm"].tolist() == pytest.approx([2.7 / 4, 1.1 / 4])
    assert frame["mean"].tolist() == pytest.approx([3.9 / 6, 1.6 / 6])
    assert frame["improvement"][0] == pytest.approx((7.5 + 7) / 18)
    for name in ("iqm", "mean", "improvement"):
        assert frame[f"{name}_low"][0] < frame[name][0] < frame[f"{name}_high"][0]
    assert "With as few as 3 seeds" in notes(frame)
    assert frame.equals(load(two_games.path).compare(normalize=SCALE))  # the defaults, and the same resamples
    by_setting = load(two_games.path).compare("n_step", 3, SCALE)
    assert by_setting["level"].tolist() == [3, 1]
    assert by_setting["improvement"][1] == pytest.approx(3.5 / 18)


def test_one_seed_gives_no_interval_and_ten_no_warning(sweep):
    for seeds in (1, 10):
        writer = sweep(f"seeds-{seeds}")
        writer.seeds({"lr": 1}, range(seeds))
        writer.seeds({"lr": 2}, range(5, 5 + seeds))
        frame = load(writer.path).compare(baseline=1)
        assert frame[["iqm_low", "improvement_high"]].iloc[0].isna().tolist() == [seeds == 1] * 2
        assert ("One seed for each game" in notes(frame), "too narrow" in notes(frame)) == (seeds == 1, False)


def test_zero_is_random_play_and_one_the_best_run(sweep):
    writer, players = sweep(objective={"measure": "evaluation"}), sweep("random")
    for seed, (first, last) in enumerate([(19, 60), (21, 120)]):
        for lr, gain in ((1, 0), (2, 100)):
            writer.run({"lr": lr}, [first, 50, 50, 50], seed, tests=[last + gain])
    players.run({"model": "Random"}, [9, 11, 9, 11])
    alone, both = load(writer.path).compare(per_game=True), load(writer.path, players.path).compare(per_game=True)
    assert alone[["zero", "one", "normalized"]].iloc[0].tolist() == pytest.approx([20, 220, 0.85])
    assert "first episodes" in notes(alone)
    assert both["zero"].tolist() == [10, 10]
    assert "first episodes" not in notes(both)


def test_a_game_that_nothing_learned_is_not_blown_up(sweep):
    writer = sweep()
    for seed, first in enumerate([10, 30]):
        writer.run({"lr": 1}, [first, 20.01], seed)
        writer.run({"lr": 2}, [first, 9], seed)
    frame = load(writer.path).compare()
    assert frame["mean"].tolist() == [1, 0]
    assert "0 is the lowest run" in notes(frame)


def test_a_tuned_method_enters_with_its_winner_on_fresh_seeds(sweep):
    writer = sweep()
    writer.seeds({"variant": "plain", "lr": 1}, [50, 52])
    for lr, tuning, fresh in [(1, [90, 92], [40, 42]), (2, [80, 82], [60, 62]), (3, [10, 12], [])]:
        writer.seeds({"variant": "tuned", "lr": lr}, tuning)
        writer.seeds({"variant": "tuned", "lr": lr}, fresh, FRESH)
    frame = load(writer.path).compare(per_game=True)
    assert frame[["level", "mean", "fresh", "configurations", "winner"]].to_numpy().tolist() == [
        ["tuned", 61, True, 3, "lr=2"],
        ["plain", 51, False, 1, ""],
    ]
    assert "on fresh seeds: tuned." in notes(frame)
    assert "unequal: tuned is the best of 3 configurations a game, and plain of 1" in notes(frame)
    unconfirmed = load(writer.path).compare(per_game=True, where={"phase": "search"})
    assert unconfirmed["mean"][0] == 91
    assert "which flatters it: tuned." in notes(unconfirmed)


def test_a_method_cannot_gain_by_losing_runs_or_games(two_games):
    two_games.run({"env": "A-v0", "variant": "mine", "n_step": 3}, [999], 3, "diverged")
    two_games.run({"env": "B-v0", "variant": "mine", "n_step": 3}, [-100], 3, "running", updates=10)
    two_games.seeds({"env": "C-v0", "variant": "mine", "n_step": 3}, [1, 2])
    frame = load(two_games.path).compare(normalize=SCALE, per_game=True)
    assert frame.query("level == 'mine'")["mean"].tolist() == [45, -130]
    assert "if that is lower: 1 run of mine" in notes(frame)
    assert "being unfinished: 1 run of mine" in notes(frame)
    assert "no score for baseline: C-v0" in notes(frame)


def test_an_easier_form_of_the_game_is_not_tuning(sweep):
    writer = sweep(space={"env_kwargs.gravity": [1, 9]})
    for lr in (1, 2):
        for gravity in (1, 9):
            writer.seeds({"lr": lr, "env_kwargs": {"gravity": gravity}}, [100 / gravity + lr] * 2)
    frame = load(writer.path).compare("lr", per_game=True)
    assert frame["env"].unique().tolist() == ["CartPole-v0 (gravity=1)", "CartPole-v0 (gravity=9)"]
    assert set(frame["configurations"]) == {1}
    assert len(load(writer.path).compare("env_kwargs.gravity", per_game=True)["env"].unique()) == 1


def test_several_settings_and_directories_as_methods(sweep):
    first, second = sweep("first"), sweep("second")
    for score, (dueling, noisy) in enumerate([(False, False), (False, True), (True, False)]):
        first.seeds({"dueling": dueling, "noisy": noisy}, [score, score + 0.5])
    second.seeds({"dueling": True, "noisy": True}, [7, 8])
    results = load(first.path, second.path)
    assert results.compare()["level"].tolist() == results.compare("sweep")["level"].tolist() == ["second", "first"]
    for baseline in ("dueling=true,noisy=false", "true,false", {"noisy": False, "dueling": True}):
        assert results.compare("dueling,noisy", baseline)["improvement"].fillna(-1).tolist() == [1, -1, 0, 0]


@pytest.mark.parametrize(
    "text",
    [
        "game,random,human\nA,0,100\nB,-200,-100\nUnused,1,2\n",
        "\ufeffHuman score;Game;Random score\r\n100,0;a-v0;0\r\n\r\n-1e2;ALE/B;\u2212200\r\n",
        "Scores\n\nenv\tmin\tmax\nA-v0\t0\t100\nA-v1\t0\t500\nB-v0\t-200\t-100",
    ],
)
def test_a_table_of_scores_as_people_save_it(two_games, tmp_path, text):
    (file := tmp_path / "scores.csv").write_text(text, newline="")
    assert load(two_games.path).compare(normalize=file).equals(load(two_games.path).compare(normalize=SCALE))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("game,random,human\nA,0,100\n", "has no row for B-v0"),
        ("A,0,100\nB,0,1\n", "needs a header"),
        ("game,random,human\nA,0,100\nB,5,5\n", "B: the score that counts as 0, 5, must be below"),
        ("game,random,human\nA,0,n/a\n", "line 2: 'n/a' is not a number"),
        ('game,random,human\nA,0,"1,000"\n', "line 2: 1,000 may be in thousands"),
        ("game,random,human\nA,0,1,000.5\n", "line 2 has more cells than the header"),
        ("game,random,human\nA,0,1\nA,0,2\nB,0,1\n", "2 different rows for A-v0"),
    ],
)
def test_a_bad_table_is_refused(two_games, tmp_path, command, text, problem):
    (file := tmp_path / "scores.csv").write_text(text)
    done = command("compare", two_games.path, "--normalize", file)
    assert (done.code, done.out) == (2, "")
    assert problem in done.err


def test_mistakes_are_named(two_games, sweep, command):
    assert "Did you mean variant?" in command("compare", two_games.path, "--by", "varient").err
    assert "is not one of the methods: baseline and mine" in command("compare", two_games.path, "--baseline", "x").err
    assert "--out is a folder" in command("compare", two_games.path, "--out", "table.tex").err
    grid = sweep("grid")
    grid.seeds({"lr": 1, "gamma": 0.9}, [1])
    grid.seeds({"lr": 2, "gamma": 0.8}, [1])
    assert "These vary: lr and gamma" in command("compare", grid.path).err
    assert "have no variants" in command("compare", grid.path, "--by", "variant").err
    assert "no game has a score for every method" in command("compare", grid.path, two_games.path).err


def test_the_formats(two_games, command):
    two_games.seeds({"env": "A-v0", "variant": r"50% \x_&|$", "n_step": 5}, [1, 2, 3])
    two_games.seeds({"env": "B-v0", "variant": r"50% \x_&|$", "n_step": 5}, [-199, -198, -197])
    out = {form: command("compare", two_games.path, "--format", form).out for form in ("text", "md", "tex", "json")}
    assert re.search(r"A-v0 +60\.0 ± 99\.4 +20\.0 ± 24\.8 +2\.0 ± 2\.5", out["text"])
    assert r"| Game | mine | baseline | 50% \\x\_&amp;\|\$ |" in out["md"]
    assert "| B-v0 | **-130 ± 66** | -167 ± 72 | -198 ± 2 |" in out["md"]
    assert r"Game & mine & baseline & 50\% \textbackslash{}x\_\&\textbar{}\$ \\" in out["tex"]
    assert r"B-v0 & {\boldmath$-130 \pm 66$} & $-167 \pm 72$" in out["tex"]
    assert json.loads(out["json"])[0]["level"] == "mine"
    assert command("compare", two_games.path, "--format", "csv").out.startswith("level,iqm,iqm_low,iqm_high,")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles_with_no_package(two_games, command, tmp_path):
    tables = command("compare", two_games.path, "--format", "latex").out
    (tmp_path / "paper.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{tables}\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, capture_output=True)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_a_wide_table_fits_the_line(sweep, command, tmp_path):
    writer = sweep()
    for place in range(9):
        writer.seeds({"variant": f"a-long-name-{place}", "n_step": place + 1}, [place, 2 * place + 1])
    tables = command("compare", writer.path, "--format", "latex").out
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(rf"{start}{tables}\end{{document}}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, capture_output=True)
    assert b"Overfull" not in done.stdout


def test_curves_of_test_phases_pass_through_each_one(sweep):
    writer = sweep(objective={"measure": "evaluation"})
    writer.run({}, [1] * 4, tests=[0, 0, 90, 0, 0, 0, 0, 0, 0, 10])
    comparison = Comparison(load(writer.path).study(), normalize="none")
    [[curve]] = progress(comparison, comparison.methods).scores.values()
    assert curve.tolist() == [0, 0, 90, 0, 0, 0, 0, 0, 0, 10]


def test_curves_follow_steps_and_a_diverged_run_stays_down(sweep):
    writer = sweep()
    steps = {"update_every": 4, "batch_size": 4, "learning_starts": 0}
    writer.run(steps, np.arange(1, 51) * 2)
    writer.run(steps, [70] * 20, 1, "diverged", updates=400)
    comparison = Comparison(load(writer.path).study(), normalize={"CartPole": (-5, 100)})
    curves = progress(comparison, comparison.methods)
    [(rising, diverged)] = curves.scores.values()
    assert (curves.unit, curves.positions["CartPole-v0"][[0, -1]].tolist()) == ("steps", [160, 4000])
    assert rising.tolist() == list(range(3, 100, 4))
    assert diverged.tolist() == [70] * 10 + [-5] * 15


def test_figures_and_the_section_of_the_report(two_games, command, tmp_path):
    folder = tmp_path / "figures"
    assert command("compare", two_games.path, "--figures", "pdf", "--out", folder).code == 0
    assert sorted(file.stem for file in folder.iterdir()) == ["curves", "games", "intervals", "profiles"]
    assert (folder / "curves.pdf").read_bytes().startswith(b"%PDF")
    page = load(two_games.path).report(tmp_path / "report.html", where={"env": "B"}).read_text()
    section = page[page.index('<section id="methods">') : page.index('<section id="answer">')]
    assert "<b>\u2212130 ± 66</b>" in section
    assert "P(&gt; baseline)" in section
    assert section.count("<img") == 4
