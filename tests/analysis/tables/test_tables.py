import csv
import io
import json
import re
import shutil

import pytest
from markdown_it import MarkdownIt
from scipy import stats

from qsweep.analysis.results import load

FRESH = 10_000
NAMES = ["<script>alert(1)</script>", "=1+1", "a|b", "_x_ 50%", "-2+3", "@me & $1$ \\ {x}", "two\nlines\x1b[2J"]


def test_a_run_is_summarised_as_in_the_paper(sweep):
    writer = sweep()
    writer.run({}, [100, 0, 2, 4, 9])
    results = load(writer.path)
    row = results.table(by="run").iloc[0]
    assert row[["mean", "std", "max", "min"]].tolist() == pytest.approx([5, (26 / 3) ** 0.5, 9, 2])
    assert results.table(by="run", window="all")["mean"][0] == 23


def test_a_configuration_is_summarised_over_its_seeds(sweep):
    writer = sweep()
    writer.seeds({}, [1, 2, 3, 14])
    row = load(writer.path).table().iloc[0]
    half = 3.182446 * (110 / 3) ** 0.5 / 2
    assert row[["seeds", "mean", "iqm", "ci_low", "ci_high"]].tolist() == pytest.approx([4, 5, 2.5, 5 - half, 5 + half])


@pytest.mark.parametrize(
    ("measure", "score"), [("second-half", 3), ("auc", 2), ("evaluation", 6), ("best-evaluation", 9)]
)
def test_the_specs_objective_is_the_score(sweep, measure, score):
    writer = sweep(objective={"measure": measure})
    writer.run({}, [1, 3], tests=[5, 9, 6])
    assert load(writer.path).table()["mean"][0] == score
    assert load(writer.path).table(window="second-half")["mean"][0] == 3


def test_rows_that_cannot_be_told_from_the_first_are_marked(sweep):
    writer = sweep()
    for lr, scores in {0.1: [50, 52, 54], 0.2: [48, 51, 55], 0.3: [10, 11, 12]}.items():
        writer.seeds({"lr": lr}, scores)
    assert load(writer.path).table()["tied"].tolist() == [True, True, False]


def test_what_did_not_finish_is_marked_and_ranks_below(sweep, command):
    writer = sweep()
    for lr, status in enumerate(["failed", "diverged", "pruned", "running", "finished"]):
        writer.seeds({"lr": lr}, [100 - lr, 90 - lr], status=status, updates=1000 if status == "finished" else 100)
    writer.seeds({"lr": 9}, [1, 2], status="pruned", updates=300)
    results = load(writer.path)
    assert results.table()["status"].tolist()[:4] == ["finished", "running", "pruned", "pruned"]
    assert results.table()["updates"].tolist()[2:4] == [300, 100]
    assert results.table(by="run")["status"].tolist()[:3] == ["finished", "finished", "running"]
    assert "5 more rows (1 running, 2 pruned, 1 failed, 1 diverged)" in command("table", writer.path, "--top", 1).out


@pytest.mark.parametrize("loss", ["diverged", "failed", "emptied", "damaged", "deleted"])
def test_a_configuration_cannot_gain_by_losing_its_bad_seed(sweep, loss):
    writer = sweep(seeds=3)
    writer.seeds({"lr": 0.1}, [50, 50, 50])
    writer.seeds({"lr": 0.2}, [60, 60])
    [bad] = writer.seeds({"lr": 0.2}, [70], first=2, status=loss if loss in ("diverged", "failed") else "finished")
    if loss == "deleted":
        shutil.rmtree(bad)
    elif loss in ("emptied", "damaged"):
        (bad / "episodes.csv").write_text("" if loss == "emptied" else "x\ny\n")
    table = load(writer.path).table()
    assert table["lr"].tolist() == [0.1, 0.2]
    assert table["status"][1].endswith("(1 of 3)")
    assert table["mean"][1] == pytest.approx(60 if loss == "deleted" else 170 / 3)


