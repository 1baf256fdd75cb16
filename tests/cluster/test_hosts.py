"""Sweeps across test hosts."""

import sys
import time
from pathlib import Path

import pytest

from qsweep.cluster.environment import RAY_SETTINGS

ODD_NAME = "a b'c\"d$(touch made)`touch made`;&"


def test_a_job_is_shared_stopped_and_resumed_with_the_results_of_one_machine(lab, walk, eventually):
    head, laptop = lab.head(), lab.host("laptop")
    workers = [lab.worker("one"), lab.worker("two")]
    out = lab.shared / ODD_NAME
    laptop.env["RAY_ADDRESS"] = lab.address
    submit = ("cluster", "submit", walk.spec, "updates=500", "--out", out)

    walk.brake.touch()
    job = laptop.qsweep(*submit).stdout.strip()
    assert f"job {job} is already writing" in laptop.refusal(*submit)
    assert not laptop.processes()
    eventually(lambda: laptop.training(out).keys() == {"one", "two"}, pause=1)
    assert laptop.qsweep("cluster", "status").stdout.count(" 1/1 ") == 2
    token = head.run("cat", ".ray/auth_token").stdout.strip()
    for host in (head, *workers):
        assert not [process for process in host.processes() if token in " ".join(process.cmdline())]

    laptop.qsweep("cluster", "stop", job)
    assert "stopped" in laptop.qsweep("cluster", "jobs").stdout
    assert "Stopped" in laptop.qsweep("cluster", "logs", job).stdout
    assert list(out.glob("trials/*/checkpoints/*"))
    walk.brake.unlink()
    laptop.qsweep(*submit, "--follow")

    assert laptop.results(out) == walk.undisturbed(laptop, "updates=500")
    for host in (*workers, head):
        assert host.run("grep", "-rl", token, host.tmp, lab.shared, check=False).stdout == ""
        assert host.run("find", host.home, host.tmp, "-name", "made").stdout == ""
        host.qsweep("cluster", "down")
        eventually(lambda host=host: not host.processes(), seconds=10)
        assert host.run("ls", host.tmp).stdout == ""


@pytest.mark.drill
def test_asha_from_pixels_uses_every_worker_and_a_grid_matches_one_machine(lab):
    lab.head()
    for name in ("one", "two", "three"):
        lab.worker(name)
    laptop = lab.host("laptop")
    small = ("quickstart", "updates=900", "batch_size=32", "--seeds", 2)

    asha = ("lr=0.01,0.003,0.001,0.0003,0.0001,0.00003", "scheduler.method=asha", "scheduler.grace=100")
    laptop.qsweep("cluster", "submit", *small, *asha, "--out", lab.shared / "asha", "--address", lab.address, "-f")
    runs = laptop.runs(lab.shared / "asha").values()
    assert {run["host"] for run in runs} == {"one", "two", "three"}
    assert {run["status"] for run in runs} == {"finished", "pruned"}

    # The laptop is no node of the cluster, and drives it directly.
    laptop.qsweep("run", *small, "--out", lab.shared / "grid", "--address", lab.address)
    assert "laptop" not in {run["host"] for run in laptop.runs(lab.shared / "grid").values()}
    assert not laptop.processes()
    laptop.qsweep("run", *small, "--out", "alone")
    assert laptop.results(lab.shared / "grid") == laptop.results("alone")


