import json
import re

import pytest

from qsweep.sweeps.spec.dimensions import Range
from qsweep.sweeps.spec.schema import load_spec
from qsweep.sweeps.spec.space import grid

PLAIN = """\
name: layers
base: {model: DDQN-PCA, updates: 100000, loss: Huber, lr_anneal: none}
space:
  env: [CartPole-v0, Acrobot-v1]
  layers: [[128], [128, 64]]
  lr: {loguniform: [0.0001, 0.01]}
seeds: 3
search: {method: random, samples: 60}
scheduler: {method: asha, grace: 2000, reduction: 3}
confirm: {top: 3, seeds: 10}
"""
TYPED = """\
name: layers
base: {model: ddqn_pca, updates: 100_000, loss: huber, lr_anneal: no}
space:
  env: [cartpole, acrobot-V1]
  layers: [128, 128-64, [128, 64]]
  lr: {log_uniform: [1e-4, 1E-2]}
seeds: "3"
search: {method: Random, samples: 6e1}
scheduler: {grace: 2e3}
confirm: {}
resources:
"""


@pytest.fixture
def load(tmp_path):
    def load(content, *overrides, **options):
        path = tmp_path / "my spec.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_spec(str(path), overrides, **options)

    return load


def test_every_section_is_read_and_survives_json(load):
    spec = load(PLAIN)
    assert spec.space["lr"] == Range("loguniform", 0.0001, 0.01, whole=False)
    assert spec.space["layers"] == [(128,), (128, 64)]
    assert (spec.search.samples, spec.scheduler.grace, spec.confirm.seeds) == (60, 2000, 10)
    written = json.dumps(spec.model_dump(mode="json"))
    assert str(spec.code_folder) not in written
    assert load_spec(json.loads(written)).model_dump() == spec.model_dump()


@pytest.mark.parametrize(
    "content",
    [TYPED, PLAIN.encode("utf-8-sig"), PLAIN.replace("\n", "\r\n"), PLAIN.encode("utf-16"), f"---\n{PLAIN}---\n"],
)
def test_a_spec_means_the_same_however_it_is_typed_or_saved(load, content):
    assert load(content).model_dump() == load(PLAIN).model_dump()


def test_the_file_gives_the_name_and_the_folder(load, tmp_path):
    (tmp_path / "maze.py").touch()
    spec = load("seeds: 2\nbase: {env: maze:Maze-v0}", seeds=5)
    assert (spec.name, spec.code_folder, len(spec.seeds)) == ("my spec", tmp_path, 5)


def test_aliases_merges_and_keyword_arguments_keep_their_types(load):
    spec = load("space:\n env_kwargs: [&a {slip: no, g: 1e-3, map: 4x4, n: '7'}, {<<: *a, g: 2}]")
    first = {"slip": False, "g": 0.001, "map": "4x4", "n": "7"}
    assert spec.space["env_kwargs"] == [first, first | {"g": 2}]


def test_a_value_may_carry_its_type_as_in_the_zoos_files(load):
    spec = load("base: {steps: !!float 5e4, lr: !!float 2.3e-3, env_kwargs: {a: !!float 1, b: !!int '2', c: !!str 3}}")
    assert repr(spec.base) == repr({"steps": 50_000, "lr": 0.0023, "env_kwargs": {"a": 1.0, "b": 2, "c": "3"}})


def bomb(levels):
    return "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(levels))


