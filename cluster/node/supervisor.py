"""The process that runs one Ray node, and ends all of it: `python -m qsweep.cluster.node.supervisor OPTIONS`.

`ray start` cannot do this job. Its processes are ended only by `ray stop`, which ends everyone's, and it always
starts an autoscaler, a metrics agent and a usage reporter, which cost seconds and a share of a core.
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
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NoReturn

import psutil

from qsweep.cluster.addresses import answers
from qsweep.cluster.auth import token_file
from qsweep.cluster.environment import environment
from qsweep.cluster.node.process import NodeOptions
from qsweep.cluster.ray_internals import RayNode

# Trials exchange a few numbers through Ray, and everything else through the sweep directory.
OBJECT_STORE_BYTES = 128 * 2**20
# A node that is cut off ends its trials before the head gives them to another, so that no trial has two writers.
CUT_OFF_SECONDS = 15
REJOIN_SECONDS = 3600
_PR_SET_CHILD_SUBREAPER = 36


def start_ray(options: NodeOptions) -> RayNode:
    def private_home() -> AbstractContextManager[None]:
        # A head probes cloud metadata addresses unless this file is in its HOME. Workers keep the real HOME.
        Path(options.folder, "ray_bootstrap_config.yaml").write_text("{}")
        token = None if os.environ.get("RAY_AUTH_TOKEN") else str(token_file())
        private = dict.fromkeys(("HOME", "TMPDIR"), options.folder)
        return environment(**private, PYTHONUSERBASE=site.getuserbase(), RAY_AUTH_TOKEN_PATH=token)

    return RayNode(
        private_home,
        gcs_address=options.head,
        gcs_server_port=options.port,
        node_ip_address=options.host,
        node_name=options.name,
        num_cpus=options.cpus,
        num_gpus=options.gpus,
        memory=options.memory,
        object_store_memory=OBJECT_STORE_BYTES,
        temp_dir=options.ray_folder,
        # Short, since the paths of the dashboard's sockets contain it.
        session_name=None if options.head else f"session_{os.getpid()}",
        raylet_socket_name=f"{options.ray_folder}/raylet",
        plasma_store_socket_name=f"{options.ray_folder}/store",
        include_dashboard=options.jobs_port is not None,
        dashboard_host=options.host,
        dashboard_port=options.jobs_port,
    )


def kill_descendants() -> None:
    while processes := psutil.Process().children(recursive=True):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        if psutil.wait_procs(processes, timeout=10)[1]:
            return


def watch(node: RayNode, options: NodeOptions) -> None:
    """Return when the node has failed or has lost its head."""
    contact = time.monotonic()
    while not node.has_failed() and time.monotonic() - contact < CUT_OFF_SECONDS:
        time.sleep(1)
        if options.head is None or answers(options.head, seconds=2):
            contact = time.monotonic()
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)  # an adopted orphan that has ended


def rejoin(options: NodeOptions) -> RayNode | None:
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


def end_node(node: RayNode | None, options: NodeOptions) -> NoReturn:
    try:
        if node and options.head:
            # A raylet that is asked to end tells the head, which then moves its trials at once.
            node.raylet.terminate()
            with suppress(psutil.Error):
                psutil.Process(node.raylet.pid).wait(timeout=3)
        kill_descendants()
        shutil.rmtree(options.folder, ignore_errors=True)
    finally:
        os._exit(0)


def supervise(options: NodeOptions) -> None:
    node, has_begun_to_end = None, False
    # Reentrant, because a signal's handler may interrupt this thread while it holds the lock.
    ending = threading.RLock()

    def end(*_: object) -> None:
        nonlocal has_begun_to_end
        with ending:
            if not has_begun_to_end:
                has_begun_to_end = True
                end_node(node, options)

    def end_with_parent() -> None:
        os.read(0, 1)
        end()

    if sys.platform == "linux":
        # Orphaned workers become children of this process, so that none escapes kill_descendants.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # systemd's cleaner of old temporary files spares a locked folder.
    with suppress(OSError):  # Lustre may have no `flock`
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
                json.dump({"address": node.address, "jobs": node.jobs_address}, answer)
        while node:
            watch(node, options)
            node = None
            node = rejoin(options)
    finally:
        end()


if __name__ == "__main__":
    supervise(NodeOptions(**json.loads(sys.argv[1])))
