import shutil
import subprocess

import pytest

from qsweep.cluster.submit.bundle import Bundle
from qsweep.cluster.submit.slurm import sbatch_script, time_limit

BUNDLE = Bundle("My sweep", "/data/out", {"spec.yaml": b"seeds: 1\n"}, trial_cpus=1, trial_bytes=2**29)


def script(**changes):
    return sbatch_script(BUNDLE, **{"nodes": 1, "cpus": 4, "gpus": 0, "memory": None, "time": "60"} | changes)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 5400), ("2:30", 150), ("1:00:05", 3605), ("1-2", 93600), ("1-0:30", 88200), ("2-00:00:01", 172801)],
)
def test_every_form_of_time_limit(text, seconds):
    assert time_limit(text) == seconds


def test_directives_follow_the_options():
    text = script(nodes=3, gpus=2, options=["partition=long", "--exclusive", "comment=a b"])
    directives = {line.removeprefix("#SBATCH ") for line in text.splitlines() if line.startswith("#SBATCH")}
    assert directives >= {"--job-name=my-sweep", "--nodes=3", "--gres=gpu:2", "--mem=4096M", "--signal=B:USR1@120"}
    assert directives >= {"--partition=long", "--exclusive", '--comment="a b"'}
    subprocess.run(["bash", "-n"], input=text, text=True, check=True)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"time": "4h"}, "not a Slurm time"),
        ({"time": "1"}, "2 minutes or more"),
        ({"memory": 2**30}, "give 3G or more"),
        ({"options": ["partition=a\nrm -rf x"]}, "on one line"),
    ],
)
def test_refusals(changes, cause):
    with pytest.raises(ValueError, match=cause):
        script(**changes)


def start_slurm(lab, names, eventually):
    """A Slurm whose controller is on the first of these hosts."""
    if not all(map(shutil.which, ["slurmctld", "slurmd", "munged"])):
        pytest.skip("needs slurm-wlm and munge")
    config, key = lab.folder / "slurm.conf", lab.folder / "munge.key"
    key.write_bytes(b"test key" * 8)
    key.chmod(0o600)
    config.write_text(f"""
        ClusterName=test
        SlurmctldHost={names[0]}
        SlurmUser=root
        AuthInfo=socket=/run/munge.socket,cred_expire=15
        StateSaveLocation=/run/state
        SlurmdSpoolDir={lab.folder}/own/spool
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        MpiDefault=none
        MailProg=/bin/true
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU_Memory
        SlurmdParameters=config_overrides
        NodeName={",".join(names)} CPUs=2 RealMemory=8000
        PartitionName=all Nodes=ALL Default=YES Hidden=YES
    """)
    lab.env["SLURM_CONF"] = str(config)
    hosts = [lab.host(name) for name in names]
    for host in hosts:
        host.run("mount", "-t", "tmpfs", "none", "/run")
        # As on stock Debian, a host's own name is a loopback address there.
        own = (lab.folder / "hosts").read_text().replace(f"{host.address} ", "127.0.1.1 ")
        (hosts_file := lab.folder / f"{host.name}.hosts").write_text(own)
        host.run("mount", "--bind", hosts_file, "/etc/hosts")
        files = [f"--{name}-file=/run/munge.{name}" for name in ("pid", "log", "seed")]
        host.run("munged", "--force", f"--key-file={key}", "--socket=/run/munge.socket", *files)
        if host is hosts[0]:
            host.run("slurmctld")
        host.run("slurmd")
    eventually(
        lambda: (
            hosts[0].run("sinfo", "--all", "-h", "-o", "%t %D", check=False).stdout.split() == ["idle", str(len(names))]
        )
    )
    return hosts


def sbatch(lab, host, *arguments):
    (lab.shared / "job.sh").write_text(host.qsweep("cluster", "slurm", *arguments, "--cpus", 1).stdout)
    return host.run("sbatch", "--parsable", "--chdir", lab.shared, lab.shared / "job.sh").stdout.strip()


def await_success(host, job, eventually):
    eventually(lambda: not host.run("squeue", "--all", "-h", "-j", job).stdout, seconds=400, pause=2)
    assert "JobState=COMPLETED" in host.run("scontrol", "show", "job", job).stdout


@pytest.mark.drill
def test_a_sweep_goes_on_after_the_time_limit_beside_another_job(lab, walk, eventually):
    (host,) = start_slurm(lab, ["head"], eventually)
    outs = [lab.shared / "a b'c\"d$(touch made)", lab.shared / "neighbour"]
    walk.brake.touch()
    job = sbatch(lab, host, walk.spec, "--out", outs[0], "--time", 2)
    neighbour = sbatch(lab, host, walk.spec, "--out", outs[1], "--time", 30)
    eventually(lambda: "Restarts=1" in host.run("scontrol", "show", "job", job).stdout, seconds=240, pause=2)
    assert list(outs[0].glob("trials/*/checkpoints/*"))
    assert host.training(outs[1]), "the requeue ended nothing of the other job"
    walk.brake.unlink()
    for each in (job, neighbour):
        await_success(host, each, eventually)

    assert host.results(outs[0]) == host.results(outs[1]) == walk.undisturbed(host)
    assert "Out of time: requeueing" in (lab.shared / f"walk-{job}.out").read_text()
    assert not (lab.shared / "made").exists()
    assert {process.name() for process in host.processes()} <= {"munged", "slurmctld", "slurmscriptd", "slurmd"}
    assert host.run("ls", host.tmp).stdout == ""


@pytest.mark.drill
def test_a_job_of_two_nodes_trains_on_both(lab, walk, eventually):
    hosts = start_slurm(lab, ["head", "one"], eventually)
    out = lab.shared / "sweep"
    walk.brake.touch()
    job = sbatch(lab, hosts[0], walk.spec, "--out", out, "--nodes", 2)
    eventually(lambda: hosts[0].training(out).keys() == {"head", "one"}, pause=2)
    walk.brake.unlink()
    await_success(hosts[0], job, eventually)
    assert "2 nodes ready" in (lab.shared / f"walk-{job}.out").read_text()
    assert [run["status"] for run in hosts[0].runs(out).values()] == ["finished"] * 12
    assert {process.name() for process in hosts[1].processes()} == {"munged", "slurmd"}
    assert [host.run("ls", host.tmp).stdout for host in hosts] == ["", ""]
