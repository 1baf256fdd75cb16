import json
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from qsweep.cluster.addresses import route, split

DRIVER = """
import json, os, sys
from qsweep.cluster.connect import connect

def look():
    import colorsys
    return os.environ["HOME"], colorsys.__file__

with connect() as cluster:
    import ray
    home, module = ray.get(ray.remote(look).remote())
    print(json.dumps([cluster.address, str(cluster.scratch), home, module]), flush=True)
    sys.stdin.read()
"""


WATCHED_DRIVER = """
import os, sys
from qsweep.cli import main

def watch(event, arguments):
    connecting = getattr(sys.modules.get("ray._private.worker"), "_global_node", None)
    if event == "os.putenv" and connecting:
        print("set" if arguments[0] in os.environb else "added", arguments[0].decode())

sys.addaudithook(watch)
main()
"""


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_private_ray_is_closed_to_others_and_ends_with_its_driver(machine, eventually):
    (machine.home / "colorsys.py").write_text("")
    (temporary := machine.tmp / "José's files").mkdir()
    machine.env["TMPDIR"] = str(temporary)
    with machine.spawn(sys.executable, "-P", "-c", DRIVER, stdin=-1) as driver:
        address, scratch, home, module = json.loads(driver.stdout.readline())
        processes = psutil.Process(driver.pid).children(recursive=True)
        links = [link for process in processes if alive(process) for link in process.net_connections()]
        assert {end.ip for link in links for end in (link.laddr, link.raddr) if end} <= {
            "127.0.0.1",
            "::ffff:127.0.0.1",
        }
        assert any(link.status == "LISTEN" for link in links)
        assert Path(scratch).stat().st_mode & 0o777 == 0o700
        guess = {"RAY_AUTH_TOKEN": "a guess"}
        assert "refused the token" in machine.refusal("cluster", "status", "--address", address, env=guess)
        assert home == str(machine.home)
        assert not module.startswith(home), "a file in the current folder shadows the standard library"

        driver.kill()
        eventually(lambda: not any(map(alive, processes)) and not Path(scratch).exists(), seconds=30)
        assert not any(temporary.iterdir())
        assert driver.stderr.read() == ""


@pytest.mark.parametrize(
    ("address", "parts"), [("head", ("head", 6379)), ("head:1", ("head", 1)), ("https://head/ray", ("head", 443))]
)
def test_addresses(address, parts):
    assert split(address) == parts


@pytest.mark.parametrize("address", ["head:port", ":6379", "head:99999"])
def test_malformed_addresses(address):
    with pytest.raises(ValueError, match="HOST:PORT"):
        split(address)


def test_another_kind_of_server_and_a_closed_port_are_told_apart():
    def answer():
        with server.accept()[0] as link:
            link.recv(100)
            link.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer).start()
        with pytest.raises(ConnectionError, match="not the head of a Ray cluster"):
            route(f"127.0.0.1:{server.getsockname()[1]}")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match="Connection refused"):
            route(f"127.0.0.1:{closed.getsockname()[1]}")


def test_a_node_and_a_budget_count_only_the_cores_that_may_be_used():
    program = """
import os
from qsweep.sweeps.driver.timing import usable_cores
from qsweep.sweeps.spec.schema import load_spec
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(usable_cores(load_spec({})))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1\n"


def test_a_driver_adds_no_variable_while_rays_threads_may_read_them(machine):
    """glibc then frees the old environment, and the driver dies of a segmentation fault."""
    sweep = "run", "cartpole-state", "updates=50", "--seeds", "1", "--out", machine.tmp / "sweep"
    lines = machine.run(sys.executable, "-P", "-c", WATCHED_DRIVER, *sweep).stdout.splitlines()
    assert "set PYTHONBREAKPOINT" in lines
    assert [line for line in lines if line.startswith("added")] == []
