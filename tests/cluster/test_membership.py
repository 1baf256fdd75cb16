import json
import select
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest


def supervisor_of(machine):
    (record,) = machine.home.glob(".local/state/qsweep/*")
    return psutil.Process(json.loads(record.read_text())["pid"])


@pytest.fixture
def proxy(machine):
    """Listens where the machine's `http_proxy` says, and answers nothing."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        machine.env = {name: value for name, value in machine.env.items() if not name.lower().endswith("_proxy")}
        machine.env |= dict.fromkeys(("http_proxy", "https_proxy"), f"http://127.0.0.1:{server.getsockname()[1]}")
        yield server


def test_a_cluster_on_loopback_from_up_to_down(machine, proxy):
    # As long as the temporary folders of some batch systems, which left no room for the names of Ray's sockets.
    (temporary := machine.tmp / ("x" * (60 - len(str(machine.tmp))))).mkdir()
    machine.env["TMPDIR"], machine.tmp = str(temporary), temporary
    address = machine.qsweep("cluster", "up", "--port", 0, "--jobs-port", 0, "--cpus", 1).stdout.strip()
    assert (machine.home / ".ray" / "auth_token").stat().st_mode & 0o777 == 0o600
    processes = supervisor_of(machine).children(recursive=True)
    folder = Path(json.loads(supervisor_of(machine).cmdline()[-1])["folder"])
    listening = {link.laddr.ip for p in processes for link in p.net_connections() if link.status == "LISTEN"}
    assert "127.0.0.1" in listening and listening <= {"127.0.0.1", "::ffff:127.0.0.1"}

    assert address in machine.qsweep("cluster", "status").stdout
    assert "already in the cluster" in machine.refusal("cluster", "up")
    assert "no job nope" in machine.refusal("cluster", "stop", "nope")
    assert "refused the token" in machine.refusal("cluster", "jobs", env={"RAY_AUTH_TOKEN": "wrong"})
    # Another Ray on the machine neither gets the job nor ends with `down`.
    other = ("cluster", "up", "--port", 0, "--no-jobs", "--cpus", 0, "--foreground")
    with machine.spawn(sys.executable, "-m", "qsweep", *other, env={"RAY_AUTH_TOKEN": "another"}) as neighbour:
        try:
            there = neighbour.stdout.readline().strip()
            message = machine.refusal("cluster", "submit", "quickstart", "resources.cpus=2")
            assert "failed" in machine.qsweep("cluster", "jobs").stdout
            machine.qsweep("cluster", "down")
            machine.qsweep("cluster", "status", "--address", there, env={"RAY_AUTH_TOKEN": "another"})
        finally:
            neighbour.terminate()
    assert "no node can hold a trial of 2 CPU" in message
    assert not [process for process in processes if process.is_running()]
    assert not [path.name for path in machine.tmp.iterdir()] and not folder.exists()
    assert "in no cluster" in machine.refusal("cluster", "status")
    assert not select.select([proxy], [], [], 0)[0], "something was sent to the proxy"


def test_a_node_ends_whole_under_many_sigterms(machine):
    with machine.spawn(sys.executable, "-m", "qsweep", "cluster", "up", "--port", 0, "--no-jobs", "--foreground") as up:
        up.stdout.readline()
        (supervisor,) = psutil.Process(up.pid).children()
        processes, deadline = supervisor.children(recursive=True), time.monotonic() + 30
        try:
            with suppress(psutil.NoSuchProcess):
                while time.monotonic() < deadline:
                    supervisor.terminate()
                    time.sleep(0.001)
            assert not supervisor.is_running()
        finally:
            with suppress(psutil.NoSuchProcess):
                supervisor.kill()
    assert processes and not [process for process in processes if process.is_running()]
    assert not any(machine.tmp.iterdir())


def test_down_spares_a_process_that_has_taken_a_dead_nodes_id(machine):
    record = machine.home / ".local/state/qsweep" / f"{socket.gethostname()}.json"
    record.parent.mkdir(parents=True)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        node = {"address": "127.0.0.1:1", "is_head": False, "pid": other.pid, "folder": str(machine.tmp / "gone")}
        record.write_text(json.dumps(node))
        assert "in no cluster" in machine.qsweep("cluster", "down").stderr
        assert other.poll() is None


def test_up_refuses_what_cannot_work_or_is_unsafe(machine):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "choose another with --port" in machine.refusal("cluster", "up", "--port", taken.getsockname()[1])
    assert "an address of this machine" in machine.refusal("cluster", "up", "--host", "0.0.0.0")
    token = machine.home / "token"
    token.write_text("secret")
    token.chmod(0o644)
    public = {"RAY_AUTH_TOKEN_PATH": str(token)}
    assert "chmod 600" in machine.refusal("cluster", "up", "--port", 0, "--no-jobs", env=public)
