import numpy as np
import pytest

from qsweep.rl.replay.batches import States
from qsweep.rl.replay.ring import IDLE
from qsweep.rl.replay.scaling import CLIP, ObservationScaler, reward_scale


def as_states(rows):
    return States(rows[None], np.arange(len(rows)).reshape(1, -1, 1))


def scaled(scaler, rows):
    return scaler(as_states(rows)).gather()[0]


def fitted(rows, channels):
    scaler = ObservationScaler(1, channels, adapts=True)
    for row in rows:
        scaler.observe(np.array([0]), as_states(row[None]))
        scaler.observe(np.array([IDLE]), as_states(row[None] * 7))
    return scaler


def test_numbers_are_standardised_but_flags_are_not():
    random = np.random.default_rng(0)
    columns = [random.normal(5000, 300, 200), random.normal(0, 1e-6, 200), random.random(200) < 0.05, np.full(200, 0.3)]
    rows = np.stack(columns, 1).astype(np.float32)
    scaler = fitted(rows, 4)
    result = scaled(scaler, rows)
    np.testing.assert_allclose(result[:, :2], (rows[:, :2] - rows[:, :2].mean(0)) / rows[:, :2].std(0), atol=1e-4)
    assert (result[:, 2] == rows[:, 2]).all() and not result[:, 3].any()
    assert scaled(scaler, rows * 1e6)[0, 0] == CLIP


@pytest.mark.parametrize("size", [1, 3, 8, 9, 15, 16, 17])
def test_rows_of_any_length_leave_their_neighbours_alone(size):
    rows = np.random.default_rng(0).normal(3, 2, (21, size)).astype(np.float32)
    np.testing.assert_allclose(scaled(fitted(rows, size), rows), (rows - rows.mean(0)) / rows.std(0), atol=1e-4)


@pytest.mark.parametrize(("states", "factor"), [(16, 4), (400, CLIP)])
def test_a_one_hot_code_gets_a_mean_square_of_one(states, factor):
    rows = np.eye(states, dtype=np.float32)
    np.testing.assert_allclose(scaled(fitted(rows[:5], states), rows), factor * rows, rtol=1e-6)


def test_an_image_has_one_mean_and_deviation_for_each_channel():
    images = np.random.default_rng(0).integers([[[5]], [[256]]], size=(50, 2, 3, 3)).astype(np.uint8)
    rows = images.reshape(50, -1)
    expected = (images - images.mean((0, 2, 3), keepdims=True)) / images.std((0, 2, 3), keepdims=True)
    np.testing.assert_allclose(scaled(fitted(rows, 2), rows), expected.reshape(50, -1), atol=1e-5)


def test_rewards_are_scaled_by_their_mean_size_unless_the_largest_dwarfs_it():
    sizes, largest = np.array([[0.0, 0], [30, 10], [2, 1e6]]), np.array([0.0, 10, 1])
    assert list(map(reward_scale, *sizes.T, largest, strict=True)) == pytest.approx([1, 3, 0.01])
