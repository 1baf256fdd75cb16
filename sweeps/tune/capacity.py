"""What a job reserves, and how many jobs a sweep runs at once."""

import math
import secrets
import time
from typing import Self

from ray.tune import PlacementGroupFactory

from qsweep.cluster.preflight import Need, Preflight
from qsweep.cluster.ray_internals import KeyValueStore
from qsweep.rl.config import Config
from qsweep.rl.footprint import trial_bytes
from qsweep.sweeps.driver.division import SMALL_BYTES, stack_size
from qsweep.sweeps.spec.schema import Spec
from qsweep.sweeps.spec.space import probes
from qsweep.sweeps.worker.job import Job

_MEMORY_STEP = 1 << 27
_REFRESH_SECONDS = 2.0
_SILENT_SECONDS = 30.0  # after which another sweep's driver counts as gone


class Capacity:
    """Sweeps on one cluster share it evenly: each driver signs in with the head, and counts the others."""

    def __init__(self, spec: Spec, checks: Preflight, shared: bool) -> None:
        self._spec, self._checks, self._shared = spec, checks, shared
        most = max(len(spec.seeds), spec.confirm.seeds if spec.confirm else 0)
        sizes = [(config, trial_bytes(config, stack_size(spec, config, most))) for config in probes(spec)]
        # An actor is reused only for an equal reservation, so all small jobs make the same one.
        self._least = max((size for _, size in sizes if size <= SMALL_BYTES), default=0)
        self._needs = {self._need(config, size) for config, size in sizes}
        checks.check(self._needs)
        self._drivers = KeyValueStore("qsweep-drivers")
        self._name = secrets.token_hex(8).encode()
        self._heard: dict[bytes, tuple[bytes | None, float]] = {}
        self._due = 0.0
        self.slots = self.limit = 1  # jobs that can run at once, and jobs to have running or waiting
        self.refresh()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._shared and not failure:
            self._drivers.delete(self._name)

    def reserve(self, job: Job) -> PlacementGroupFactory:
        return self._checks.reserve(self._need(job.config, trial_bytes(job.config, len(job.seeds))))

    def refresh(self) -> None:
        """Follow the nodes and sweeps that come and go. Raises OSError if no node is left to hold a job."""
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _REFRESH_SECONDS
        self._checks.poll()
        sweeps = self._count_sweeps() if self._shared else 1
        self.slots = max(1, math.ceil(max(map(self._checks.slots, self._needs)) / sweeps))
        # Jobs that wait are what makes an autoscaler add nodes.
        self.limit = self.slots + (math.ceil(self.slots / 4) if self._shared and sweeps == 1 else 0)

    def _need(self, config: Config, size: int) -> Need:
        resources = self._spec.resources
        memory = math.ceil(max(size, self._least) / _MEMORY_STEP) * _MEMORY_STEP
        return Need(resources.cpus, memory, resources.gpus if config.device == "cuda" else 0)

    def _count_sweeps(self) -> int:
        now = time.monotonic()
        self._drivers.put(self._name, str(now).encode())
        names = self._drivers.names()
        for name in names:
            beat = self._drivers.get(name)
            if name not in self._heard or self._heard[name][0] != beat:
                self._heard[name] = beat, now
            elif now - self._heard[name][1] > _SILENT_SECONDS:
                self._drivers.delete(name)
        return max(1, len(names))
