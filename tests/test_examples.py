"""The networks and losses in examples/ and in docs/extending.md, swept as a user would."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from typer.testing import CliRunner

import qsweep
from qsweep.cli import app
from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.spec.schema import load_spec

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    for module in ("c51", "residual", "mine"):
        sys.modules.pop(module, None)


def sweep(spec, out, *overrides, seeds=1):
    location = run_in_process(load_spec(str(spec), overrides, seeds=seeds), out, quiet=True).location
    table = qsweep.load(location).table()
    assert set(table["status"]) == {"finished"}
    return table


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_c51_learns_beside_the_baseline_and_its_policy_leaves(tmp_path):
    assert len((ROOT / "examples/c51.py").read_text().splitlines()) < 60
    table = sweep(
        ROOT / "examples/c51.yaml", out := tmp_path / "c51", "steps=4000", "eval_every=4000", "eval_episodes=5"
    )
    assert len(table) == 2
    assert table["mean"].min() > 60  # random play scores 22

    sys.modules.pop("c51")
    [run] = qsweep.load(out).runs.query("network == 'c51:Net'")["run"]
    with pytest.raises(ValueError, match="--network c51:Net"):
        command("eval", out / run, "--code", ROOT / "examples")
    assert "c51" not in sys.modules
    named = "--network=c51:Net", "--code", ROOT / "examples"
    assert json.loads(command("eval", out, *named, "--episodes=2", "--format=json"))[0]["policy"] == run

    command("export", out, *named, "--out", tmp_path / "c51.onnx")
    states = np.random.default_rng(0).normal(0, 0.1, (50, 4)).astype(np.float32)
    q = onnxruntime.InferenceSession(tmp_path / "c51.onnx").run(["q_values"], {"states": states})[0]
    np.testing.assert_allclose(q, qsweep.load_policy(out, network="c51:Net").q_values(states), rtol=1e-3, atol=1e-3)


@pytest.mark.drill
def test_c51_solves_cartpole(tmp_path):
    table = sweep(ROOT / "examples/c51.yaml", tmp_path / "c51", "network=c51:Net", seeds=3)
    assert table["mean"].item() >= 475


def test_the_residual_network_is_swept_over_its_params(tmp_path):
    table = sweep(ROOT / "examples/residual.yaml", tmp_path / "residual", "steps=200", "eval_episodes=1")
    assert len(table[["params.blocks", "params.dropout"]].drop_duplicates()) == 4


def test_the_code_in_the_docs_runs(tmp_path):
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    for language, name in (("python", "mine.py"), ("yaml", "spec.yaml")):
        (tmp_path / name).write_text(re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1])
    assert len(sweep(tmp_path / "spec.yaml", tmp_path / "out", "recipe=modern", "steps=200", "eval_episodes=1")) == 4
