"""The commands, as a user runs them."""

import ipaddress
import json
import re
import signal
import subprocess
import sys
import urllib.parse
import urllib.request
from pathlib import Path

import psutil
import pytest

from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.status import describe_sweep
from qsweep.sweeps.store.directory import Directory

WATCH = [sys.executable, Path(__file__).with_name("watch_sockets.py")]

FRAGILE = """
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

class Fragile(CartPoleEnv):
    def __init__(self, lasts, render_mode=None):
        super().__init__()
        self.lasts = lasts

    def step(self, action):
        self.lasts -= 1
        if not self.lasts:
            raise RuntimeError("the pole [bold]snapped")
        return super().step(action)

gymnasium.register("Fragile-v0", Fragile)
"""


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_the_watcher_sees_each_way_to_name_an_address(tmp_path):
    calls = """
import socket
own, link = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
own.bind(("127.0.0.2", 0))
link.sendto(b"", own.getsockname()), link.sendmsg([b""], [], 0, own.getsockname()), link.connect(own.getsockname())
"""
    subprocess.run([*WATCH, tmp_path / "trace", "sh", "-c", '"$0" -c "$1"; true', sys.executable, calls], check=True)
    seen = [line.split()[:2] for line in (tmp_path / "trace").read_text().splitlines()]
    assert seen == [[call, "127.0.0.2"] for call in ("bind", "sendto", "sendmsg", "connect")]


def test_a_default_run_stays_on_loopback_repeats_exactly_and_keeps_others_out(tiny, tmp_path, qsweep, results):
    spec = tiny({"lr": [0.01, 0.001, 0.0001]}, {"observation": "pixels", "model": "DQN-PCA", "pca_states": 50})
    (tmp_path / "tiny.yaml").write_text(spec.model_dump_json())
    run = qsweep("run", "tiny.yaml", prefix=[*WATCH, trace := tmp_path / "trace"])
    out = tmp_path / "runs" / "tiny"
    run.until(lambda: "3 configurations" in run.stderr)
    with pytest.raises(OSError, match="another driver is running"):
        run_in_process(spec, out, quiet=True)
    assert re.search("state: +running", describe_sweep(str(out)))

    run.until(lambda: list(out.rglob("policy.pt")))
    family = {process.pid: process for process in run.look()}
    listening = [c.laddr.ip for c in psutil.net_connections() if c.pid in family and c.status == "LISTEN"]
    assert listening and all(map(is_loopback, listening))
    driver = json.loads((out / "sweep.lock").read_text())["pid"]
    assert "libtorch" not in Path(f"/proc/{driver}/maps").read_text()
    assert run.wait() == 0
    calls = [line.split() for line in trace.read_text().splitlines()]
    addresses = {host for call, host, port in calls if (call, port) != ("bind", "0")}  # that one looks for a free port
    assert addresses and all(map(is_loopback, addresses)), addresses

    assert all(re.match(r"tiny: |Trains |\d+%, |$", line) for line in run.stderr.splitlines()), run.stderr
    assert run.stdout.count("finished") == 3
    run_in_process(spec, tmp_path / "again", quiet=True)
    assert results(out) == results(tmp_path / "again")
    assert len(list(out.glob("bases/*"))) == 1


def test_a_trial_that_raises_is_recorded_while_the_others_go_on(tiny, tmp_path, qsweep):
    spec = tiny(
        {"env_kwargs": [{"lasts": 100}, {"lasts": -1}], "lr": [0.01, 0.001, 0.0001]},
        {"env": "fragile:Fragile-v0"},
        search={"method": "tpe", "samples": 6},
        scheduler={"grace": 100},
        confirm={"top": 1, "seeds": 2},
    )
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs" / "fragile.py").write_text(FRAGILE)
    (tmp_path / "specs" / "tiny.yaml").write_text(spec.model_dump_json())
    run = qsweep("run", "specs/tiny.yaml", "--out", "out")
    assert run.wait() == 1
    assert "3 trials failed" in run.stderr
    assert re.search(r"fragile.py, line \d+: RuntimeError: the pole \[bold\]snapped", run.stderr)
    status = describe_sweep(str(tmp_path / "out"))
    assert (
        "finished, with failures" in status
        and "3 failed" in status
        and len(re.findall("failed: .*snapped", status)) == 3
    )
    assert "on fresh seeds" in status
    for trial in Directory(tmp_path / "out").trials():
        assert (trial.runs[0]["status"] == "failed") == (trial.settings["env_kwargs"]["lasts"] > 0)


def test_train_prints_its_table_and_takes_one_configuration(tmp_path, qsweep):
    train = qsweep("train", "model=random", "episodes=200", "--seeds", 2)
    assert train.wait() == 0 and "finished" in train.stdout
    assert "400" in describe_sweep(str(tmp_path / "runs" / "train"))
    several = qsweep("train", "lr=0.1,0.01")
    assert several.wait() == 2 and "one value for each setting" in several.stderr


def test_the_board_lists_every_varied_setting_and_listens_on_loopback(tiny, tmp_path, qsweep):
    spec = tiny({"layers": [[8], [8, 4]], "lr_anneal": ["none", "exponential"], "lr_end": [0.0001]})
    run_in_process(spec, tmp_path / "sweep", quiet=True)
    board = qsweep("board", "sweep", "--port", 0)
    url = board.until(lambda: re.search(r"http://\S+", board.stdout))[0]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def groups():
        query = {"sliceSize": 100, "allowedStatuses": ["STATUS_UNKNOWN"], "aggregationType": "AGGREGATION_AVG"}
        request = urllib.parse.urlencode({"request": json.dumps(query)})
        with direct.open(f"{url}data/plugin/hparams/session_groups?{request}") as answer:
            found = json.load(answer).get("sessionGroups", [])
        return sum(len(group["sessions"]) for group in found) == 8 and found

    rows = [group["hparams"] for group in board.until(groups)]
    assert sorted((row["layers"], row["lr_anneal"], row.get("lr_end")) for row in rows) == [
        (layers, *anneal) for layers in ("8", "8-4") for anneal in (("exponential", 0.0001), ("none", None))
    ]
    family = {process.pid for process in board.look()}
    listening = [c.laddr.ip for c in psutil.net_connections() if c.pid in family and c.status == "LISTEN"]
    assert listening and all(map(is_loopback, listening))
    board.interrupt()
    assert board.wait() == 0


@pytest.mark.parametrize("command", ["train", "run"])
def test_a_hangup_saves_as_sigterm_does(tiny, tmp_path, qsweep, command):
    spec = tiny(base={"updates": 10**8}, seeds=1)
    (tmp_path / "tiny.yaml").write_text(spec.model_dump_json())
    settings = [f"{name}={json.dumps(value)}" for name, value in spec.base.items()]
    run = qsweep(command, *(settings if command == "train" else ["tiny.yaml"]), "--out", "out")
    run.until(lambda: list(tmp_path.rglob("episodes.csv")))
    run.process.send_signal(signal.SIGHUP)
    assert run.wait() == 128 + signal.SIGHUP
    [record] = Directory(tmp_path / "out").trials()[0].runs.values()
    [saved] = tmp_path.rglob("*.zip")
    assert (record["status"], record["updates"]) == ("pending", int(saved.name.partition("-")[0]))
