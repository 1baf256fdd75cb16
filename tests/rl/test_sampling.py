import numpy as np
import pytest
from sklearn.decomposition import PCA

from qsweep.pca.fit import fit
from qsweep.rl.config import Config
from qsweep.rl.sampling import fit_basis, random_states


def differences(config, count, seed):
    windows = random_states(config, count, 2, seed)[0] / 255
    return windows[:, 1] - windows[:, 0]


def test_windows_are_consecutive_and_never_cross_an_episodes_start():
    windows, _ = random_states(
        Config(recipe="paper", env="CartPole", observation="state", frame_skip=1), 203, 4, seed=0
    )
    assert windows.shape == (203, 4, 4)
    before, after = windows[:, :-1], windows[:, 1:]
    repeated = (before == after).all(axis=2)
    moved = np.isclose(after[..., 0], before[..., 0] + 0.02 * before[..., 1], atol=1e-6)
    assert (moved | repeated).all()
    assert repeated.any()
    assert (np.abs(before[repeated]) <= 0.05).all()
    assert (repeated[:, :-1] >= repeated[:, 1:]).all()


def test_the_seed_decides_the_windows():
    first, again, other = (random_states(Config(recipe="paper"), 16, 1, seed)[0] for seed in (0, 0, 1))
    assert (first == again).all()
    assert (first != other).any()


# Differences cast to bytes and standardised give 162, 744 and 426 components; a basis from one or two MountainCar
# episodes keeps 63% to 94% in others.
@pytest.mark.parametrize(
    ("env", "components", "held_out"), [("CartPole", 30, 0.97), ("Acrobot", 400, 0.95), ("MountainCar", 90, 0.97)]
)
def test_the_basis_is_of_signed_unstandardised_differences_from_many_episodes(env, components, held_out):
    config = Config(recipe="paper", env=env)
    basis = fit_basis(config)
    assert len(basis.components) == pytest.approx(components, rel=0.2)
    assert basis.state.min() < 0 < basis.state.max()
    assert held_out < basis.held_out < basis.kept

    states = differences(config, 400, seed=1)
    lost = np.square(basis.reconstruct(basis.project(states)) - states).sum() / np.square(states - states.mean(0)).sum()
    assert 1 - lost == pytest.approx(basis.held_out, abs=0.015)
    assert basis.total_variance == pytest.approx(states.var(axis=0).sum(), rel=0.2)


def test_the_spectrum_of_a_game_is_scikit_learns():
    states = differences(Config(recipe="paper"), 300, seed=0)
    reference = PCA(0.99, svd_solver="full").fit(states.reshape(300, -1))
    np.testing.assert_allclose(fit([states]).variances, reference.explained_variance_, rtol=1e-3)


def test_a_fit_repeats_to_the_byte_and_frames_are_not_differences():
    config = Config(recipe="paper", observation="frames", pca_states=100, pca_components=5)
    basis = fit_basis(config)
    assert basis.to_bytes() == fit_basis(config).to_bytes()
    assert (len(basis.components), np.median(basis.mean)) == (5, 1)


def test_a_game_that_never_moves_has_no_basis():
    with pytest.raises(ValueError, match=r"no PCA basis for CartPole-v0: all 8 states are the same"):
        fit_basis(Config(recipe="paper", max_episode_steps=1, pca_states=8))
