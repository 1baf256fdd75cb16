"""`qsweep cluster`: run a cluster, and send sweeps to one."""

import re
import signal
import sys
from datetime import datetime
from shlex import quote
from typing import TYPE_CHECKING, Annotated

import typer

from qsweep.cluster.addresses import JOBS_PORT, LOOPBACK, PORT
from qsweep.cluster.auth import token_source
from qsweep.cluster.node.process import Node
from qsweep.commands.sweep import SameCode
from qsweep.sweeps.wording import aligned, printable

if TYPE_CHECKING:
    from qsweep.cluster.submit.bundle import Bundle
    from qsweep.cluster.submit.jobs import JobsClient, Submission

app = typer.Typer(help="Run a cluster, and send sweeps to one.", no_args_is_help=True)


def _bytes(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([MGT])(?:I?B?)", text.strip().upper())
    if not match or not float(match[1]):
        raise typer.BadParameter(f"{text} is not a size such as 512M or 16G")
    return int(float(match[1]) * 1024 ** ("MGT".index(match[2]) + 2))


Address = Annotated[
    str | None,
    typer.Option(help="The head's HOST:PORT, or its Jobs URL. Default: RAY_ADDRESS, or this machine's cluster."),
]
Cpus = Annotated[int | None, typer.Option(min=0, help="Cores for trials. Default: all.")]
Gpus = Annotated[int | None, typer.Option(min=0, help="GPUs for trials. Default: all.")]
Memory = Annotated[int | None, typer.Option(parser=_bytes, metavar="SIZE", help="Memory for trials, such as 16G.")]
Foreground = Annotated[bool, typer.Option("--foreground", help="Run until this process ends, as under systemd.")]
Follow = Annotated[bool, typer.Option("--follow", "-f", help="Print the log until the job ends.")]
Source = Annotated[str, typer.Argument(metavar="SPEC", help="A YAML file or a preset.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Changes to the spec.")]
Out = Annotated[str | None, typer.Option(help="A folder that every node shares, or s3://... Default: runs/NAME.")]
Seeds = Annotated[int | None, typer.Option(help="Seeds for each configuration.")]
NodeCpus = Annotated[int, typer.Option(min=1, help="Cores on each node.")]
NodeGpus = Annotated[int, typer.Option(min=0, help="GPUs on each node.")]
NodeMemory = Annotated[
    int | None,
    typer.Option(parser=_bytes, metavar="SIZE", help="Memory on each node. Default: enough to fill its cores."),
]


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _stay(node: Node) -> None:
    # Whoever ends this process can then wait for it, and know that the node is gone too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        node.supervisor.wait()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        node.stop()
    raise OSError("the node has ended")


@app.command()
def up(
    host: Annotated[str, typer.Option(help="The address at which other machines reach this one.")] = LOOPBACK,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = PORT,
    jobs_port: Annotated[int, typer.Option(min=0, max=65535, help="For jobs and Ray's dashboard.")] = JOBS_PORT,
    jobs: Annotated[bool, typer.Option(help="Take submitted jobs.")] = True,
    cpus: Cpus = None,
    gpus: Gpus = None,
    memory: Memory = None,
    foreground: Foreground = False,
) -> None:
    """Start a cluster with this machine as its head, and print its address."""
    from qsweep.cluster.node.membership import Size, start_head

    node, at = start_head(host, port, jobs_port if jobs else None, Size(cpus, gpus, memory), detached=not foreground)
    print(at["address"], flush=True)
    if foreground:
        _stay(node)
    _say(f"The cluster is up. Its token is in {token_source()}.")
    if jobs:
        _say(f"Jobs and Ray's dashboard: http://{at['jobs']}")
    if node.options.host == LOOPBACK:
        _say("Only this machine can reach it. For other machines, start it with --host ADDRESS.")
    else:
        _say("\nOn each other machine, copy the token (unless the home folder is shared):")
        if token_source() == "RAY_AUTH_TOKEN":
            _say("  set RAY_AUTH_TOKEN as it is here")
        else:
            _say(f"  mkdir -p ~/.ray && scp -p {quote(f'{host}:{token_source()}')} ~/.ray/auth_token")
        _say(f"Then lend it to the cluster:\n  qsweep cluster join {at['address']}")
    command = "cluster submit" if jobs else "run"
    _say(f"To run a sweep:\n  qsweep {command} SPEC --out SHARED_FOLDER --address {at['address']}")


@app.command()
def join(
    address: Annotated[str, typer.Argument(help="The head's HOST:PORT.")],
    cpus: Cpus = None,
    gpus: Gpus = None,
    memory: Memory = None,
    foreground: Foreground = False,
) -> None:
    """Lend this machine to a cluster."""
    from qsweep.cluster.node.membership import Size, start_worker

    node, at = start_worker(address, Size(cpus, gpus, memory), detached=not foreground)
    _say(f"Joined the cluster at {at['address']} as {node.options.host}.")
    if foreground:
        _stay(node)


@app.command()
def down() -> None:
    """End the node that `up` or `join` started on this machine. On the head, sweeps are stopped first."""
    from contextlib import suppress

    from qsweep.cluster.node.membership import leave, member

    if (found := member()) and found.is_head:
        with suppress(OSError):  # a head that is broken or takes no jobs must still end
            client = _client(found.address)
            for job in client.stop([job for job in client.all() if job.live]):
                _say(f"Stopped {job.id}. Submit it again to go on.")
    if found := leave():
        _say(f"{'Ended' if found.is_head else 'Left'} the cluster at {found.address}.")
    else:
        _say("This machine is in no cluster.")


@app.command()
def status(address: Address = None) -> None:
    """List the nodes, and what is reserved on each."""
    from qsweep.cluster.head import node_usage
    from qsweep.cluster.node.membership import head_address

    head = head_address(address)
    rows = [["node", "address", "role", "CPUs", "GPUs", "memory (GiB)"]]
    for node in node_usage(head):
        shares = [
            f"{round(node.used.get(name, 0) / unit, 2):g}/{round(node.total.get(name, 0) / unit, 1):g}"
            for name, unit in (("CPU", 1), ("GPU", 1), ("memory", 2**30))
        ]
        rows.append([node.hostname, node.address, "head" if node.is_head else "worker", *shares])
    print(f"cluster {head}")
    print(aligned(rows))


def _client(address: str | None) -> JobsClient:
    from qsweep.cluster.node.membership import head_address
    from qsweep.cluster.submit.jobs import JobsClient

    return JobsClient(head_address(address))


def _pack(source: str, overrides: list[str] | None, seeds: int | None, out: str | None, same_code: bool) -> Bundle:
    import yaml

    from qsweep.cluster.submit.bundle import SPEC_FILE, Bundle
    from qsweep.sweeps.driver.estimate import estimate
    from qsweep.sweeps.driver.warm_start import with_starts
    from qsweep.sweeps.spec.schema import load_spec
    from qsweep.sweeps.spec.user_code import files_to_send
    from qsweep.sweeps.store.locations import open_storage

    spec = with_starts(load_spec(source, overrides or [], seeds))
    trial_bytes = estimate(spec, here=False).trial_bytes
    text = yaml.safe_dump(
        spec.model_dump(mode="json", exclude_unset=True), sort_keys=False, allow_unicode=True, default_flow_style=None
    )
    files = {SPEC_FILE: text.encode()} | files_to_send(spec.code_folder, spec.modules)
    return Bundle(
        spec.name, open_storage(out or f"runs/{spec.name}").location, files, spec.resources.cpus, trial_bytes, same_code
    )


def _follow(client: JobsClient, job: Submission) -> None:
    for piece in client.follow(job):
        print(piece, end="", flush=True)
    job = client.refresh(job)
    _say(f"Job {job.id} {job.status}.")
    raise typer.Exit(job.status != "succeeded")


@app.command()
def submit(
    source: Source,
    overrides: Overrides = None,
    out: Out = None,
    seeds: Seeds = None,
    same_code: SameCode = False,
    address: Address = None,
    follow: Follow = False,
) -> None:
    """Run a sweep as a job that outlives this command, and print its id. The same command again resumes it."""
    from qsweep.cluster.submit.jobs import WAITING

    bundle = _pack(source, overrides, seeds, out, same_code)
    client = _client(address)
    job = client.submit(bundle)
    print(job.id, flush=True)
    if follow:
        _follow(client, job)
    job = client.await_start(job)
    for line in client.log(job).splitlines():
        if line.startswith(WAITING):
            _say(printable(line))
    there = f" --address {quote(address)}" if address else ""
    _say(f"Job {job.id}: {job.status}. To watch it:")
    _say(f"  qsweep cluster logs {job.id} --follow{there}\n  qsweep status {quote(bundle.out)}")


@app.command("jobs")
def list_jobs(address: Address = None) -> None:
    """List the cluster's sweeps."""
    jobs = _client(address).all()
    rows = [[job.id, job.status, f"{datetime.fromtimestamp(job.started):%Y-%m-%d %H:%M}", job.out] for job in jobs]
    print(aligned([["job", "status", "started", "out"], *rows]))


@app.command()
def logs(
    job: Annotated[str | None, typer.Argument(help="Default: the newest.")] = None,
    address: Address = None,
    follow: Follow = False,
) -> None:
    """Print a job's log."""
    client = _client(address)
    found = client.find(job)
    if follow:
        _follow(client, found)
    print(client.log(found), end="")


@app.command()
def stop(job: Annotated[str, typer.Argument(help="Its id.")], address: Address = None) -> None:
    """Save a job's running trials and end it."""
    client = _client(address)
    (ended,) = client.stop([client.find(job)])
    _say(f"Job {ended.id} {ended.status}." + " Submit it again to go on." * (ended.status != "succeeded"))


@app.command()
def slurm(
    source: Source,
    overrides: Overrides = None,
    out: Out = None,
    seeds: Seeds = None,
    same_code: SameCode = False,
    nodes: Annotated[int, typer.Option(min=1)] = 1,
    cpus: NodeCpus = 8,
    gpus: NodeGpus = 0,
    memory: NodeMemory = None,
    time: Annotated[str, typer.Option(help="Slurm's time limit, at which the job requeues itself.")] = "4:00:00",
    sbatch: Annotated[list[str] | None, typer.Option(help="A further sbatch option, such as partition=long.")] = None,
) -> None:
    """Print an sbatch script that runs the sweep."""
    from qsweep.cluster.submit.slurm import sbatch_script

    bundle = _pack(source, overrides, seeds, out, same_code)
    script = sbatch_script(bundle, nodes=nodes, cpus=cpus, gpus=gpus, memory=memory, time=time, options=sbatch or ())
    print(script, end="")


@app.command()
def kuberay(
    source: Source,
    image: Annotated[str, typer.Option(help="An image built from qsweep's Dockerfile.")],
    out: Annotated[str, typer.Option(help="s3://..., or /MOUNT/NAME with --claim.")],
    overrides: Overrides = None,
    seeds: Seeds = None,
    same_code: SameCode = False,
    workers: Annotated[int, typer.Option(min=1)] = 2,
    cpus: NodeCpus = 8,
    gpus: NodeGpus = 0,
    memory: NodeMemory = None,
    claim: Annotated[str | None, typer.Option(help="A ReadWriteMany volume claim, mounted at /MOUNT.")] = None,
    secret: Annotated[str | None, typer.Option(help="A Secret whose keys become variables, such as AWS_*.")] = None,
) -> None:
    """Print a RayJob that runs the sweep on Kubernetes."""
    from qsweep.cluster.submit.kuberay import ray_job

    bundle = _pack(source, overrides, seeds, out, same_code)
    size = {"workers": workers, "cpus": cpus, "gpus": gpus}
    print(ray_job(bundle, image=image, memory=memory, claim=claim, secret=secret, **size), end="")