REFUSALS = {
    "seed: 3": "Did you mean seeds?",
    "base: {batchsize: 3}": "Did you mean batch_size?",
    "space: {learning_rate: [1]}": "Did you mean lr?",
    "n_timesteps: !!float 5e4": "Did you mean steps?",
    "base: {exploration_fraction: 0.1}": "Did you mean epsilon_decay? It counts actions",
    "base: {Target-Network-Frequency: 500}": "Did you mean target_update? It counts updates",
    "base: {seed: 1}": "Did you mean seeds?",
    "search: {seeds: 1}": "Did you mean seed?",
    "base: {lr: !!float fast}": "'fast' is no float",
    "base: {layers: !!int [1]}": "no tags",
    "search: {method: tpe, sample: 3}": "Did you mean samples?",
    "base: {model: DDQN-PAC}": "Did you mean DDQN-PCA?",
    "lr: 0.1": "under base or space",
    "base:\n  lr: 0.1\n  lr: 0.2": "line 3: the key 'lr' is given twice",
    "base: {lr: 0.1}\nspace: {lr: [0.2]}": "both base and space",
    "base: {gamma: 1.5}": "gamma is 1.5, but must be less than or equal to 1",
    "space: {lr: [0.1, -1]}": "lr is -1",
    "base: {lr: .nan}": "lr is '.nan'",
    "base: {lr: 1e999}": "finite",
    "base: {batch_size: yes}": "must be a number",
    "base: {lr: [0.1, 0.2]}": "goes under space",
    "space: {lr: []}": "lr is an empty list",
    "space: {target_update: [1,000]}": "000 starts with a zero",
    "space: {lr: {uniform: [0.1, 0.2]}}": "needs search",
    "space: {lr: {uniform: [0.2, 0.1]}}": "must be below",
    "space: {leak: {loguniform: [0, 0.1]}}": "above 0",
    "space: {lr: {randint: [1, 2]}}": "not a whole number",
    "space: {loss: {uniform: [mse, huber]}}": "not a number",
    "search: random": "needs samples",
    "search: {samples: 5}": "needs method",
    "scheduler: asha": "scheduler.grace: is needed",
    "scheduler: {grace: 10, reduction: 1}": "scheduler.reduction",
    "seeds: 0": "seeds: must be greater",
    f"space: {{env: {[f'Game{i}-v0' for i in range(1001)]}}}": "1,001 environments",
    "name: ../elsewhere": "names a folder",
    "objective: {measure: auc, epsilon: 0.1}": "need measure",
    "objective: {measure: evaluation, epsilon: 0}\nbase: {eval_epsilon: 0.1}": "Keep one",
    "": "a spec is a mapping",
    "- 1": "a spec is a mapping",
    "base:\n\tlr: 1": "not tabs",
    "seeds: 1\n---\nseeds: 2": "a second document",
    "name: caf\udce9": "not UTF-8",
    "base: !!python/object/apply:os.getcwd []": "no tags",
    "base: &a {lr: *a}": "no complete anchor",
    "base: " + "[" * 100: "nested",
    "base: " + "[" * 500_000: "nest",
    "# " + "x" * 1_000_000: "over 1 MB",
    bomb(30): "aliases written out",
    f"space: {{updates: &n {list(range(1, 48))}, n_step: *n, history: *n}}": "103,823 configurations",
    "search: {method: tpe, samples: 60000}\nspace: {env: [cartpole, acrobot]}": "120,000 configurations",
}


@pytest.mark.parametrize("text", REFUSALS, ids=list(REFUSALS.values()))
def test_a_bad_spec_is_refused_with_its_cause(load, text):
    with pytest.raises(ValueError, match=re.escape(REFUSALS[text])) as refusal:
        load(text.encode(errors="surrogateescape"))
    assert "my spec.yaml" in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_a_preset_is_found_behind_a_folder_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "quickstart").mkdir()
    assert load_spec("quickstart").code_folder == tmp_path
    with pytest.raises(ValueError, match="Did you mean paper-grid1"):
        load_spec("papergrid1")


@pytest.mark.parametrize(
    ("override", "section", "key", "value"),
    [
        ("lr=1e-3", "base", "lr", 0.001),
        ("updates=10,2_000", "space", "updates", [10, 2000]),
        ("gamma=[0.9,1]", "space", "gamma", [0.9, 1]),
        ("gamma={uniform:[0.9,1]}", "space", "gamma", {"uniform": [0.9, 1]}),
        ("layers=128-64", "base", "layers", [128, 64]),
        ("layers=[128,64]", "base", "layers", [128, 64]),
        ("layers=128-64,32", "space", "layers", [[128, 64], [32]]),
        ("space.layers=128,64", "space", "layers", [[128], [64]]),
        ("env=games:Mine-v0,ALE/Pong-v5", "space", "env", ["games:Mine-v0", "ALE/Pong-v5"]),
        ("env_kwargs.size=4", "base", "env_kwargs", {"size": 4}),
        ("pca_components=none,8", "space", "pca_components", [None, 8]),
        ("search.samples=7", "search", "samples", 7),
        ("objective=auc", "objective", "measure", "auc"),
    ],
)
def test_an_override_replaces_a_setting_wherever_it_was(load, override, section, key, value):
    written = load(PLAIN, override).model_dump(mode="json")
    assert written[section][key] == value
    assert key not in written["space" if section == "base" else "base"]


def test_an_override_switches_a_section_off(load):
    assert load(PLAIN, "scheduler=none").scheduler is None


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["lr"], "not KEY=VALUE"),
        (["gama=1"], "Did you mean gamma?"),
        (["lr=1", "lr=2"], "twice"),
        (["layers=128,64"], "ambiguous"),
        (["updates=100,000"], "starts with a zero"),
        (["seeds.count=1"], "holds no keys"),
    ],
)
def test_a_bad_override_is_refused(load, overrides, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        load(PLAIN, *overrides)


def test_an_evaluation_objective_turns_test_phases_on():
    written = {"base": {"updates": 5000}, "objective": {"measure": "evaluation", "epsilon": 0, "episodes": 7}}
    [config] = grid(load_spec(written))
    assert (config.eval_every, config.eval_epsilon, config.eval_episodes) == (500, 0, 7)
    assert grid(load_spec(written, ["scheduler.grace=300"]))[0].eval_every == 300
    assert grid(load_spec(written, ["objective=auc", "recipe=paper"]))[0].eval_every == 0
    with pytest.raises(ValueError, match="before the first rung"):
        grid(load_spec(written, ["scheduler.grace=300", "objective.every=400"]))


def test_an_accent_is_the_same_name_however_it_is_composed(load):
    assert load("name: cafe\u0301").name == "caf\u00e9"
