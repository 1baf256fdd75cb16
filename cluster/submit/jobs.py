"""Sweeps as Ray jobs, through the REST interface of Ray's Jobs API.

Ray's own client has no time limits, and lets RAY_ADDRESS override the address that it is given.
"""

import json
import os
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from qsweep.cluster.addresses import LOOPBACK, route, split
from qsweep.cluster.auth import token_file, token_source
from qsweep.cluster.environment import JOB_SETTINGS, STOP_SECONDS
from qsweep.cluster.head import control_client
from qsweep.cluster.submit.bundle import Bundle

REQUEST_SECONDS = 20
START_SECONDS = 60
# What a driver prints when its nodes have passed their checks, and when it has no node for its trials yet.
CHECKED = "ready for trials"
WAITING = "Waiting for a node"


@dataclass(frozen=True)
class Submission:
    id: str
    status: str  # pending, running, succeeded, failed or stopped
    out: str
    started: float
    message: str

    @property
    def live(self) -> bool:
        return self.status in ("pending", "running")


def _job(record: dict[str, Any]) -> Submission:
    return Submission(
        id=record["submission_id"],
        status=record["status"].lower(),
        out=record["metadata"]["qsweep_out"],
        started=(record["start_time"] or 0) / 1000,
        message=record["message"] or "",
    )


def _jobs_url(address: str) -> str:
    own_host, head = route(address)
    with control_client(head) as client:
        served = client.jobs_address()
    if not served:
        raise ConnectionError(f"the cluster at {address} takes no jobs; `qsweep run --address` drives it directly")
    head_host, (host, port) = split(head)[0], split(served)
    if host not in (LOOPBACK, "localhost"):
        return f"http://{head_host}:{port}"
    # As after a plain `ray start`.
    if head_host not in (own_host, LOOPBACK):
        raise ConnectionError(
            f"the cluster at {address} takes jobs only on its head's loopback. Run this on the head, or start a tunnel "
            f"with `ssh -N -L {port}:{LOOPBACK}:{port} {head_host}` and give --address http://{LOOPBACK}:{port}"
        )
    return f"http://{LOOPBACK}:{port}"


class JobsClient:
    """The jobs of the cluster at `address`: its head's HOST:PORT, or the URL of its Jobs API."""

    def __init__(self, address: str) -> None:
        if "://" in address and not address.startswith(("http://", "https://")):
            raise ValueError(f"{address} is neither HOST:PORT nor an http URL")
        self._url = address.rstrip("/") if "://" in address else _jobs_url(address)
        self._source = token_source()
        self._headers = {"Content-Type": "application/json"}
        if os.environ.get("RAY_AUTH_MODE", "").lower() != "disabled":
            token = (os.environ.get("RAY_AUTH_TOKEN") or token_file().read_text(errors="replace")).strip()
            if not (token.isascii() and token.isprintable()):
                raise ValueError(f"{self._source} holds something other than a token, which is one line of ASCII")
            self._headers["Authorization"] = f"Bearer {token}"

    def _ask(self, method: str, path: str, body: bytes | None = None) -> Any:
        request = Request(f"{self._url}/api/{path}", body, method=method)
        for name, value in self._headers.items():
            request.add_unredirected_header(name, value)
        try:
            # No proxy: it would see the token.
            with build_opener(ProxyHandler({})).open(request, timeout=REQUEST_SECONDS) as response:
                return json.loads(response.read() or "null")
        except HTTPError as error:
            if error.code in (401, 403):
                raise PermissionError(
                    f"the cluster at {self._url} refused the token in {self._source}: copy the head's token"
                ) from None
            last = error.read().decode(errors="replace").strip().rpartition("\n")[2][:300]
            raise OSError(f"{self._url} answered {error.code}: {last}") from None
        except OSError as error:
            raise ConnectionError(f"cannot reach a cluster at {self._url}: {getattr(error, 'reason', error)}") from None
        except HTTPException, json.JSONDecodeError:
            raise ConnectionError(f"what listens at {self._url} is not Ray's Jobs API") from None

    def all(self) -> list[Submission]:
        """The cluster's sweeps, oldest first."""
        records = [record for record in self._ask("GET", "jobs/") if "qsweep_out" in (record["metadata"] or {})]
        return sorted(map(_job, records), key=lambda job: job.started)

    def find(self, job_id: str | None) -> Submission:
        """The job with this id, or else the newest."""
        jobs = self.all()
        for job in reversed(jobs):
            if job_id in (None, job.id):
                return job
        known = f"the newest are {', '.join(job.id for job in jobs[-5:])}" if jobs else "it has none"
        raise ValueError(f"the cluster has no job{f' {job_id}' if job_id else ''}; {known}")

    def refresh(self, job: Submission) -> Submission:
        return _job(self._ask("GET", f"jobs/{job.id}"))

    def log(self, job: Submission) -> str:
        return self._ask("GET", f"jobs/{job.id}/logs")["logs"] if job.status != "pending" else ""

    def submit(self, bundle: Bundle) -> Submission:
        jobs = self.all()
        for job in jobs:
            if job.live and job.out == bundle.out:
                raise ValueError(f"job {job.id} is already writing to {bundle.out}")
        package = f"_ray_pkg_{secrets.token_hex(8)}.zip"
        # In a folder, because Ray puts the archive's top level on the driver's import path.
        self._ask("PUT", f"packages/gcs/{package}", bundle.archive("sweep"))
        request = {
            "submission_id": f"{bundle.label}-{secrets.token_hex(2)}",
            # Without that variable the trials do not inherit the archive, which each node would then fetch.
            "entrypoint": 'unset RAY_JOB_CONFIG_JSON_ENV_VAR; exec "${QSWEEP_PYTHON:-python}" '
            + bundle.run_arguments("sweep"),
            "runtime_env": {"working_dir": f"gcs://{package}", "env_vars": JOB_SETTINGS},
            "metadata": {"qsweep_out": bundle.out},
        }
        return self.find(self._ask("POST", "jobs/", json.dumps(request).encode())["submission_id"])

    def await_start(self, job: Submission) -> Submission:
        """Wait for the job's checks, and raise its error if it fails them. A slow job just goes on."""

        def has_started(job: Submission) -> bool:
            log = self.log(job)
            return not job.live or CHECKED in log or WAITING in log

        job = self._until(job, has_started, START_SECONDS)
        if job.status == "failed":
            log = self.log(job)
            cause = log[log.rfind("error: ") :].removeprefix("error: ") if "error: " in log else log or job.message
            raise OSError(f"job {job.id} failed: {cause.strip()}")
        return job

    def stop(self, jobs: list[Submission]) -> list[Submission]:
        for job in jobs:
            self._ask("POST", f"jobs/{job.id}/stop", b"")
        jobs = [self._until(job, lambda job: not job.live, STOP_SECONDS + 20) for job in jobs]
        for job in jobs:
            if job.live:
                raise TimeoutError(f"job {job.id} was told to stop, and is still {job.status}")
        return jobs

    def follow(self, job: Submission) -> Iterator[str]:
        """The job's log, piece by piece, until the job ends."""
        shown = 0
        while True:
            job = self.refresh(job)
            log = self.log(job)
            yield log[shown:]
            shown = len(log)
            if not job.live:
                return
            time.sleep(1)

    def _until(self, job: Submission, reached: Callable[[Submission], bool], seconds: float) -> Submission:
        deadline = time.monotonic() + seconds
        while not reached(job := self.refresh(job)) and time.monotonic() < deadline:
            time.sleep(0.25)
        return job
