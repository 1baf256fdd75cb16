"""The learner's revision rises whenever the same settings would learn by another rule.

revision.json holds what a few updates give under each rule. `python tests/rl/test_revision.py` adds new cases to it,
and replaces the old ones only once `REVISION` has risen. The runs are too short for rounding to grow.
"""

import json
from pathlib import Path

import pytest

from qsweep.rl.config import Config
from qsweep.rl.lockstep import start
from qsweep.rl.revision import REVISION
from qsweep.rl.sampling import fit_basis

FILE = Path(__file__).with_name("revision.json")
STATE = {"model": "DQN", "observation": "state"}
TARGET = STATE | {"model": "DDQN", "double": "target", "target_update": 5}
SCALED = {"scale_observations": True, "scale_rewards": True}
CASES = {
    "twins on components": {"pca_states": 100, "pca_components": 4, "pca_whiten": 0.5},
    "batch norm": {"model": "DDQN-GS"},
    "sprague": {"model": "DQN-GS", "observation": "frames", "history": 2, "batch_norm": False, "init": "sprague"}
    | {"optimizer": "RMSProp-Sprague", "loss": "MSE", "clip_rewards": True},
    "adam": TARGET | {"optimizer": "Adam", "dueling": True, "n_step": 3, "lr_anneal": "linear", "env": "Acrobot-v1"},
    "priorities": STATE | {"priority": 0.6, "optimizer": "RMSProp-2015", "max_episode_steps": 12},
    "gymnasium": STATE | {"env": "CartPole-v1", "epsilon_schedule": "linear", "epsilon_decay": 40},
    "held actions and cut returns": TARGET | {"epsilon_hold": 10, "epsilon_decay": 40, "n_step": 4, "n_step_cut": True},
    "scaling": STATE | SCALED | {"env": "Acrobot-v1", "update_every": 1, "updates_per_action": 2},
    "masks and flags": TARGET | SCALED | {"env": "Taxi-v4", "action_masks": True},
    "soft targets and layer norm": TARGET | {"tau": 0.1, "layer_norm": True, "max_grad_norm": 0.5},
    "own image": SCALED
    | {"env": "qsweep.rl.games.registered:qsweep/CartPole-v0", "model": "DQN-GS", "observation": "image"},
}


def fingerprint(settings):
    config = Config.from_settings({"updates": 20, "batch_size": 16, "layers": [16], "replay_size": 60} | settings)
    run = start(config, [0], fit_basis(config) if config.kind.uses_pca else None)
    [log] = run.advance(config.budget)
    run.close()
    return [log.metrics[-1].loss, log.metrics[-1].sample_q, sum(episode.total for episode in log.episodes)]


@pytest.mark.parametrize("case", CASES)
def test_this_revision_learns_as_it_did(case):
    stored = json.loads(FILE.read_text())
    assert stored["revision"] == REVISION, "run this file, to record what the new revision learns"
    assert fingerprint(CASES[case]) == pytest.approx(stored["cases"][case], rel=2e-3), (
        "raise REVISION in rl/revision.py"
    )


if __name__ == "__main__":
    old = json.loads(FILE.read_text())
    kept = old["cases"] if old["revision"] >= REVISION else {}
    cases = {case: kept.get(case) or fingerprint(settings) for case, settings in CASES.items()}
    FILE.write_text(json.dumps({"revision": REVISION, "cases": cases}, indent=1) + "\n")
