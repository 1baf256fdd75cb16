import pytest

from qsweep.cluster.preflight import Need


@pytest.mark.parametrize(
    ("share", "cards", "slots"),
    [(0.6, 2, 2), (0.4, 4, 8), (0.25, 2, 8), (0.1, 1, 10), (1, 3, 3), (0.5, 0, 0), (0, 0, 32)],
)
def test_a_share_of_a_gpu_fits_on_one_card(share, cards, slots):
    node = {"Resources": {"CPU": 32.0, "memory": 2.0**40} | ({"GPU": float(cards)} if cards else {})}
    assert Need(cpus=1, memory=2**30, gpus=share).slots(node) == slots
