"""The paper's tables and models, from its authors' logs."""

import csv
import io
import re

import pytest

TABLES = {
    2: ("grid_search_v1_10k",),
    3: ("grid_search_v2_50k/results_new",),
    4: ("grid_search_v3_100k",),
    6: ("final_v1_100k",),
    7: ("model_selection_DDQN_PCA_6",),
    8: ("final_v2_100k/results", "--where", "model=DQN-GS,DDQN-GS,DQN-PCA,DDQN-PCA"),
}
OUR_NAMES = {
    "game": "env",
    "target": "has_target",
    "annealing": "lr_anneal",
    "loss_function": "loss",
    "learning_rate": "lr",
    "layer_sizes": "layers",
}


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def plain(text):
    return (
        float(text)
        if re.fullmatch(r"[\d.]+", text.strip("[]")) and "[" not in text
        else text.strip("[]").replace("_", "-")
    )


@pytest.mark.parametrize("number", TABLES)
def test_every_row_of_a_table(paper, command, number):
    directory, *options = TABLES[number]
    ours = rows(command("table", paper.data / directory, "--format", "csv", *options).out)
    theirs = rows((paper.expected / "tables" / f"table{number}.csv").read_text())
    theirs.sort(key=lambda row: row["game"])
    assert len(ours) == len(theirs)
    for got, row in zip(ours, theirs, strict=True):
        assert row.pop("run") == f"{directory}/{got['run']}"
        del row["ocr"]
        for name, value in row.items():
            found = got[OUR_NAMES.get(name, name)]
            if name in ("mean", "std", "max", "min"):
                assert f"{float(found):.2f}" == f"{float(value):.2f}"
            else:
                assert plain(f"[{found}]" if name == "layer_sizes" else found) == plain(value)


def test_table_1_counts_every_episode(paper, command):
    ours = {row["env"]: row for row in rows(command("table", paper.data / "random", "--format", "csv").out)}
    for row in rows((paper.expected / "tables" / "table1.csv").read_text()):
        assert float(ours[row["game"]]["mean"]) == pytest.approx(float(row["average_reward"]), abs=0.005)
        assert float(ours[row["game"]]["length"]) == pytest.approx(float(row["average_duration"]), abs=0.005)


@pytest.mark.parametrize("directory", [TABLES[number][0] for number in (2, 3, 4)])
def test_glm(paper, command, directory):
    def by_term(table):
        return {(r["env"], OUR_NAMES.get(r["factor"], r["factor"]), plain(r["level"])): r for r in table}

    ours = by_term(rows(command("glm", paper.data / directory, "--format", "csv").out))
    expected = rows((paper.expected / "glm_expected.csv").read_text())
    theirs = by_term(row for row in expected if row["directory"] == directory)
    assert ours.keys() == theirs.keys()
    for term, row in theirs.items():
        for name in ("coef", "std_err", "p_value", "n"):
            assert float(ours[term][name]) == pytest.approx(float(row[name]), abs=1e-6, rel=0)
