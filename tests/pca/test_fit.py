import io

import numpy as np
import pytest
from sklearn.decomposition import PCA

from qsweep.pca.basis import Basis
from qsweep.pca.fit import fit
from qsweep.pca.mini import mini_side
from qsweep.rl.replay.projector import Projector


def sample(count, seed=0):
    """(count, 12, 12) with a falling spectrum, far from the origin, and with some pixels that never move."""
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(120, 120)))[0]
    states = (np.random.default_rng(seed).normal(size=(count, 120)) * 0.93 ** np.arange(120)) @ axes + 20
    return np.pad(states, ((0, 0), (12, 12)), constant_values=3).reshape(count, 12, 12).astype(np.float32)


@pytest.mark.parametrize("count", [60, 150, 5000], ids=["fewer states than pixels", "more", "streamed"])
@pytest.mark.parametrize(("ours", "theirs"), [({"variance": 0.9}, 0.9), ({"components": 7}, 7)])
def test_agrees_with_scikit_learn(count, ours, theirs):
    states, others = sample(count), sample(20, seed=1)
    basis = fit(np.array_split(states, 7), **ours)
    reference = PCA(theirs, svd_solver="full").fit(states.reshape(count, -1).astype(float))
    np.testing.assert_allclose(basis.variances, reference.explained_variance_, rtol=1e-4)
    np.testing.assert_allclose(basis.components, reference.components_, atol=1e-3)
    assert basis.kept == pytest.approx(reference.explained_variance_ratio_.sum(), rel=1e-5)
    codes = reference.transform(others.reshape(20, -1))
    np.testing.assert_allclose(basis.project(others), codes, atol=1e-3)
    rebuilt = reference.inverse_transform(codes).reshape(others.shape)
    np.testing.assert_allclose(basis.reconstruct(basis.project(others)), rebuilt, atol=1e-3)
    spread = np.square(others.reshape(20, -1) - reference.mean_).sum()
    assert basis.kept_of(others) == pytest.approx(1 - np.square(rebuilt - others).sum() / spread, rel=1e-4)


@pytest.mark.parametrize("count", [40, 400])
@pytest.mark.parametrize("asked", [{"components": 30}, {"variance": 1.0}])
def test_directions_without_variance_are_never_kept(count, asked):
    basis = fit([np.resize(sample(4), (count, 12, 12))], **asked)
    np.testing.assert_allclose(basis.components @ basis.components.T, np.eye(3), atol=1e-5)
    assert np.isfinite(basis.scales(1)).all()


def test_whitening_runs_from_one_scale_to_equal_variances():
    states = sample(200)
    basis = fit([states], components=10)
    plain, half, white = ((basis.project(states) * basis.scales(power)).var(axis=0, ddof=1) for power in (0, 0.5, 1))
    np.testing.assert_allclose(plain, basis.variances / basis.variances.mean(), rtol=1e-3)
    np.testing.assert_allclose(half, np.sqrt(plain) / np.sqrt(plain).mean(), rtol=1e-3)
    np.testing.assert_allclose(white, 1, rtol=1e-3)


def test_a_basis_survives_its_file():
    basis = fit([sample(50)])
    loaded = Basis.from_bytes(basis.to_bytes())
    assert (loaded.shape, loaded.kept, loaded.held_out) == ((12, 12), basis.kept, None)
    np.testing.assert_array_equal(loaded.project(sample(3, 1)), basis.project(sample(3, 1)))


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def test_a_damaged_or_pickled_file_is_refused():
    content = fit([sample(50)]).to_bytes()
    arrays = dict(np.load(io.BytesIO(content)))
    flipped = content[:900] + bytes(20) + content[920:]
    others = (npz(**arrays | {"mean": np.array([{}])}), npz(**arrays | {"shape": np.array([8, 8])}), npz(a=[1]))
    for bad in (b"", b"text", content[:-50], flipped, *others):
        with pytest.raises(ValueError, match="basis is damaged"):
            Basis.from_bytes(bad)


@pytest.mark.parametrize("count", [1, 31, 32, 70])
@pytest.mark.parametrize("changed", [0, 0.05, 1])
def test_the_sparse_projection_equals_the_dense_one_for_any_stack(count, changed):
    stream = np.random.default_rng(0)
    basis = fit([stream.random((90, 12, 12))], components=count)
    scales = basis.scales(0.5)
    previous = stream.integers(256, size=(3, 12, 12), dtype=np.uint8)
    frames = np.where(stream.random(previous.shape) < changed, 255 - previous, previous)
    project = Projector(basis, scales)
    for before, states in ((previous, frames / 255 - previous / 255), (None, frames / 255)):
        wide, alone = np.full((3, count + 1), 7, np.float32), np.empty((1, count), np.float32)
        project(frames, before, wide[:, :count])
        np.testing.assert_allclose(wide[:, :count], basis.project(states) * scales, atol=1e-4)
        assert (wide[:, count] == 7).all()
        project(frames[2:], None if before is None else before[2:], alone)
        np.testing.assert_array_equal(alone[0], wide[2, :count])


def test_frames_of_another_size_are_refused():
    basis = fit([sample(20)], components=2)
    with pytest.raises(ValueError, match="do not fit the basis"):
        Projector(basis, basis.scales(0))(np.zeros((1, 8, 8), np.uint8), None, np.zeros((1, 2), np.float32))


def test_the_mini_square_holds_the_components_and_the_convolutions():
    assert [mini_side(count) for count in (1, 100, 101, 400, 401)] == [10, 10, 11, 20, 21]
    assert mini_side(9, convolutions=1) == 4
