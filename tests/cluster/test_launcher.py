import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

LAUNCHER = Path(__file__).parents[2] / "deploy" / "launcher.yaml"
BIN = Path(sys.executable).parent


def test_ray_accepts_the_launcher_config():
    config = prepare_config(yaml.safe_load(LAUNCHER.read_text()))
    validate_config(config)
    (nodes,) = config["available_node_types"].values()
    assert nodes["min_workers"] == len(config["provider"]["worker_ips"])


def serve_ssh(host, key, trace):
    """Lets `key` log in as root, to the host's own home. `trace` gets every connection that a login makes."""
    passwd = host.home / "passwd"
    host.inside.shell(f"""
        rm {host.home}/.ray/auth_token
        sed 's,:/root:,:{host.home}:,' /etc/passwd >{passwd}; mount --bind {passwd} /etc/passwd
        mount -t tmpfs none /run; mkdir /run/sshd
    """)
    options = [f"AuthorizedKeysFile={key}.pub", "StrictModes=no", f"SetEnv=TMPDIR={host.tmp}"]
    sshd = [shutil.which("sshd"), "-D", "-f", "/dev/null", "-h", key, *(f"-o{option}" for option in options)]
    host.spawn("strace", "-f", "--seccomp-bpf", "-e", "trace=connect", "-o", trace, *sshd, stdout=subprocess.DEVNULL)


@pytest.mark.drill
def test_the_launcher_starts_a_cluster_that_runs_a_job_and_reaches_no_other_address(lab, walk, eventually):
    if not all(map(shutil.which, ["sshd", "rsync", "strace"])):
        pytest.skip("needs openssh-server, rsync and strace")
    key, out = lab.folder / "key", lab.shared / "sweep"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    laptop = lab.host("laptop")
    head, *workers = hosts = [lab.host(name) for name in ("head", "one", "two")]
    for host in hosts:
        serve_ssh(host, key, lab.folder / f"{host.name}.trace")

    # The hosts have no route to a package index, so they share this installation. They have no Ray to stop either.
    config = yaml.safe_load(LAUNCHER.read_text())
    config["provider"] |= {"head_ip": head.address, "worker_ips": [worker.address for worker in workers]}
    config["auth"] = {"ssh_user": "root", "ssh_private_key": str(key)}
    config |= {"file_mounts": {}, "setup_commands": [f"echo PATH={BIN}:{os.defpath} >>~/.bashrc"]}
    config["head_start_ray_commands"].remove("ray stop")
    (lab.folder / "launcher.yaml").write_text(yaml.safe_dump(config))
    laptop.run(BIN / "ray", "up", "--yes", "--disable-usage-stats", lab.folder / "launcher.yaml")

    status = ("cluster", "status", "--address", f"{head.address}:6379")
    eventually(lambda: head.qsweep(*status).stdout.count(" worker ") == len(workers), pause=3)
    head.env["RAY_ADDRESS"] = "http://127.0.0.1:8265"
    walk.brake.touch()
    job = head.qsweep("cluster", "submit", walk.spec, "updates=500", "--out", out).stdout.strip()
    eventually(lambda: laptop.training(out).keys() >= {"one", "two"}, pause=1)
    walk.brake.unlink()
    head.qsweep("cluster", "logs", job, "--follow")
    assert laptop.results(out) == walk.undisturbed(laptop, "updates=500")

    calls = "".join(trace.read_text() for trace in lab.folder.glob("*.trace"))
    reached = set(re.findall(r"\d+\.\d+\.\d+\.\d+", calls))
    assert reached - {"127.0.0.1", "0.0.0.0"} == {host.address for host in hosts}
