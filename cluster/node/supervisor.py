"""The process that runs one Ray node, and ends all of it: `python -m qsweep.cluster.node.supervisor OPTIONS`.

`ray start` cannot do this job. Its processes are ended only by `ray stop`, which ends everyone's, and it always
starts an autoscaler, a metrics agent and a usage reporter, which cost seconds and a share of a core. So this module
drives Ray's own Node class, and is the reason that Ray's version is held to one minor release.
"""

import ctypes
import fcntl
import json
import os
import shutil
import signal
import site
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import psutil

from qsweep.cluster.addresses import answers
from qsweep.cluster.auth import token_file
from qsweep.cluster.environment import environment
from qsweep.cluster.node.process import NodeOptions

# Trials exchange a few numbers through Ray, and everything else through the sweep directory.
OBJECT_STORE_BYTES = 128 * 2**20
# A node that is cut off ends its trials before the head gives them to another, so that no trial has two writers.
CUT_OFF_SECONDS = 15
REJOIN_SECONDS = 3600
SYSTEM_CONFIG = {
    # The head gives up on a node after 20 s if connections are refused, and 50 s if they hang.
    "health_check_period_ms": 5000,
    "health_check_timeout_ms": 5000,
    "health_check_failure_threshold": 5,
    # At Ray's niceness of 15, a trial gets a thirtieth of a core that it shares with any other program.
    "worker_niceness": 0,
    # Tune gives its actors an environment of their own, so a worker started in advance would never be used.
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    # Nothing reads Ray's metrics, task events or state dumps.
    "enable_metrics_collection": False,
    "enable_timeline": False,
    "task_events_report_interval_ms": 0,
    "debug_dump_period_milliseconds": 0,
    "event_stats": False,
}
_PR_SET_CHILD_SUBREAPER = 36


def usable_cpus() -> int:
    """Ray heeds a container's quota, but not the cores that taskset or Slurm allow."""
    from ray._private.utils import get_num_cpus

    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else sys.maxsize
    return max(1, min(int(get_num_cpus()), allowed))


def start_ray(options: NodeOptions) -> Any:
    """Start the node's processes, and return Ray's handle on them."""
    import ray._private.utils
    from ray._private.node import Node
    from ray._private.parameter import RayParams
    from ray._private.resource_isolation_config import ResourceIsolationConfig

    serves_jobs = options.jobs_port is not None

    class LeanNode(Node):
        def start_head_processes(self) -> None:
            # A head probes cloud metadata addresses unless this file is in its HOME. Workers supervise the real HOME.
            Path(options.folder, "ray_bootstrap_config.yaml").write_text("{}")
            token = None if os.environ.get("RAY_AUTH_TOKEN") else str(token_file())
            private = dict.fromkeys(("HOME", "TMPDIR"), options.folder)
            with environment(**private, PYTHONUSERBASE=site.getuserbase(), RAY_AUTH_TOKEN_PATH=token):
                super().start_head_processes()

        def start_api_server(self, **arguments: Any) -> None:
            if serves_jobs:
                super().start_api_server(**arguments)

    if not serves_jobs:
        # Ray runs its small node agent only where it believes that the dashboard is not installed.
        ray._private.utils.get_dashboard_dependency_error = ImportError
    parameters = RayParams(
        gcs_address=options.head,
        gcs_server_port=options.port,
        node_ip_address=options.host,
        node_name=options.name,
        num_cpus=usable_cpus() if options.cpus is None else options.cpus,
        num_gpus=options.gpus,
        memory=options.memory,
        object_store_memory=OBJECT_STORE_BYTES,
        temp_dir=options.ray_folder,
        # Short, since the paths of the dashboard's sockets contain it.
        session_name=None if options.head else f"session_{os.getpid()}",
        raylet_socket_name=f"{options.ray_folder}/raylet",
        plasma_store_socket_name=f"{options.ray_folder}/store",
        include_dashboard=serves_jobs,
        dashboard_host=options.host,
        dashboard_port=options.jobs_port,  # type: ignore[arg-type]
        dashboard_agent_listen_port=0,
        include_log_monitor=False,  # type: ignore[arg-type]
        no_monitor=True,
        resource_isolation_config=ResourceIsolationConfig(),
        _system_config=None if options.head else dict(SYSTEM_CONFIG),  # type: ignore[arg-type]
    )
    # With spawn_reaper, the kernel ends Ray's processes if this one is killed.
    node = LeanNode(parameters, head=options.head is None, shutdown_at_exit=False, spawn_reaper=True)
    # Without this file, a job is given the address of any Ray on the machine.
    ray._private.utils.write_ray_address(node.gcs_address, options.ray_folder)
    return node


def kill_descendants() -> None:
    while processes := psutil.Process().children(recursive=True):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        if psutil.wait_procs(processes, timeout=10)[1]:
            return


def watch(node: Any, options: NodeOptions) -> None:
    """Return when the node has failed or has lost its head."""
    contact = time.monotonic()
    vital = {"raylet", "gcs_server"}
    while not vital & dict(node.dead_processes()).keys() and time.monotonic() - contact < CUT_OFF_SECONDS:
        time.sleep(1)
        if options.head is None or answers(options.head, seconds=2):
            contact = time.monotonic()
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)  # an adopted orphan that has ended


def rejoin(options: NodeOptions) -> Any:
    """Join the cluster as a new node, once its head answers again. Returns None if it never does."""
    deadline = time.monotonic() + REJOIN_SECONDS
    while options.head and options.rejoins and time.monotonic() < deadline:
        kill_descendants()
        if answers(options.head, seconds=2):
            for socket in ("raylet", "store"):
                Path(options.ray_folder, socket).unlink(missing_ok=True)
            try:
                return start_ray(options)
            except Exception as error:
                print(f"could not rejoin {options.head}: {error}", file=sys.stderr)
        time.sleep(2)
    return None


def supervise(options: NodeOptions) -> NoReturn:
    ending = threading.Lock()
    node = None

    def end(*_: object) -> NoReturn:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        ending.acquire()
        if node and options.head:
            # A raylet that is asked to end tells the head, which then moves its trials at once.
            raylet = node.all_processes["raylet"][0].process
            raylet.terminate()
            with suppress(psutil.Error):
                psutil.Process(raylet.pid).wait(timeout=3)
        kill_descendants()
        shutil.rmtree(options.folder, ignore_errors=True)
        os._exit(0)

    def end_with_parent() -> None:
        os.read(0, 1)
        end()

    if sys.platform == "linux":
        # Orphaned workers become children of this process, so that none escapes kill_descendants.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # systemd's cleaner of old temporary files spares a locked folder.
    fcntl.flock(os.open(options.folder, os.O_RDONLY), fcntl.LOCK_SH)
    signal.signal(signal.SIGTERM, end)
    if not options.detached:
        threading.Thread(target=end_with_parent, daemon=True).start()
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        with answer:
            try:
                node = start_ray(options)
            except Exception as error:
                json.dump({"error": str(error).strip() or repr(error)}, answer)
            else:
                json.dump({"address": node.gcs_address, "jobs": node.webui_url}, answer)
        while node:
            watch(node, options)
            node = None
            node = rejoin(options)
    finally:
        end()


if __name__ == "__main__":
    supervise(NodeOptions(**json.loads(sys.argv[1])))
