"""`qsweep eval`, `qsweep play`, `qsweep export` and the Python API, on real sweeps."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

import qsweep
from qsweep.cli import app
from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.spec.schema import load_spec

RANDOM_ON_CARTPOLE = 16.5


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """CartPole from pixels, at one rate that learns and one that cannot."""
    spec = load_spec("quickstart", ["updates=1500", "lr=1e-9,0.002", "history=2"], seeds=2)
    return run_in_process(spec, tmp_path_factory.mktemp("learned"), quiet=True).location


@pytest.fixture(scope="module")
def two_games(tmp_path_factory):
    settings = [
        "recipe=paper",
        "env=cartpole,acrobot",
        "model=DQN,Random",
        "observation=state",
        "updates=5",
        "episodes=2",
    ]
    spec = load_spec({}, [*settings, "max_episode_steps=30"], seeds=1)
    return run_in_process(spec, tmp_path_factory.mktemp("two"), quiet=True).location


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def scores(*arguments):
    return json.loads(command("eval", *arguments, "--format=json"))


def test_eval_takes_the_best_run_unless_told_otherwise(learned):
    runs = qsweep.load(learned).runs.set_index("run")
    [best], [untrained] = scores(learned), scores(learned, "--where", "lr=1e-9")
    assert best["policy"] == runs["mean"].idxmax()
    assert runs.loc[untrained["policy"], "lr"] == 1e-9
    assert best["ci_low"] > max(RANDOM_ON_CARTPOLE, untrained["ci_high"])
    assert scores(f"{learned}/{best['policy']}") == [best] != scores(learned, "--seed=1")
    assert scores(learned, "--epsilon=1", "--episodes=200")[0]["mean"] == pytest.approx(RANDOM_ON_CARTPOLE, abs=2)


def test_a_policy_scores_the_same_in_gymnasiums_own_game(learned, monkeypatch):
    from gymnasium.envs.classic_control import CartPoleEnv

    renders, render = [], CartPoleEnv.render
    monkeypatch.setattr(CartPoleEnv, "render", lambda env: renders.append(1) or render(env))
    ours, theirs = scores(learned, "--gymnasium", "--episodes=10")
    assert (ours["game"], theirs["game"]) == ("compiled", "gymnasium")
    assert len(renders) >= 10 * theirs["mean"] / 3
    assert ours["ci_low"] <= theirs["mean"] <= ours["ci_high"]


def test_a_loaded_policy_acts_on_rendered_frames(learned):
    policy, env, steps = qsweep.load_policy(learned), gymnasium.make("CartPole-v1", render_mode="rgb_array"), 0
    for episode in range(8):
        env.reset(seed=episode)
        policy.reset()
        over = False
        while not over:
            action = policy.act(env.render())
            for _ in range(policy.config.frame_skip):
                if not over:
                    over, steps = any(env.step(action)[2:4]), steps + 1
    assert steps / 8 > 1.5 * RANDOM_ON_CARTPOLE


def test_play_writes_a_moving_picture(learned, tmp_path):
    command("play", learned, "--out", tmp_path / "new" / "pole.gif", "--frames=5")
    with Image.open(tmp_path / "new" / "pole.gif") as gif:
        first = np.array(gif.convert("RGB"))
        gif.seek(gif.n_frames - 1)
        assert (gif.size, gif.n_frames) == ((600, 400), 5)
        assert (np.array(gif.convert("RGB")) != first).any()


def test_each_environment_has_its_own_best_and_random_is_never_it(two_games, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [row["env"] for row in scores(two_games, "--episodes=1")] == ["Acrobot-v1", "CartPole-v0"]
    assert command("play", two_games, "--frames=2").split() == ["Acrobot-v1.gif", "CartPole-v0.gif"]
    policy = qsweep.load_policy(results := qsweep.load(two_games), env="Acrobot-v1")
    assert (type(results), type(policy)) == (qsweep.Results, qsweep.Policy)
    assert policy.act(np.zeros(6)) in range(3)
    with pytest.raises(ValueError, match="choose one environment"):
        qsweep.load_policy(two_games)
    with pytest.raises(ValueError, match="Choose an --env"):
        command("play", two_games, "--out=both.gif")
    with pytest.raises(ValueError, match="no policy yet"):
        command("eval", two_games, "--where=model=Random")


def test_a_policy_stands_alone_and_a_damaged_one_is_named(learned, tmp_path):
    [best] = scores(learned)
    copy = shutil.copy(f"{learned}/{best['policy']}/policy.pt", tmp_path / "mine.pt")
    assert scores(copy)[0]["mean"] == best["mean"]
    copy.write_bytes(copy.read_bytes()[:1000])
    with pytest.raises(ValueError, match=r"mine\.pt: .*damaged"):
        command("eval", copy)


@pytest.mark.parametrize(("name", "file"), [("play", "mine.gif"), ("export", "mine.onnx")])
def test_a_file_that_qsweep_did_not_write_is_kept(learned, tmp_path, name, file):
    (out := tmp_path / file).write_text("precious")
    with pytest.raises(FileExistsError, match="is kept"):
        command(name, learned, "--out", out)
    assert out.read_text() == "precious"


def test_a_policy_of_format_1_is_exported(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "sweeps/store/format-1-pca.zip", stored := tmp_path / "stored")
    out = tmp_path / "policy.onnx"
    assert "of uint8" in command("export", stored, "--out", out)
    policy, session = qsweep.load_policy(stored), onnxruntime.InferenceSession(out)
    frames = [np.zeros((80, 80), np.uint8)] * (policy.window - 1) + [np.eye(80, dtype=np.uint8)[::-1] * 255]
    actions, q = session.run(None, {"states": np.array([frames])})
    assert actions.tolist() == [[policy.act(frame) for frame in frames][-1]]
    assert q[0] == pytest.approx([1.4296676, 9.490927], rel=1e-4)  # as the code that stored it computed them
    assert session.get_modelmeta().custom_metadata_map["env"] == policy.config.env
    assert str(Path(qsweep.__file__).parent).encode() not in out.read_bytes()


def test_a_policy_cannot_call_an_installed_function_as_its_wrapper(two_games, tmp_path):
    saved = torch.load(next(Path(two_games).glob("trials/*/seed-0/policy.pt")))
    saved["settings"]["wrappers"] = ["pprint:pprint"]
    torch.save(saved, tmp_path / "policy.pt")
    with pytest.raises(ValueError, match=r"pprint:pprint is no gymnasium\.Wrapper"):
        command("eval", tmp_path / "policy.pt")


GAME = '''
import gymnasium as gym
import numpy as np
from rules import STEPS

class Lamp(gym.Env):
    """Press the button on the side that is lit. Chance earns half of the steps."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}
    observation_space = gym.spaces.Box(0, 1, (2,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, prize, render_mode=None):
        self.prize, self.render_mode = prize, render_mode

    def light(self):
        self.side = int(self.np_random.integers(2))
        return np.eye(2, dtype=np.float32)[self.side]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.light(), {}

    def step(self, action):
        reward = self.prize * (action == self.side)
        return self.light(), reward, False, False, {}

    def render(self):
        frame = np.zeros((20, 20, 3), np.uint8)
        frame[:, 10 * self.side : 10 * self.side + 10] = 255
        return frame

gym.register("Lamp-v0", Lamp, max_episode_steps=STEPS)
'''
SPEC = """
base: {recipe: paper, env: "lamp:Lamp-v0", env_kwargs: {prize: 2},
       model: DQN-PCA, pca_states: 100, layers: 16, batch_size: 16, gamma: 0}
space: {observation: [pixels, frames, state]}
"""


def test_a_game_beside_the_spec_is_swept_on_ray_from_pixels_and_state(tmp_path):
    (tmp_path / "mine").mkdir()
    for name, text in {"lamp.py": GAME, "rules.py": "STEPS = 10", "spec.yaml": SPEC}.items():
        (tmp_path / "mine" / name).write_text(text)

    def python(*arguments):
        return subprocess.run([sys.executable, "-P", *arguments], cwd=tmp_path, capture_output=True, text=True)

    script = (
        "import qsweep; print(qsweep.run('mine/spec.yaml', 'seeds=1', updates=400, address='local').table().to_json())"
    )
    ran = python("-c", script)
    assert ran.returncode == 0, ran.stderr
    table = json.loads(ran.stdout)
    means = {table["observation"][row]: mean for row, mean in table["mean"].items()}
    # Chance scores 10. A difference image is blank whenever the lamp stays put, which caps it near 15.
    assert min(means["frames"], means["state"]) > 18
    assert means["pixels"] > 12.5
    assert not any(str(tmp_path) in path.read_text() for path in (tmp_path / "runs").rglob("*.json"))

    unfound = python("-m", "qsweep", "eval", "runs/spec")
    assert (unfound.returncode, "--games" in unfound.stderr) == (2, True), unfound.stderr
    found = python("-m", "qsweep", "eval", "runs/spec", "--games=mine", "--epsilon=0", "--format=json")
    assert json.loads(found.stdout)[0]["mean"] == 20