def test_the_confirmed_score_leads_and_decides(sweep):
    writer = sweep()
    for lr, (tuning, fresh) in {0.1: (90, [40, 42]), 0.2: (80, [70, 72]), 0.3: (75, []), 0.4: (85, [99])}.items():
        writer.seeds({"lr": lr}, [tuning - 1, tuning + 1])
        writer.seeds({"lr": lr}, fresh, first=FRESH)
    writer.seeds({"lr": 0.4}, [99], first=FRESH + 1, status="running")
    results = load(writer.path)
    table = results.table()
    assert table["lr"].tolist() == [0.2, 0.1, 0.4, 0.3]
    assert table["confirmed"].fillna(0).tolist() == [71, 41, 0, 0]
    assert table["mean"].tolist() == [80, 90, 85, 75]
    assert table["status"][2] == "confirm running (1 of 2)"
    assert list(table).index("confirmed_low") < list(table).index("mean")
    assert results.best()["CartPole-v0"].name == "trials/t1/seed-1"
    assert results.glm()["n"][0] == 8


@pytest.mark.parametrize(
    ("rows", "confirmed", "untested"), [(2, 0, ["no row"]), (2, 1, ["no unconfirmed row"]), (2, 2, []), (1, 1, [])]
)
def test_only_rows_without_fresh_seeds_are_said_to_need_seeds(sweep, rows, confirmed, untested):
    writer = sweep()
    for index, score in enumerate([90, 10][:rows]):
        writer.seeds({"lr": 1 / score}, [score])
        if index < confirmed:
            writer.seeds({"lr": 1 / score}, [score - 1, score, score + 1], first=FRESH)
    assert re.findall("no interval, so (.+) can be told", load(writer.path).text()) == untested


def test_a_confirmed_winner_does_not_outrank_a_better_one_from_another_sweep(sweep):
    first, second = sweep("first"), sweep("second")
    first.seeds({"lr": 0.1}, [20, 22])
    first.seeds({"lr": 0.1}, [18, 19], first=FRESH)
    second.seeds({"lr": 0.2}, [200, 202])
    table = load(first.path, second.path).table()
    assert table[["lr", "tied"]].to_numpy().tolist() == [[0.2, True], [0.1, False]]


def test_only_settings_that_vary_are_columns(sweep):
    writer = sweep()
    writer.run({"model": "DQN-GS", "layers": None, "pca_components": None, "gamma": 0.9}, [3])
    writer.run({"layers": [64], "pca_components": None, "gamma": 0.9}, [2])
    writer.run({"layers": [64], "pca_components": 16, "gamma": 0.9}, [1])
    writer.run({"layers": [64], "pca_components": 16, "gamma": 0.9, "updates": 5}, [0])
    results = load(writer.path)
    assert list(results.table())[-4:] == ["model", "budget", "pca_components", "trial"]
    assert results.runs["gamma"].tolist() == [0.9] * 4


@pytest.mark.parametrize(
    ("where", "means"),
    [
        (["lr=1e-3"], [2]),
        (["LR=0.001,0.01", "env=cartpole"], [2, 1]),
        (["layers=128-64"], [3, 2]),
        (["layers=[128, 64],[32]", "lr-anneal=false"], [1]),
        (["model=dqn_pca", "status=finished", "seed=0", "env=acrobot-v1"], [3]),
    ],
)
def test_where_takes_values_as_people_type_them(sweep, command, where, means):
    writer = sweep()
    writer.run({"lr": 0.01, "layers": [32], "lr_anneal": "none"}, [1])
    writer.run({"lr": 0.001, "layers": [128, 64], "lr_anneal": "linear"}, [2])
    writer.run({"env": "Acrobot-v1", "lr": 0.01, "layers": [128, 64], "lr_anneal": "linear"}, [3])
    out = command("table", writer.path, "--format", "json", *(f"--where={condition}" for condition in where)).out
    assert [row["mean"] for row in json.loads(out)] == means


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--where lr", "takes KEY=A,B"),
        ("--where lrr=1", "Did you mean lr?"),
        ("--where lr=0.1,5", "no run has lr=5. The values are: 0.1"),
        ("--by seed", "Choose from: config, run"),
        ("--window half", "is not a window"),
        ("--format xls", "is not a format"),
        ("--top -1", "--top must be"),
    ],
)
def test_bad_options_are_explained(sweep, command, options, message):
    writer = sweep()
    writer.run({"lr": 0.1}, [1])
    result = command("table", writer.path, *options.split())
    assert result.code == 2
    assert message in result.err


