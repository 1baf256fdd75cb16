"""Whatever a user names a file or a folder reaches the driver unchanged."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from qsweep.cluster.submit.bundle import Bundle
from qsweep.cluster.submit.kuberay import ray_job

ODD = "a b'c\"d$(touch made)`touch made`\\ %s é\n#SBATCH --x"
FILES = {"spec.yaml": ODD.encode(), f"games/{ODD}.py": b"x = 1\r\n", "games/data": bytes(range(256)), "empty": b""}
SIZE = {"image": "example.org/qsweep:1", "workers": 3, "cpus": 4, "gpus": 0, "memory": None}


def bundle(name="sweep", out="s3://bucket/prefix", files=FILES):
    return Bundle(name, out, files, trial_cpus=1, trial_bytes=2**29)


def test_a_pod_unpacks_the_files_and_passes_the_location_as_text(tmp_path):
    config_map, job = yaml.safe_load_all(ray_job(bundle(out=f"s3://bucket/{ODD}"), **SIZE, claim=None, secret=None))
    assert job["spec"]["entrypoint"] == "sh /etc/qsweep/run.sh"
    python = tmp_path / "python"
    python.write_text(f"#!{sys.executable}\nimport json, sys; print(json.dumps(sys.argv[1:]))")
    python.chmod(0o755)
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "TMPDIR": str(tmp_path)}
    printed = subprocess.check_output(["sh", "-c", config_map["data"]["run.sh"]], cwd=tmp_path, env=env)

    (scratch,) = tmp_path.glob("tmp*")
    assert json.loads(printed) == ["-P", "-m", "qsweep", "run", f"{scratch}/spec.yaml", f"--out=s3://bucket/{ODD}"]
    assert {str(p.relative_to(scratch)): p.read_bytes() for p in scratch.rglob("*") if p.is_file()} == FILES
    assert not (tmp_path / "made").exists()


def test_every_pod_has_the_token_the_volume_and_the_keys():
    _, job = yaml.safe_load_all(ray_job(bundle(out="/data/sweep"), **SIZE, claim="results", secret="keys"))
    cluster = job["spec"]["rayClusterSpec"]
    assert cluster["authOptions"] == {"mode": "token"}
    (workers,) = cluster["workerGroupSpecs"]
    assert workers["replicas"] == 3
    assert workers["template"]["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "4", "memory": "4096Mi"}
    for group in (cluster["headGroupSpec"], workers):
        (container,) = group["template"]["spec"]["containers"]
        assert {"name": "results", "mountPath": "/data"} in container["volumeMounts"]
        assert container["envFrom"] == [{"secretRef": {"name": "keys"}}]
        assert {"name": "RAY_JOB_STOP_WAIT_TIME_S", "value": "60"} in container["env"]


@pytest.mark.skipif(os.geteuid() != 0, reason="acts as other users")
@pytest.mark.parametrize(("root", "mode"), [(0, 0o755), (65534, 0o777)], ids=["root's volume", "root is nobody"])
def test_the_images_user_can_write_on_a_new_shared_volume(folder, root, mode):
    folder.chmod(mode)
    config_map, job = yaml.safe_load_all(ray_job(bundle(out=f"{folder}/{ODD}"), **SIZE, claim="results", secret=None))
    pod = job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]
    (prepare,) = pod["initContainers"]
    assert prepare["securityContext"] == {"runAsUser": 0} and prepare["command"] == ["sh", "/etc/qsweep/prepare.sh"]
    assert prepare["volumeMounts"] == pod["containers"][0]["volumeMounts"]
    subprocess.run(["sh", "-c", config_map["data"]["prepare.sh"]], cwd=folder, user=root, check=True)
    subprocess.run(["mkdir", "-p", f"{folder}/{ODD}/trials"], user=1000, group=1000, check=True)
    assert [path.name for path in folder.iterdir()] == [ODD]


@pytest.mark.parametrize(("out", "claim"), [("/data/sweep", None), ("/sweep", "results")])
def test_results_that_would_vanish_with_the_pod_are_refused(out, claim):
    with pytest.raises(ValueError, match="pods lose their files"):
        ray_job(bundle(out=out), **SIZE, claim=claim, secret=None)


@pytest.mark.parametrize(
    ("name", "label"), [("My sweep_2.", "my-sweep-2"), ("2018", "sweep-2018"), ("中", "sweep"), ("x" * 80, "x" * 30)]
)
def test_labels(name, label):
    assert bundle(name).label == label


def test_a_script_too_large_for_its_scheduler_is_refused():
    with pytest.raises(ValueError, match="over 1 MB"):
        bundle(files={"data": bytes(800_000)}).unpack_commands("here")
