"""Test hosts: each has its own network, processes, host name, home and temporary folder, and no route out."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

NAMES = ["head", "one", "two", "three", "four", "spare", "laptop", "store", "head2", "five"]
ADDRESSES = {name: f"10.77.0.{number}" for number, name in enumerate(NAMES, 1)}
TOKEN = "0f" * 32
HERE = Path(__file__).parent


def eventually(condition, seconds=180, pause=0.3):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"not true after {seconds} s"
        time.sleep(pause)
    return result


class Machine:
    """Runs commands with a home and a temporary folder of its own."""

    prefix = ()

    def __init__(self, folder):
        self.home, self.tmp = folder / "home", folder / "tmp"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "AWS_", "XDG_STATE", "SLURM"))}
        self.env = inherited | {"HOME": str(self.home), "TMPDIR": str(self.tmp), "AWS_EC2_METADATA_DISABLED": "true"}
        self.env["QSWEEP_CHECKPOINT_SECONDS"] = "3"

    def spawn(self, *command, env=None, **options):
        # The shell changes folder inside the host, where the home is another one.
        command = [*self.prefix, "sh", "-c", 'cd && exec "$@"', "sh", *map(str, command)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL} | options
        return subprocess.Popen(command, env=self.env | (env or {}), text=True, **options)

    def run(self, *command, check=True, env=None):
        process = self.spawn(*command, env=env)
        try:
            out, err = process.communicate(timeout=600)
        finally:
            process.kill()
        assert not (check and process.returncode), out + err
        return subprocess.CompletedProcess(command, process.returncode, out, err)

    def qsweep(self, *arguments, **options):
        return self.run(sys.executable, "-P", "-m", "qsweep", *arguments, **options)

    def refusal(self, *arguments, env=None):
        """The message of a command that must fail cleanly."""
        result = self.qsweep(*arguments, check=False, env=env)
        assert result.returncode == 2 and "Traceback" not in result.stderr, result.stdout + result.stderr
        return result.stderr

    def runs(self, out):
        return json.loads(self.run(sys.executable, "-P", HERE / "contents.py", out).stdout)["runs"]

    def training(self, out, beyond=0):
        """The updates done by the run that each host is training."""
        runs = self.runs(out).values()
        return {run["host"]: run["updates"] for run in runs if run["status"] == "running" and run["updates"] > beyond}

    def results(self, out):
        """All that must not depend on where a sweep ran, or on what befell it."""
        contents = json.loads(self.run(sys.executable, "-P", HERE / "contents.py", out, "--logs").stdout)
        runs = {name: (run["status"], run["updates"], run["score"]) for name, run in contents["runs"].items()}
        assert contents["logs"] and all(contents["board"])
        return contents | {"runs": runs, "table": self.qsweep("table", out, "--by", "run", "--format", "csv").stdout}


class Namespaces:
    """Lives while its first process reads from a pipe, so it cannot outlive the tests."""

    def __init__(self):
        command = ["unshare", "--net", "--pid", "--uts", "--ipc", "--mount-proc", "--fork", "--kill-child"]
        self.holder = subprocess.Popen([*command, "bash", "-c", "echo; read"], stdin=-1, stdout=-1, stderr=-3)
        self.holder.stdout.readline()
        self.pid = psutil.Process(self.holder.pid).children()[0].pid
        self.prefix = ["nsenter", "--target", str(self.pid), "--net", "--pid", "--uts", "--ipc", "--mount"]

    def shell(self, script):
        subprocess.run([*self.prefix, "sh", "-ec", script], check=True)

    def kill(self):
        """Every process in it gets SIGKILL, as in a power cut."""
        if self.holder.poll() is None:
            self.holder.communicate()


class Host(Machine):
    def __init__(self, lab, name, storage):
        super().__init__(lab.folder / "own")
        self.name, self.address, self.switch = name, ADDRESSES[name], lab.switch
        self.inside = Namespaces()
        self.prefix, self.kill = self.inside.prefix, self.inside.kill
        self.env |= lab.env
        # The switch is entered for its network alone, since the host's process id means nothing inside it.
        cable = f"ip link add {name} type veth peer name eth0 netns {self.inside.pid}"
        subprocess.run(["nsenter", "--target", str(lab.switch.pid), "--net", *cable.split()], check=True)
        self.switch.shell(f"ip link set {name} master lan up")
        self.inside.shell(f"""
            hostname {name}
            ip link set lo up; ip addr add {self.address}/24 dev eth0; ip link set eth0 up
            mount --bind {lab.folder}/hosts /etc/hosts; mount --bind /dev/null /etc/resolv.conf
            mount -t tmpfs none /dev/shm; mount -t tmpfs none {lab.folder}/own
            {"" if storage else f"mount -t tmpfs none {lab.shared}"}
            umask 77; mkdir -p {self.tmp} {self.home}/.ray; echo {TOKEN} >{self.home}/.ray/auth_token
        """)

    def cut_off(self):
        """Packets vanish, and neither end sees its link go down."""
        self.switch.shell(f"ip link set {self.name} nomaster")

    def reconnect(self):
        self.switch.shell(f"ip link set {self.name} master lan")

    def processes(self):
        own = Path(f"/proc/{self.inside.pid}/ns/pid").readlink()
        found = []
        for process in psutil.process_iter():
            try:
                if process.pid != self.inside.pid and Path(f"/proc/{process.pid}/ns/pid").readlink() == own:
                    found.append(process)
            except OSError:
                continue
        return found


class Lab:
    def __init__(self, folder):
        self.folder, self.shared, self.hosts, self.env = folder, folder / "shared", [], {}
        self.shared.mkdir()
        (folder / "own").mkdir()
        lines = ["127.0.0.1 localhost", *(f"{address} {name}" for name, address in ADDRESSES.items()), ""]
        (folder / "hosts").write_text("\n".join(lines))
        self.switch = Namespaces()
        self.switch.shell("ip link add lan type bridge; ip link set lan up")

    def host(self, name, storage=True):
        self.hosts.append(Host(self, name, storage))
        return self.hosts[-1]

    def head(self, name="head", *options, storage=True):
        """A new cluster whose head takes no trials. Returns the host, and sets `address`."""
        host = self.host(name, storage)
        self.address = host.qsweep("cluster", "up", "--host", host.address, "--cpus", 0, *options).stdout.strip()
        return host

    def worker(self, name, storage=True, env=None):
        host = self.host(name, storage)
        host.qsweep("cluster", "join", self.address, "--cpus", 1, "--memory", "4G", env=env)
        return host


@pytest.fixture
def folder():
    """Shorter than tmp_path, since it holds Unix sockets."""
    with tempfile.TemporaryDirectory(prefix="qs", dir="/tmp") as name:
        yield Path(name)


@pytest.fixture
def machine(folder):
    machine = Machine(folder)
    machine.home.mkdir()
    machine.tmp.mkdir()
    yield machine
    machine.qsweep("cluster", "down")


@pytest.fixture
def lab(folder):
    if not all(map(shutil.which, ["ip", "unshare", "nsenter"])):
        pytest.skip("needs iproute2 and util-linux")
    if subprocess.run(["unshare", "--net", "--pid", "--mount-proc", "--fork", "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make namespaces")
    lab = Lab(folder)
    yield lab
    # Shown if the test has failed.
    for host in lab.hosts:
        logs = f"{host.tmp}/*/ray/session_latest/logs/job-driver* {host.tmp}/*/supervisor.log {lab.shared}/*.out"
        print(host.name, host.run("sh", "-c", f"tail -qn 30 {logs}", check=False).stdout)
    for part in [*lab.hosts, lab.switch]:
        part.kill()


class WalkSweep:
    """A grid on the game of walk.py, whose folder only the submitting machine is meant to read."""

    def __init__(self, folder):
        (folder / "specs").mkdir()
        shutil.copy(HERE / "walk.py", folder / "specs")
        self.brake, self.spec = folder / "brake", folder / "specs" / "walk.yaml"
        base = {"env": "walk:Walk-v0", "env_kwargs": {"brake": str(self.brake)}, "observation": "state"}
        base |= {"model": "DQN", "layers": [8], "updates": 1500, "batch_size": 8, "frame_skip": 1, "update_every": 2}
        space = {"lr": [0.01, 0.003, 0.001], "gamma": [0.8, 0.9]}
        self.spec.write_text(json.dumps({"base": base, "space": space, "seeds": 2}))

    def undisturbed(self, host, *overrides):
        script = (
            "import sys; from qsweep.sweeps.runner import load_spec, run_in_process\n"
            "run_in_process(load_spec(sys.argv[1], sys.argv[2:]), 'undisturbed')"
        )
        host.run(sys.executable, "-c", script, self.spec, *overrides)
        return host.results("undisturbed")


@pytest.fixture
def walk(folder):
    return WalkSweep(folder)


@pytest.fixture(name="eventually")
def eventually_fixture():
    return eventually
