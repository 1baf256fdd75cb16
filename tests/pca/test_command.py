import pytest
from PIL import Image
from typer.testing import CliRunner

from qsweep.analysis.report.pca_figure import pca_figure
from qsweep.commands.pca import app
from qsweep.pca.basis import Basis
from qsweep.rl.config import Config
from qsweep.rl.sampling import fit_basis


def test_prints_the_spectrum_and_saves_the_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(
        app, ["cartpole", "recipe=paper", "pca_states=100", "pca_components=12"], catch_exceptions=False
    )
    basis = fit_basis(Config(recipe="paper", pca_states=100, pca_components=12))
    assert f"12 components keep {basis.kept:.1%}, and {basis.held_out:.1%} in other episodes" in result.stdout
    assert f"99.0% {len(fit_basis(Config(recipe='paper', pca_states=100)).components):11}" in result.stdout
    with Image.open(tmp_path / "pca-CartPole-v0.png") as figure:
        assert figure.width == 1500


def test_a_file_of_the_users_is_kept_and_nothing_is_fitted(tmp_path):
    (mine := tmp_path / "mine.svg").write_text("<svg/>")
    result = CliRunner().invoke(app, ["cartpole", "recipe=paper", "pca_states=100", "--out", str(mine)])
    assert isinstance(result.exception, FileExistsError)
    assert (result.stdout, mine.read_text()) == ("", "<svg/>")


def test_the_figure_shows_each_stage_from_a_stored_basis():
    basis = Basis.from_bytes(fit_basis(Config(recipe="paper", pca_states=100, pca_components=12)).to_bytes())
    original, processed, state, rebuilt, mini = (a.images[0].get_array() for a in pca_figure(basis, "$").axes[:5])
    assert (original.shape, processed.shape, mini.shape) == ((400, 600, 3), (80, 80), (10, 10))
    assert (mini.ravel() != 0).tolist() == [True] * 12 + [False] * 88
    assert 0 < ((rebuilt - state) ** 2).sum() < 0.3 * (state**2).sum()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Pendulum-v1"], "actions that can be counted"),
        (["cartpole", "pca_variance=0.9,0.99"], "give pca_variance one value"),
        (["cartpole", "recipe=paper", "observation=state"], "has no PCA basis"),
        (["cartpole", "model=DQN-GS"], "has no PCA basis"),
        (["cartpole", "pca_varience=0.9"], "pca_variance"),
        (["cartpole", "--out", "spec.yaml"], "must be a file that ends in .png"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        CliRunner().invoke(app, arguments, catch_exceptions=False)


LAMPS = """
import gymnasium as gym
import numpy as np

class Lamps(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (4, 12, 10), np.float32)
    action_space = gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        image = np.zeros((4, 12, 10), np.float32)
        image[:, self.np_random.integers(12)] = 1
        return image, 1.0, False, False, {}

gym.register("Lamps-v0", Lamps, max_episode_steps=20)
"""


@pytest.mark.parametrize(
    ("env", "title"), [("cartpole", "Processed, 80x80"), ("lamps:Lamps-v0", "Observation, 4x12x10")]
)
def test_the_modern_recipe_with_frames_or_the_games_own_image(tmp_path, monkeypatch, env, title):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lamps.py").write_text(LAMPS)
    arguments = [env, "recipe=modern", "pca_states=100", "pca_components=8", "--out", "a.svg"]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert title in (tmp_path / "a.svg").read_text()