@pytest.mark.drill
def test_a_sweep_runs_stops_and_asks_for_nodes_on_a_cluster_from_ray_start(lab, walk, eventually):
    head, laptop, scripts = lab.host("head"), lab.host("laptop"), Path(sys.executable).parent
    # Ray's defaults, but for what keeps it from looking for addresses outside the test hosts.
    head.run("sh", "-c", "echo {} >ray_bootstrap_config.yaml")
    ray = {"env": RAY_SETTINGS | {"PATH": f"{scripts}:{head.env['PATH']}"}}
    head.run(scripts / "ray", "start", "--head", f"--node-ip-address={head.address}", "--num-cpus=1", **ray)
    head.env["RAY_ADDRESS"] = laptop.env["RAY_ADDRESS"] = f"{head.address}:6379"
    sweep = (walk.spec, "updates=500", "--out", out := lab.shared / "sweep")
    assert "only on its head's loopback" in laptop.refusal("cluster", "jobs")

    def is_in_demand():
        print(log := head.qsweep("cluster", "logs").stdout, status := head.run(scripts / "ray", "status", **ray).stdout)
        assert "error:" not in log
        return "pending placement groups" in status

    # An autoscaler adds nodes for what waits.
    large = head.qsweep("cluster", "submit", walk.spec, "resources.cpus=2", "--out", lab.shared / "large")
    eventually(is_in_demand, pause=5)
    head.qsweep("cluster", "stop", large.stdout.strip())

    walk.brake.touch()
    job = head.qsweep("cluster", "submit", *sweep).stdout.strip()
    eventually(lambda: laptop.training(out), seconds=400, pause=3)
    head.qsweep("cluster", "stop", job)
    assert "Stopped" in head.qsweep("cluster", "logs", job).stdout, "it was killed before it had saved"
    walk.brake.unlink()

    laptop.qsweep("run", *sweep)
    assert laptop.results(out) == walk.undisturbed(laptop, "updates=500")


@pytest.mark.drill
def test_a_sweep_waits_for_a_first_worker_that_comes_a_minute_late(lab, walk, eventually):
    head = lab.head()
    job = head.qsweep(
        "cluster", "submit", walk.spec, "updates=500", "--out", out := lab.shared / "sweep"
    ).stdout.strip()
    eventually(lambda: "Waiting for a node" in head.qsweep("cluster", "logs", job).stdout, pause=3)
    time.sleep(60)
    lab.worker("one")
    head.qsweep("cluster", "logs", job, "--follow")
    assert [(run["status"], run["host"]) for run in head.runs(out).values()] == [("finished", "one")] * 12


@pytest.mark.drill
def test_two_sweeps_share_a_cluster(lab, walk, eventually):
    head = lab.head()
    lab.worker("one")
    lab.worker("two")
    outs = [lab.shared / "first", lab.shared / "second"]
    walk.brake.touch()
    # Trials of about 10 s, so that the first sweep frees a core long before it ends.
    jobs = [head.qsweep("cluster", "submit", walk.spec, "updates=80", "--out", out).stdout.strip() for out in outs]
    eventually(lambda: all(head.training(out) for out in outs), pause=1)
    walk.brake.unlink()
    for job in jobs:
        head.qsweep("cluster", "logs", job, "--follow")
    assert head.results(outs[0]) == head.results(outs[1])
    assert [run["status"] for run in head.runs(outs[0]).values()] == ["finished"] * 12


@pytest.mark.drill
def test_each_fault_is_named_within_30_seconds(lab, walk):
    lab.head()
    lab.worker("one")
    laptop, silent = lab.host("laptop"), lab.host("spare")
    silent.cut_off()
    sweep = (walk.spec, "--out", lab.shared / "sweep")
    waits = []

    def refused(cause, *options, address=lab.address, env=None, joining=False):
        commands = [(*command, *sweep, *options, "--address", address) for command in (["run"], ["cluster", "submit"])]
        for command in commands + [("cluster", "join", address)] * joining:
            started = time.monotonic()
            message = laptop.refusal(*command, env=env)
            waits.append(time.monotonic() - started)
            print(f"{waits[-1]:4.1f} s  {message.splitlines()[-1]}")
            assert cause in message

    refused("refused the token", env={"RAY_AUTH_TOKEN": "wrong"}, joining=True)
    refused("no token", env={"RAY_AUTH_TOKEN_PATH": "/nonexistent"}, joining=True)
    refused("cannot reach", address=f"{silent.address}:6379", joining=True)
    refused("no node can hold a trial of 2 CPU", "resources.cpus=2")
    refused("no node can hold", "replay_size=400000000", "updates=400000000")

    bare = lab.worker("two", storage=False)
    refused(f"node {bare.address} (two): it cannot use the storage")
    bare.qsweep("cluster", "down")

    record = lab.folder / "old" / "torch-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Name: torch\nVersion: 1.0\n")
    lab.worker("three", env={"PYTHONPATH": f"{record.parent}:{laptop.env.get('PYTHONPATH', '')}"})
    refused("(three): torch is 1.0 there")
    assert max(waits) < 30