def test_directories_combine_and_a_repeated_run_counts_once(sweep):
    first, second, other = sweep("first"), sweep("second"), sweep("other", objective={"measure": "auc"})
    first.seeds({"lr": 0.1}, [1, 2])
    first.seeds({"lr": 0.1}, [0], first=2, status="running")
    second.seeds({"lr": 0.1}, [2, 6], first=1)
    table = load(first.path, second.path).table()
    assert table[["seeds", "mean", "status"]].to_numpy().tolist() == [[3, 3, "finished"]]
    with pytest.raises(ValueError, match="objectives differ"):
        load(first.path, other.path).table()


@pytest.mark.parametrize("folders", [["rates", "rates-2"], ["old/rates", "new/rates"]])
def test_sweeps_of_one_name_are_called_by_their_folders(sweep, tmp_path, folders):
    for seed, folder in enumerate(folders):
        writer = sweep("rates")
        writer.seeds({"lr": 0.1}, [5 - seed], first=seed)
        (writer.path / "sweep.json").write_text(json.dumps(writer.manifest | {"planned": 2}))
        (tmp_path / "runs" / folder).parent.mkdir(parents=True, exist_ok=True)
        writer.path.rename(tmp_path / "runs" / folder)
    results = load(*(tmp_path / "runs" / folder for folder in folders))
    runs = results.runs
    assert runs["sweep"].tolist() == folders
    assert all(f"Not started yet in {folder}: 1 configuration." in results.text() for folder in folders)
    assert all((tmp_path / "runs" / run / "run.json").is_file() for run in runs["run"])


def test_curves_carry_the_rolling_mean_of_five_percent(sweep):
    writer = sweep()
    writer.run({"loss": "MSE"}, range(100))
    writer.run({"loss": "Huber"}, [])
    curves = load(writer.path).curves()
    assert curves["rolling"].tolist()[:6] == [0, 0.5, 1, 1.5, 2, 3]
    assert curves.iloc[-1][["episode", "update", "return", "rolling", "loss"]].tolist() == [100, 1000, 99, 97, "MSE"]


@pytest.fixture
def odd_names(sweep):
    writer = sweep()
    for place, name in enumerate(NAMES):
        writer.run({"=note": name, "shift": -1 - place}, [-1.5 - place])
    return writer.path


def test_names_stay_text_in_csv_and_json(odd_names, command):
    rows = list(csv.DictReader(io.StringIO(command("table", odd_names, "--format", "csv").out)))
    assert [row["'=note"] for row in rows[:6]] == [NAMES[0], "'=1+1", "a|b", "_x_ 50%", "'-2+3", f"'{NAMES[5]}"]
    assert (rows[0]["mean"], rows[0]["shift"]) == ("-1.5", "-1")
    rows = json.loads(command("table", odd_names, "--format", "json").out)
    assert [row["=note"] for row in rows] == NAMES
    assert rows[0]["mean"] == -1.5


def test_names_stay_text_in_markdown(odd_names, command):
    tokens = MarkdownIt("commonmark").enable("table").parse(command("table", odd_names, "--format", "markdown").out)
    parts = [part for token in tokens for part in token.children or ()]
    assert {part.type for part in parts} == {"text"}
    assert {*NAMES[:6], "-1.50"} <= {part.content for part in parts}


