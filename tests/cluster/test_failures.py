"""Hosts and storage fail in the middle of a sweep."""

import json
import shutil
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.drill


class S3Server:
    """SeaweedFS, on a host of its own."""

    def __init__(self, lab, eventually):
        self.host, self.eventually = lab.host("store", storage=False), eventually
        keys = {"accessKey": "test", "secretKey": "test-secret"}
        identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        self.config = lab.folder / "s3.json"
        self.config.write_text(json.dumps({"identities": [identity]}))
        lab.env |= {"AWS_ACCESS_KEY_ID": keys["accessKey"], "AWS_SECRET_ACCESS_KEY": keys["secretKey"]}
        lab.env |= {"AWS_REGION": "us-east-1", "AWS_ENDPOINT_URL": f"http://{self.host.address}:8333"}
        self.host.env |= lab.env
        self.start()
        script = (
            "import os; from pyarrow.fs import S3FileSystem as S3\n"
            "url = os.environ['AWS_ENDPOINT_URL']\n"
            "s3 = S3(endpoint_override=url, region='us-east-1', allow_bucket_creation=True)\n"
            "s3.create_dir('sweeps'); s3.open_output_stream('sweeps/up').close()"
        )
        eventually(lambda: not self.host.run(sys.executable, "-c", script, check=False).returncode, pause=2)

    def start(self):
        options = ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=30", "-s3.port.iceberg=0"]
        command = ["weed", "server", f"-ip={self.host.address}", "-dir=.", "-s3", f"-s3.config={self.config}", *options]
        self.host.spawn(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def crash_and_restart(self):
        for process in self.host.processes():
            process.kill()
        time.sleep(10)  # the outage
        self.start()


@pytest.fixture(params=["folder", "s3"])
def s3(request, lab, eventually):
    if request.param == "folder":
        return None
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS")
    return S3Server(lab, eventually)


def test_a_sweep_outlasts_its_workers_its_head_and_its_storage(lab, walk, s3, eventually):
    out, shared = ("s3://sweeps/a sweep", False) if s3 else (lab.shared / "sweep", True)
    head, laptop = lab.head(storage=shared), lab.host("laptop", shared)
    one, two, three = (lab.worker(name, shared) for name in ("one", "two", "three"))
    submit = ("cluster", "submit", walk.spec, "--out", out, "--address")

    def advancing(*hosts):
        """Wait until each of these hosts reports more updates than it has now."""
        before = laptop.runs(out)

        def movers():
            runs = laptop.runs(out).items()
            return {run.get("host") for name, run in runs if run["updates"] > before.get(name, {}).get("updates", 0)}

        eventually(lambda: movers() >= set(hosts), seconds=300, pause=3)

    walk.brake.touch()
    laptop.qsweep(*submit, lab.address)
    eventually(lambda: laptop.training(out, beyond=50).keys() == {"one", "two", "three"}, pause=3)

    one.kill()
    two.cut_off()
    eventually(lambda: "two" not in head.qsweep("cluster", "status").stdout, pause=5)
    assert len(two.processes()) == 1, "a node that is cut off ends its trials"
    two.reconnect()
    lab.worker("spare", storage=False, env={"AWS_SECRET_ACCESS_KEY": "wrong"})
    four = lab.worker("four", shared)
    advancing("two", "three", "four")
    eventually(lambda: "no trials will run on node 10.77.0.6" in head.qsweep("cluster", "logs").stdout, pause=3)

    if s3:
        s3.crash_and_restart()
        eventually(lambda: not laptop.qsweep("status", out, check=False).returncode, pause=3)
        advancing("two", "three", "four")
    assert "running" in head.qsweep("cluster", "jobs").stdout
    assert "running" in laptop.qsweep("status", out).stdout
    assert "Walk-v0" in laptop.qsweep("table", out).stdout

    for host in (head, two, three, four):
        host.kill()
    assert {run["status"] for run in laptop.runs(out).values()} <= {"running", "pending", "finished"}
    walk.brake.unlink()
    lab.head("head2", storage=shared)
    lab.worker("five", shared)
    laptop.qsweep(*submit, lab.address, "--follow")
    assert laptop.results(out) == walk.undisturbed(laptop)


def test_results_can_be_read_while_asha_runs(lab, walk, s3, eventually):
    out, shared = ("s3://sweeps/asha", False) if s3 else (lab.shared / "asha", True)
    head = lab.head(storage=shared)
    lab.worker("one", shared)
    lab.worker("two", shared)
    laptop = lab.host("laptop", shared)
    laptop.env["RAY_ADDRESS"] = lab.address
    walk.brake.touch()
    asha = ("scheduler.method=asha", "scheduler.grace=30", "scheduler.reduction=2")
    laptop.qsweep("cluster", "submit", walk.spec, *asha, "--out", out)
    eventually(lambda: laptop.training(out, beyond=30).keys() == {"one", "two"}, pause=3)
    # Whether there is a fit yet depends on which trials came first: this early, some are still copies of each other.
    eventually(lambda: "Runs are compared after" in laptop.qsweep("glm", out, check=False).stdout, pause=5)

    assert "running" in laptop.qsweep("status", out).stdout
    assert "Walk-v0" in laptop.qsweep("table", out).stdout
    laptop.qsweep("report", out, "--out", "report.html")
    assert "Walk-v0" in laptop.run("cat", "report.html").stdout
    laptop.spawn(sys.executable, "-m", "qsweep", "board", out, "--port", 6006)
    ask = "from urllib.request import *; print(build_opener(ProxyHandler({})).open(%r).read())"
    ask %= "http://127.0.0.1:6006/data/runs"
    eventually(lambda: "seed-0" in laptop.run(sys.executable, "-c", ask, check=False).stdout, pause=2)
    assert "running" in head.qsweep("cluster", "jobs").stdout

    walk.brake.unlink()
    laptop.qsweep("cluster", "logs", "--follow")
    assert {run["status"] for run in laptop.runs(out).values()} == {"finished", "pruned"}


def test_a_direct_run_ends_with_its_head_and_workers_rejoin_a_new_one(lab, walk, eventually):
    head, laptop = lab.head("head", "--no-jobs"), lab.host("laptop")
    lab.worker("one")
    out = lab.shared / "sweep"
    sweep = (walk.spec, "updates=500", "--out", out)
    walk.brake.touch()
    driver = laptop.spawn(sys.executable, "-m", "qsweep", "run", *sweep, "--address", lab.address)
    eventually(lambda: head.training(out), pause=2)

    head.cut_off()
    message = driver.communicate(timeout=120)[1]
    assert driver.returncode == 2 and "Traceback" not in message, message
    assert f"lost the cluster at {lab.address}" in message
    eventually(lambda: not laptop.processes(), seconds=30)

    head.qsweep("cluster", "down")
    head.reconnect()
    head.qsweep("cluster", "up", "--host", head.address, "--cpus", 0, "--no-jobs")
    eventually(lambda: "worker" in head.qsweep("cluster", "status").stdout, pause=2)
    walk.brake.unlink()
    head.qsweep("run", *sweep, "--address", "localhost")
    assert head.results(out) == walk.undisturbed(laptop, "updates=500")
