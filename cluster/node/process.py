"""Start and end one Ray node. The node lives under the process of supervisor.py, so this module loads no Ray."""

import json
import os
import re
import select
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from qsweep.cluster.addresses import LOOPBACK
from qsweep.cluster.environment import RAY_SETTINGS

START_SECONDS = 120


@dataclass(frozen=True)
class NodeOptions:
    """What kind of node to run."""

    folder: str  # private; holds Ray's sockets and logs, and is removed when the node ends
    host: str = LOOPBACK
    head: str | None = None  # HOST:PORT of the cluster to join; None starts a new cluster
    port: int = 0  # of a new cluster; 0 takes a free one
    jobs_port: int | None = None  # of a new cluster's Jobs API; None serves no jobs
    cpus: int | None = None
    gpus: int | None = None
    memory: int | None = None  # bytes that trials may reserve
    name: str | None = None
    detached: bool = False  # outlives the process that starts it
    rejoins: bool = False  # comes back after it loses its head

    @property
    def ray_folder(self) -> str:
        """Ray makes its folder writable by everyone, so it lies inside the private one."""
        return f"{self.folder}/ray"


def usable_cpus() -> int:
    """This machine's cores, or as many as taskset, Slurm or a container's quota allow. Ray heeds only the quota."""
    from joblib import cpu_count

    return cpu_count()


def private_folder() -> str:
    """A new folder for a node: in the temporary folder if Ray can use that path, or else in /tmp."""
    # A Unix socket's path holds 103 bytes on macOS, of which Ray's take up to 64. Ray also encodes paths as ASCII, and
    # passes them through a shell.
    is_usable = re.fullmatch(r"[\w/.-]{1,39}", tempfile.gettempdir(), re.ASCII)
    return tempfile.mkdtemp(prefix="qsweep-", dir=None if is_usable else "/tmp")


class Node:
    """A node that is starting or running. Unless detached, it ends with this process, however that ends."""

    def __init__(self, options: NodeOptions) -> None:
        self.options = options = replace(options, cpus=usable_cpus()) if options.cpus is None else options
        environment = os.environ | RAY_SETTINGS
        environment.pop("RAY_ADDRESS", None)
        with Path(options.folder, "supervisor.log").open("wb") as log:
            self.supervisor = subprocess.Popen(
                [sys.executable, "-P", "-m", "qsweep.cluster.node.supervisor", json.dumps(asdict(options))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                # Ctrl-C and a closed terminal reach the caller alone, which may still have trials to save.
                start_new_session=True,
            )

    def ready(self) -> dict[str, str]:
        """Wait until the node is up. Returns the cluster's `address` and, if it serves jobs, its `jobs` address."""
        assert self.supervisor.stdout
        if not select.select([self.supervisor.stdout], [], [], START_SECONDS)[0]:
            raise TimeoutError(f"Ray did not start within {START_SECONDS} s")
        answer = json.loads(self.supervisor.stdout.readline() or '{"error": "its process was killed"}')
        if "error" in answer:
            raise OSError(f"Ray did not start: {answer['error']}")
        return answer

    def stop(self) -> None:
        self.supervisor.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.supervisor.communicate(timeout=30)
        self.supervisor.kill()
        shutil.rmtree(self.options.folder, ignore_errors=True)