def test_names_stay_text_in_latex_and_the_terminal(odd_names, command):
    latex = command("table", odd_names, "--format", "latex").out
    for escaped in (
        r"\textless{}script",
        r"a\textbar{}b",
        r"\_x\_ 50\%",
        r"\& \$1\$ \textbackslash{} \{x\}",
        "$-$1.50",
    ):
        assert escaped in latex
    assert len({line.count(" & ") for line in latex.splitlines() if line.endswith("\\\\")}) == 1
    assert r"two\nlines\x1b[2J" in command("table", odd_names).out


@pytest.mark.parametrize("columns", [60, 80, 100, 120])
def test_text_fits_the_terminal_and_keeps_every_setting_and_status(sweep, command, columns):
    writer = sweep()
    for place in range(3):
        settings = {"learning_starts": 7000 + place, "weight_decay": 0.01 + place, "optimizer": f"RMSProp-{place}"}
        writer.seeds(settings | {"layers": [128, 64, place]}, [-1000, -1500], status="finished" if place else "pruned")
    out = command("table", writer.path, columns=columns).out
    assert max(map(len, out.splitlines())) <= columns
    for text in ("-1250.00", " to ", "7002", "2.01", "RMSProp-1", "128-64-0", "pruned"):
        assert text in out


def test_what_the_recipe_chose_is_a_column_only_if_it_tells_configurations_apart(sweep):
    writer = sweep(base={"recipe": "modern"}, space={"updates": [10, 20]})
    for updates, gamma in ((10, 0.9), (20, 0.9), (20, 0.99)):
        writer.run({"recipe": "modern", "updates": updates, "replay_size": 2 * updates, "gamma": gamma}, [1])
    assert list(load(writer.path).table())[-4:] == ["status", "budget", "gamma", "trial"]


def test_a_baseline_takes_the_place_of_the_first_row_in_the_tests(sweep, command):
    writer = sweep()
    scores = {0.1: [90, 99, 95], 0.2: [51, 60, 49], 0.3: [50, 48, 55], 0.4: [12, 10, 11]}
    for place, (lr, own) in enumerate(scores.items()):
        writer.seeds({"lr": lr}, own, 3 * place)
    writer.seeds({"lr": 0.5}, [3], status="pruned", updates=10)
    table = load(writer.path).table(baseline={"lr": 0.3})
    tests = [stats.ttest_ind(scores[lr], scores[0.3], equal_var=False).pvalue for lr in (0.1, 0.2, 0.4)]
    assert table["p_value"].dropna().tolist() == pytest.approx(stats.false_discovery_control(tests))
    assert table["difference"].tolist()[:4] == pytest.approx([131 / 3, 7 / 3, 0, -40])
    assert table["tied"].tolist() == [False, True, None, False, None]
    assert load(writer.path).table(top=1, baseline="3e-1")["rank"].tolist() == [1, 3]
    assert "The baseline is #3." in command("table", writer.path, "--baseline", "lr=0.3").out
    assert "#5, is pruned, so nothing was tested" in command("table", writer.path, "--baseline", "t4").out
    assert "as in --baseline lr=0.1" in command("table", writer.path, "--baseline", "lr=7").err
    assert "cannot go with --by run" in command("table", writer.path, "--baseline", "0.3", "--by", "run").err


def test_variants_come_first_and_their_settings_count_as_swept(sweep):
    writer = sweep(space={"lr": [1, 2]}, variants={"plain": {}, "mine": {"params.alpha": {"uniform": [0, 1]}}})
    writer.seeds({"variant": "plain", "lr": 1}, [1])
    writer.seeds({"variant": "mine", "lr": 2, "params": {"alpha": 0.5}}, [2])
    writer.seeds({"variant": "mine", "lr": 2, "params": {"alpha": 0.7}}, [3])
    study = load(writer.path).study()
    assert (study.names, list(study.scales)) == (["variant", "lr", "params.alpha"], ["params.alpha"])
