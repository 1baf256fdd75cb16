"""Trials on a GPU, under Ray."""

import pytest
import torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def test_two_trials_share_a_card_and_learn_as_they_do_alone(qsweep, results, tmp_path):
    spec = "base: {env: CartPole-v1, steps: 6000, device: cuda}\nspace: {lr: [0.001, 0.002, 0.003, 0.004]}\nseeds: 1\n"
    (tmp_path / "spec.yaml").write_text(spec)
    one_card = {"CUDA_VISIBLE_DEVICES": "0"}

    def on_the_card(worker):
        return any("nvidia" in mapped.path for mapped in worker.memory_maps())

    shared = qsweep("run", "spec.yaml", "resources.gpus=0.5", "--out", "shared", env=one_card)
    shared.until(lambda: sum(map(on_the_card, shared.workers())) == 2)
    assert shared.wait() == 0
    assert qsweep("run", "spec.yaml", "resources.gpus=1", "--out", "alone", env=one_card).wait() == 0
    runs = results(tmp_path / "shared")["runs"]
    assert runs == results(tmp_path / "alone")["runs"]
    assert [status for status, _, _ in runs.values()] == ["finished"] * 4
